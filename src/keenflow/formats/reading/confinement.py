"""Keeps a model's ops to the files in its folder. Ops that call Python are absent for a model."""

import os
from collections.abc import Sequence

from keenflow.core import dtypes, errors
from keenflow.core.op import Effect, Op, not_differentiable
from keenflow.core.tensor import Array, Tensor
from keenflow.formats.origins import ModelOrigin
from keenflow.formats.reading.sites import Site
from keenflow.graph.inference import complete_value
from keenflow.graph.traced_tensor import TracedTensor

# The ops that only read files, and the input that has their paths.
_READERS = {"ReadFile": 0, "RestoreV2": 0, "InitializeTableFromTextFileV2": 1}
_ADVICE = "If you trust the model, load it within `with tf.saved_model.trusted():`"


def confined(site: Site, op: Op, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    """The inputs to run the op on. Any other op with I/O than those known to be safe is refused."""
    origin = site.origin
    if not isinstance(origin, ModelOrigin) or origin.is_trusted or _is_harmless(site, op):
        return inputs
    if op.name not in _READERS or origin.folder is None:
        raise _denied(f"{op.name} reaches outside the model")
    place = _READERS[op.name]
    paths = inputs[place]
    known = complete_value(paths._ir) if isinstance(paths, TracedTensor) else paths._known
    if known is None:
        return [*inputs[:place], _PathsWithin(paths, folder=origin.folder), *inputs[place + 1 :]]
    _check_paths(known, origin.folder)
    return inputs


def _is_harmless(site: Site, op: Op) -> bool:
    if op.name == "PrintV2":
        return not site.attr("output_stream", "string", "").startswith("file:")
    return op.name == "Timestamp" or not (Effect.IO in op.effects or op.name in _READERS)


def is_within(path: str, folder: str) -> bool:
    """Links are followed, so that none leads out of the folder."""
    root = os.path.realpath(folder)
    return "\0" not in path and os.path.commonpath([os.path.realpath(path), root]) == root


def _check_paths(paths: Array, folder: str) -> Array:
    for path in map(os.fsdecode, paths.flat):
        # The file functions take `file:///x` for `/x`.
        if "://" in path or not is_within(path, folder):
            raise _denied(f"The file {path!r} is outside the model's folder")
    return paths


def _denied(reason: str) -> errors.OpError:
    return errors.PermissionDeniedError(None, None, f"{reason}. {_ADVICE}")


_PathsWithin = Op(
    "_PathsWithin",
    "paths: T",
    "checked: T",
    types={"T": frozenset({dtypes.string})},
    attrs={"folder": ""},
    effects=Effect.CHECK,
    kernel=_check_paths,
    shape=lambda paths, folder: paths.shape,
    gradient=not_differentiable,
    listed=False,
)
