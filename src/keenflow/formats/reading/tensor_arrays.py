"""Version 1's tensor arrays, as lists.

Each op takes a `flow`, a dummy scalar that orders it after the last write. Here the flow is the
list itself, and the handle only says what the elements are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from keenflow.core import dtypes, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Tensor
from keenflow.formats.reading import handles
from keenflow.formats.reading.sites import Site, run
from keenflow.ops.lists import shape_tensor


@dataclass
class _Handle:
    dtype: DType
    shape: Shape
    may_grow: bool
    is_uniform: bool

    def learn(self, shape: Shape) -> None:
        if self.is_uniform and shapes.compatible(self.shape, shape):
            self.shape = shapes.merge(self.shape, shape)

    def read(self, op: str, *inputs: Any) -> Any:
        return run(op, *inputs, shape_tensor(self.shape), element_dtype=self.dtype)


@handles("TensorArrayV3", "handle flow")
def _create(site: Site, size: Tensor) -> Sequence[Any]:
    handle = _Handle(
        site.attr("dtype", "type"),
        site.attr("element_shape", "shape", None),
        site.attr("dynamic_size", "bool", False),
        site.attr("identical_element_shapes", "bool", False),
    )
    shape = shape_tensor(handle.shape)
    return [handle, run("TensorListReserve", shape, size, element_dtype=handle.dtype)]


@handles("TensorArrayReadV3", "value")
def _read(site: Site, handle: _Handle, index: Tensor, flow: Tensor) -> Sequence[Tensor]:
    return [handle.read("TensorListGetItem", flow, index)]


@handles("TensorArrayWriteV3", "flow_out")
def _write(site: Site, handle: _Handle, index: Tensor, x: Tensor, flow: Tensor) -> Sequence[Tensor]:
    # A write in a loop is read again if the shapes turn out to vary, so only its rank is sure.
    handle.learn(x._shape and (None,) * len(x._shape))
    return [run("TensorListSetItem", flow, index, x, resize_if_index_out_of_bounds=handle.may_grow)]


@handles("TensorArrayGatherV3", "value")
def _gather(site: Site, handle: _Handle, indices: Tensor, flow: Tensor) -> Sequence[Tensor]:
    shape = shapes.merge(handle.shape, site.attr("element_shape", "shape", None))
    return [run("TensorListGather", flow, indices, shape_tensor(shape), element_dtype=handle.dtype)]


@handles("TensorArrayScatterV3", "flow_out")
def _scatter(site: Site, handle: _Handle, indices: Tensor, x: Tensor, flow: Tensor) -> Any:
    handle.learn(x._shape and x._shape[1:])
    return [run("TensorListScatterIntoExistingList", flow, x, indices)]


@handles("TensorArrayConcatV3", "value lengths")
def _concat(site: Site, handle: _Handle, flow: Tensor) -> Sequence[Tensor]:
    rest = site.attr("element_shape_except0", "shape", None)
    shape = shape_tensor(None if rest is None else (None, *rest))
    no_sizes = to_tensor([], dtypes.int64)
    return list(run("TensorListConcatV2", flow, shape, no_sizes, element_dtype=handle.dtype))


@handles("TensorArraySplitV3", "flow_out")
def _split(site: Site, handle: _Handle, x: Tensor, lengths: Tensor, flow: Tensor) -> Any:
    return [run("TensorListSplit", x, shape_tensor(None), lengths)]


@handles("TensorArraySizeV3", "size")
def _size(site: Site, handle: _Handle, flow: Tensor) -> Sequence[Tensor]:
    return [run("TensorListLength", flow)]


@handles("TensorArrayCloseV3")
def _close(site: Site, handle: _Handle) -> Sequence[Tensor]:
    return []
