"""`tf.TensorArray`: a list tensor, and what a trace knows of its elements."""

import copy
from collections.abc import Hashable, Sequence
from typing import Any

from keenflow.core import dtypes, errors, nest, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.shapes import Shape
from keenflow.core.state import local
from keenflow.core.tensor import Tensor
from keenflow.core.tensor_shape import TensorShape, as_shape
from keenflow.core.tensor_spec import TensorSpec
from keenflow.core.type_spec import CompositeSpec
from keenflow.ops import cast, creation, indices, list_rows, lists, movement

__all__ = ["TensorArray", "TensorArraySpec"]


class TensorArray(nest.Composite):
    """Use the array that each change returns. Outside functions, that is the same object."""

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: None = None,
        flow: Tensor | None = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        if handle is not None:
            raise NotImplementedError("A TensorArray has no `handle`: it is made from a `flow`.")
        if (size is None) == (flow is None):
            raise ValueError("A TensorArray needs either a `size` or a `flow`.")
        self._dtype = dtypes.as_dtype(dtype)
        self._dynamic_size = bool(dynamic_size)
        self._infer_shape = infer_shape
        self._element_shape = as_shape(element_shape)
        # The indices that were read eagerly and may not be read again, if that is asked for.
        self._cleared: set[int] | None = None if clear_after_read is False else set()
        self._size: int | None = None
        if flow is None:
            count = _index(size)
            known = None if dynamic_size else indices.known(count)
            self._size = known[0] if known else None
            flow = lists.TensorListReserve(self._shape_tensor(), count, element_dtype=self._dtype)
        self._flow: Tensor = flow

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def flow(self) -> Tensor:
        return self._flow

    @property
    def handle(self) -> None:
        return None

    @property
    def dynamic_size(self) -> bool:
        return self._dynamic_size

    @property
    def element_shape(self) -> TensorShape:
        return TensorShape(self._element_shape)

    def identity(self) -> "TensorArray":
        return self._changed(movement.identity(self._flow), self._element_shape)

    def size(self, name: str | None = None) -> Tensor:
        size: Tensor = lists.TensorListLength(self._flow)
        return size if self._size is None else creation.constant(self._size)

    def close(self, name: str | None = None) -> None:
        """Does nothing: the elements are freed with the array."""

    def read(self, index: Any, name: str | None = None) -> Tensor:
        place = _index(index)
        if local.state.context is None:
            self._check_read(int(place))
        item: Tensor = lists.TensorListGetItem(
            self._flow, place, self._shape_tensor(), element_dtype=self._dtype
        )
        return item

    def write(self, index: Any, value: Any, name: str | None = None) -> "TensorArray":
        place, item = _index(index), self._converted(value)
        shape = self._learned(item._shape)
        if local.state.context is None:
            self._prepare_write([int(place)])
        flow = lists.TensorListSetItem(
            self._flow, place, item, resize_if_index_out_of_bounds=self._dynamic_size
        )
        return self._changed(flow, shape)

    def stack(self, name: str | None = None) -> Tensor:
        shape = self._element_shape
        if local.state.context is None and not shapes.is_known(shape) and not self.size():
            return creation.zeros([0, *[size or 0 for size in shape or ()]], self._dtype)
        count = -1 if self._size is None else self._size
        stacked: Tensor = lists.TensorListStack(
            self._flow, self._shape_tensor(), element_dtype=self._dtype, num_elements=count
        )
        return stacked

    def gather(self, indices: Any, name: str | None = None) -> Tensor:
        gathered: Tensor = list_rows.TensorListGather(
            self._flow, _index(indices), self._shape_tensor(), element_dtype=self._dtype
        )
        return gathered

    def concat(self, name: str | None = None) -> Tensor:
        no_sizes = to_tensor([], dtypes.int64)
        joined: Tensor = list_rows.TensorListConcatV2(
            self._flow, self._shape_tensor(), no_sizes, element_dtype=self._dtype
        )[0]
        return joined

    def unstack(self, value: Any, name: str | None = None) -> "TensorArray":
        """The array with the rows of `value` in place of all its elements."""
        tensor = self._converted(value)
        rows = tensor._shape[0] if tensor._shape else None
        if local.state.context is None and None not in (rows, self._size) and rows > self._size:  # type: ignore[operator]
            raise ValueError(f"Cannot unstack {rows} rows into a TensorArray of size {self._size}.")
        shape = self._learned(tensor._shape and tensor._shape[1:])
        return self._replaced(lists.TensorListFromTensor(tensor, -1), shape, rows)

    def scatter(self, indices: Any, value: Any, name: str | None = None) -> "TensorArray":
        places, tensor = _index(indices), self._converted(value)
        shape = self._learned(tensor._shape and tensor._shape[1:])
        if local.state.context is None:
            self._prepare_write(places.numpy().ravel().tolist())
        return self._changed(
            list_rows.TensorListScatterIntoExistingList(self._flow, tensor, places), shape
        )

    def split(self, value: Any, lengths: Any, name: str | None = None) -> "TensorArray":
        """The array with pieces of `value`, of these lengths, in place of all its elements."""
        tensor, sizes = self._converted(value), cast.cast(lengths, dtypes.int64)
        shape = (None, *tensor._shape[1:]) if tensor._shape else None
        count = sizes._shape[0] if sizes._shape else None
        return self._replaced(
            list_rows.TensorListSplit(tensor, -1, sizes), self._learned(shape), count
        )

    def _components(self) -> Sequence[Tensor]:
        return [self._flow]

    def _rebuilt(self, components: Sequence[Any], others: Sequence[Any] = ()) -> "TensorArray":
        """A loop or a conditional may have taught the others the shape of the elements."""
        rebuilt = self._copy()
        (rebuilt._flow,) = components
        for other in others:
            rebuilt._element_shape = rebuilt._learned(other._element_shape)
            rebuilt._size = rebuilt._size if rebuilt._size == other._size else None
        return rebuilt

    @property
    def _type_spec(self) -> "TensorArraySpec":
        return TensorArraySpec(
            self._element_shape, self._dtype, self._dynamic_size, self._infer_shape
        )

    def _static(self) -> Hashable:
        return self._dtype, self._dynamic_size, self._infer_shape, self._element_shape, self._size

    def _fits(self, static: Any) -> bool:
        dtype, dynamic_size, _, shape, size = static
        is_alike = dtype is self._dtype and dynamic_size == self._dynamic_size
        return is_alike and shapes.covers(shape, self._element_shape) and size in (None, self._size)

    def _shape_tensor(self) -> Tensor:
        return lists.shape_tensor(self._element_shape)

    def _converted(self, value: Any) -> Tensor:
        tensor = to_tensor(value, hint=self._dtype)
        if tensor._dtype is not self._dtype:
            raise errors.invalid(
                f"Cannot put {tensor._dtype.name} into a TensorArray of {self._dtype.name}"
            )
        return tensor

    def _learned(self, shape: Shape) -> Shape:
        if not shapes.compatible(self._element_shape, shape):
            raise ValueError(
                f"An element of shape {shapes.show(shape)} does not fit a TensorArray of elements "
                f"of shape {shapes.show(self._element_shape)}. To mix shapes, pass "
                "infer_shape=False."
            )
        return (
            shapes.merge(self._element_shape, shape) if self._infer_shape else self._element_shape
        )

    def _copy(self) -> "TensorArray":
        twin = copy.copy(self)
        twin._cleared = copy.copy(self._cleared)
        return twin

    def _changed(self, flow: Tensor, element_shape: Shape) -> "TensorArray":
        changed = self if local.state.context is None else self._copy()
        changed._flow, changed._element_shape = flow, element_shape
        return changed

    def _replaced(self, flow: Tensor, element_shape: Shape, size: int | None) -> "TensorArray":
        changed = self._changed(flow, element_shape)
        changed._size = None if self._dynamic_size else size
        changed._cleared = None if self._cleared is None else set()
        return changed

    def _check_range(self, index: int, verb: str, may_grow: bool) -> None:
        size = int(lists.TensorListLength(self._flow)) if self._size is None else self._size
        if index < 0 or (index >= size and not may_grow):
            message = f"Cannot {verb} index {index} of a TensorArray of size {size}"
            raise errors.OutOfRangeError(None, None, message)

    def _prepare_write(self, places: list[int]) -> None:
        """Checks the places, which can then be read again."""
        for place in {min(places), max(places)} if places else ():
            self._check_range(place, "write", self._dynamic_size)
        if self._cleared:
            self._cleared.difference_update(places)

    def _check_read(self, index: int) -> None:
        self._check_range(index, "read", may_grow=False)
        if self._cleared is not None:
            if index in self._cleared:
                raise errors.invalid(
                    f"Index {index} was read before, and is cleared. Pass clear_after_read=False."
                )
            self._cleared.add(index)

    def __repr__(self) -> str:
        return f"<tf.TensorArray dtype={self._dtype.name} element_shape={self.element_shape}>"


