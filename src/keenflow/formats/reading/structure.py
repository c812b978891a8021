"""The nodes that are only the structure of a graph: constants, inputs and identities."""

from collections.abc import Sequence
from typing import Any

from keenflow.core import dtypes
from keenflow.core.errors import invalid
from keenflow.core.state import local
from keenflow.core.tensor import Tensor, literal
from keenflow.formats.limits import MOST_IN_LIST
from keenflow.formats.reading import handles
from keenflow.formats.reading.sites import Site, check_dtypes
from keenflow.ops.movement import Identity


def _placed(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """Only a device makes it worth keeping an Identity. A resource stays where it is."""
    if not any(local.state.inner_device):
        return tensors
    return [x if x._dtype is dtypes.resource else Identity(x) for x in tensors]


@handles("Const")
def _constant(site: Site, *inputs: Tensor) -> Sequence[Tensor]:
    check_dtypes("The inputs", inputs, ())
    key, constants, attrs = (site.function, site.node.name), site.origin.constants, site.node.attr
    if key not in constants:
        site.refuse_other_attrs(("dtype", "value"))
        if "value" not in attrs or not attrs["value"].HasField("tensor"):
            raise invalid("The attribute 'value' must hold a tensor")
        tensor = literal(*site.origin.tensors.read(attrs["value"].tensor))
        check_dtypes("The outputs", [tensor], [site.attr("dtype", "type")])
        constants[key] = tensor
    return _placed([constants[key]])


@handles("NoOp ControlTrigger")
def _nothing(site: Site, *inputs: Tensor) -> Sequence[Tensor]:
    check_dtypes("The inputs", inputs, ())
    site.refuse_other_attrs(())
    return []


@handles("Identity IdentityN")
def _identity(site: Site, *inputs: Tensor) -> Sequence[Tensor]:
    # In a model, a tensor array's flow and an old table's handle have other dtypes than it states.
    if not site.is_model:
        site.refuse_other_attrs(["T"])
        is_list = site.node.op == "IdentityN"
        stated = site.attr("T", "list(type)" if is_list else "type")
        check_dtypes("The inputs", inputs, stated if is_list else [stated])
    return _placed(inputs)


@handles("Placeholder PlaceholderV2")
def _unfed(site: Site) -> Sequence[Tensor]:
    dtype = site.attr("dtype", "type").name
    raise invalid(f"You must feed a value for placeholder tensor {site.node.name!r} of {dtype}")


@handles("PlaceholderWithDefault")
def _default(site: Site, x: Tensor) -> Sequence[Tensor]:
    return [x]


# `dataflow` has given these their meaning.


@handles("Exit RefExit NextIteration RefNextIteration", takes_references=True)
@handles("RefIdentity Enter RefEnter Merge RefMerge LoopCond", takes_references=True)
def _passed_on(site: Site, x: Any) -> Sequence[Any]:
    return [x]


@handles("Switch RefSwitch", "output_false output_true", takes_references=True)
def _switch(site: Site, x: Any, selector: Any = None) -> Sequence[Any]:
    return [x, x]


@handles("_SwitchN", "outputs", takes_references=True)
def _switch_many(site: Site, x: Any, selector: Any) -> Sequence[Any]:
    return [x] * min(site.attr("num_outs", "int"), MOST_IN_LIST)
