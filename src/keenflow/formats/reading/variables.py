"""Version 1's reference variables, as resource variables."""

from collections.abc import Sequence
from typing import Any

from keenflow.core.errors import invalid
from keenflow.core.tensor import Tensor
from keenflow.formats.origins import ModelOrigin, unset_variable
from keenflow.formats.reading import handles
from keenflow.formats.reading.sites import Site, VariableReference, as_tensor, run
from keenflow.ops import resource
from keenflow.ops.variable import Variable
from keenflow.ops.variable_creators import using_creators

_UPDATES = {
    "Assign": "AssignVariableOp",
    "AssignAdd": "AssignAddVariableOp",
    "AssignSub": "AssignSubVariableOp",
    "ScatterUpdate": "ResourceScatterUpdate",
    "ScatterAdd": "ResourceScatterAdd",
    "ScatterSub": "ResourceScatterSub",
}


def variable_at(site: Site) -> Variable:
    """The variable that a `VarHandleOp` or a reference variable's node means."""
    resources, name = site.reader.resources, site.node.name
    if resources is None or not isinstance(site.origin, ModelOrigin):
        raise invalid("A reference variable can only be part of a model")
    dtype, shape = site.attr("dtype", "type"), site.attr("shape", "shape")
    # The oldest op writes an unknown shape as that of a scalar.
    shape = None if site.node.op == "Variable" and not shape else shape
    # The graph's own ops give it its value, and would reach only one of a strategy's copies.
    with using_creators(()):
        variable: Variable = resources.once(
            ("variable", *site.resource_key()),
            lambda: unset_variable(dtype, shape, name=name, trainable=name in resources.trainable),
        )
    resources.by_node[name] = variable
    return variable._accessed()


def handle_of(x: Any) -> Tensor:
    if type(x) is not VariableReference:
        raise invalid("The first input must be a variable")
    return x.handle


@handles("Variable VariableV2", "ref")
def _variable(site: Site) -> Sequence[Any]:
    variable = variable_at(site)
    return [VariableReference(variable.handle, variable.dtype)]


@handles(" ".join(_UPDATES), "output_ref", takes_references=True)
def _update(site: Site, variable: Any, *operands: Any) -> Sequence[Any]:
    run(_UPDATES[site.node.op], handle_of(variable), *map(as_tensor, operands))
    return [variable]


@handles("IsVariableInitialized", "is_initialized", takes_references=True)
def _is_initialized(site: Site, variable: Any) -> Sequence[Tensor]:
    return [resource.VarIsInitializedOp(handle_of(variable))]
