"""What `tf.shape` gives for a ragged tensor."""

from typing import Any

from keenflow.core.dtypes import DType
from keenflow.core.tensor import Tensor
from keenflow.ops import joining, measures
from keenflow.ops.cast import cast
from keenflow.ops.ragged.tensor import RaggedTensor


class DynamicRaggedShape:
    """The sizes of a ragged tensor. Only an axis whose rows are equally long has one."""

    def __init__(self, x: RaggedTensor, dtype: DType) -> None:
        self._x = x
        self.dtype = dtype

    @property
    def rank(self) -> int | None:
        return self._x.shape.rank

    @property
    def num_row_partitions(self) -> int:
        return self._x.ragged_rank

    @property
    def inner_shape(self) -> Tensor:
        return measures.shape(self._x.flat_values, self.dtype)

    def is_uniform(self, axis: int) -> bool:
        return not 0 < axis <= self._x.ragged_rank or self._x._static()[axis - 1] is not None

    def __getitem__(self, key: Any) -> Tensor:
        if isinstance(key, slice):
            axes = range(len(self._x.shape))[key]
            return cast(joining.stack([self[axis] for axis in axes]), self.dtype)
        if self.rank is not None and not -self.rank <= key < self.rank:
            raise IndexError(f"A ragged tensor of shape {self._x.shape} has no axis {key}")
        axis, depth = self._x._axis(key), self._x.ragged_rank
        if not self.is_uniform(axis):
            raise ValueError(f"Axis {axis} is ragged, so it has no one size.")
        if axis > depth:
            return self.inner_shape[axis - depth]
        return cast(self._x._static()[axis - 1] if axis else self._x.nrows(), self.dtype)

    def __repr__(self) -> str:
        return f"<DynamicRaggedShape {self._x.shape}>"
