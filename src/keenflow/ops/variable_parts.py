"""The methods of a variable that read or write a part of it."""

import functools
from types import ModuleType
from typing import Any

from keenflow.core import dispatch
from keenflow.core.convert import to_tensor
from keenflow.core.op import Op
from keenflow.core.tensor import Tensor
from keenflow.ops import slicing
from keenflow.ops.indexed_slices import IndexedSlices
from keenflow.ops.indices import as_tensor


@functools.cache
def _ops() -> ModuleType:
    from keenflow.ops import sparse_updates  # Not needed at start-up.

    return sparse_updates


def _row_update(kind: str, action: str) -> Any:
    def update(
        self: Any, sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> Any:
        _require_slices(sparse_delta)
        values = to_tensor(sparse_delta.values, self._dtype)
        return self._write_part(_ops().ROW_UPDATES[kind], as_tensor(sparse_delta.indices), values)

    update.__name__ = f"scatter_{kind.lower()}"
    update.__doc__ = f"{action} the `IndexedSlices`, in the rows that they name."
    return update


def _point_update(kind: str, action: str) -> Any:
    def update(self: Any, indices: Any, updates: Any, name: str | None = None) -> Any:
        values = to_tensor(updates, self._dtype)
        return self._write_part(_ops().POINT_UPDATES[kind], as_tensor(indices), values)

    update.__name__ = f"scatter_nd_{kind.lower()}"
    update.__doc__ = f"{action} `updates`, at the coordinates `indices`."
    return update


def _require_slices(value: Any) -> None:
    if not isinstance(value, IndexedSlices):
        raise TypeError(f"`sparse_delta` must be a tf.IndexedSlices, not {value!r}.")


class PartAccess:
    """A base of `Variable`. Each update is atomic, and returns the variable."""

    def _read_part(self: Any, op: Op, indices: Any) -> Tensor:
        inputs = self._accessed()._handle, to_tensor(indices)
        return dispatch.execute(op, inputs, op.complete(self._read_attrs))[0]

    def _write_part(self: Any, op: Op, *inputs: Tensor, **attrs: Any) -> Any:
        op(self._handle, *inputs, **attrs)
        return self._accessed()

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        """The rows at `indices`. The gradient is an `IndexedSlices`."""
        return self._read_part(_ops().ResourceGather, indices)

    def gather_nd(self, indices: Any, name: str | None = None) -> Tensor:
        """The slices at the coordinates `indices`."""
        return self._read_part(_ops().ResourceGatherNd, indices)

    scatter_update = _row_update("Update", "Assigns")
    scatter_add = _row_update("Add", "Adds")
    scatter_sub = _row_update("Sub", "Subtracts")
    scatter_mul = _row_update("Mul", "Multiplies by")
    scatter_div = _row_update("Div", "Divides by")
    scatter_max = _row_update("Max", "Takes the maximum with")
    scatter_min = _row_update("Min", "Takes the minimum with")

    scatter_nd_update = _point_update("Update", "Assigns")
    scatter_nd_add = _point_update("Add", "Adds")
    scatter_nd_sub = _point_update("Sub", "Subtracts")
    scatter_nd_max = _point_update("Max", "Takes the maximum with")
    scatter_nd_min = _point_update("Min", "Takes the minimum with")

    def batch_scatter_update(
        self, sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> Any:
        """`scatter_update` along the last axis of the indices, whose other axes are a batch."""
        _require_slices(sparse_delta)
        chosen = to_tensor(sparse_delta.indices)
        if not chosen._shape:
            raise ValueError(f"The indices must have a known rank of 1 or more: {chosen.shape}")
        points = _ops().nd_indexing.with_row_numbers(chosen[..., None], len(chosen._shape) - 1)
        return self.scatter_nd_update(points, sparse_delta.values)

    def __getitem__(self: Any, index: Any) -> Tensor:
        """A snapshot of a slice, whose `assign` writes to that slice of the variable."""
        part = slicing.copied_part(self, index)
        if part is None:
            part = slicing.getitem(self, index)
        if not slicing.is_mask(index):
            part._sliced_from = self, lambda: slicing.encode(index)
        return part


def _assign_to_slice(part: Tensor) -> Any:
    if not hasattr(part, "_sliced_from"):
        raise AttributeError("A tensor has no `assign`, unless it is a slice of a variable.")
    variable, locate = part._sliced_from

    def assign(val: Any, name: str | None = None) -> Any:
        """Writes `val`, broadcast, to the slice, and returns the whole variable."""
        bounds, masks = locate()
        value = to_tensor(val, variable._dtype)
        return variable._write_part(_ops().ResourceStridedSliceAssign, *bounds, value, **masks)

    return assign


Tensor.assign = property(_assign_to_slice)  # type: ignore[attr-defined]