class TensorArraySpec(CompositeSpec):
    """Describes the arrays of any size whose elements fit a shape and a dtype."""

    _size = None

    def __init__(
        self,
        element_shape: Any = None,
        dtype: Any = dtypes.float32,
        dynamic_size: bool = False,
        infer_shape: bool = True,
    ) -> None:
        self._element_shape = as_shape(element_shape)
        self._dtype = dtypes.as_dtype(dtype)
        self._dynamic_size = dynamic_size
        self._infer_shape = infer_shape

    @staticmethod
    def from_value(value: TensorArray) -> "TensorArraySpec":
        if not isinstance(value, TensorArray):
            raise TypeError(f"Expected a TensorArray, but got {value!r}.")
        return value._type_spec

    @property
    def value_type(self) -> type:
        return TensorArray

    def _components(self) -> Sequence[TensorSpec]:
        return [TensorSpec((), dtypes.variant)]

    def _rebuilt(self, components: Sequence[Any], others: Sequence[Any] = ()) -> TensorArray:
        return TensorArray(
            self._dtype,
            dynamic_size=self._dynamic_size,
            flow=components[0],
            infer_shape=self._infer_shape,
            element_shape=self._element_shape,
        )

    _static = TensorArray._static
    _fits = TensorArray._fits

    def __repr__(self) -> str:
        fields = TensorShape(self._element_shape), self._dtype
        return f"TensorArraySpec{(*fields, self._dynamic_size, self._infer_shape)}"


def _index(value: Any) -> Tensor:
    return cast.cast(to_tensor(value, hint=dtypes.int32), dtypes.int32)
