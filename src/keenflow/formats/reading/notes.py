"""What an exporter has noted on a node: the shapes of its outputs, and a custom gradient."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from keenflow.autodiff.overrides import override
from keenflow.core import dtypes
from keenflow.core.op import Op
from keenflow.formats.nodes import GRADIENT_NOTE
from keenflow.formats.origins import ModelOrigin
from keenflow.formats.reading.sites import Outputs, Site, flattened
from keenflow.graph.traced_tensor import TracedTensor


def annotated(site: Site, outputs: Outputs, made: Mapping[str, Outputs]) -> Outputs:
    """`made` has the tensors of the node's function, which a gradient function may capture."""
    origin = site.origin
    if isinstance(origin, ModelOrigin):
        _take_ranks(site, flattened(outputs))
    if GRADIENT_NOTE not in site.node.attr:
        return outputs
    name = site.attr(GRADIENT_NOTE, "string")
    if site.node.op == "IdentityN":
        # The gate joins results to inputs, even where no op between them has a gradient.
        known = origin.gradients if isinstance(origin, ModelOrigin) else {}
        passed, saved = outputs["output"], known.get(name, lambda *_: _refuse(name))
        return {"output": override(name, lambda given, _: saved(made, given), passed, passed)}
    # The gradient has stayed behind in its Python program, and the op's own would be wrong.
    return {
        arg: [_ForeignGradient(x, message=name) if x._dtype in dtypes.INEXACT else x for x in xs]
        for arg, xs in outputs.items()
    }


def _take_ranks(site: Site, outputs: Sequence[Any]) -> None:
    """Stated sizes go stale when a graph is edited, or is fed in its middle. Ranks do not."""
    unranked = [type(x) is TracedTensor and x._ir.shape is None for x in outputs]
    # An Identity's output is its input, whose rank a caller may have left open on purpose.
    if any(unranked) and site.node.op != "Identity":
        stated = site.attr("_output_shapes", "list(shape)", ())
        for x, is_open, shape in zip(outputs, unranked, stated, strict=False):
            if is_open and shape:
                x._ir.shape = (None,) * len(shape)


def _refuse(name: str) -> NoReturn:
    raise LookupError(f"The gradient {name!r} is not in the FunctionDef.")


_ForeignGradient = Op(
    "_ForeignGradient",
    "input: T",
    "output: T",
    types={"T": dtypes.INEXACT},
    attrs={"message": ""},
    kernel=lambda x, message: x,
    shape=lambda x, message: x.shape,
    lower=lambda m, x, message: x,
    gradient=lambda forward, upstream, needs: _refuse(forward.attrs["message"]),
    listed=False,
)
