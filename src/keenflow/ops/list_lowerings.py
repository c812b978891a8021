"""The ops on lists of tensors, in the language of `core/lowering.py`."""

from keenflow.core.dtypes import DType
from keenflow.core.lowering import Builder, NotLowered, Term
from keenflow.core.shapes import Shape


def _shape(m: Builder, element_shape: Term) -> Shape:
    sizes = m.ints(element_shape)
    if not element_shape.shape and sizes[0] == -1:
        return None
    if len(element_shape.shape) != 1 or any(size < -1 for size in sizes):
        raise NotLowered
    return tuple(None if size == -1 else size for size in sizes)


def _of_rank(rank: int, x: Term) -> Term:
    if len(x.shape) != rank:
        raise NotLowered
    return x


def empty(m: Builder, shape: Term, limit: Term, element_dtype: DType) -> Term:
    return m.new_list(element_dtype, _shape(m, shape), None, m.ints(_of_rank(0, limit))[0])


def reserve(m: Builder, shape: Term, count: Term, element_dtype: DType) -> Term:
    return m.new_list(element_dtype, _shape(m, shape), _of_rank(0, count))


def from_tensor(m: Builder, x: Term, shape: Term) -> Term:
    return m.list_of(x, _shape(m, shape))


def get(m: Builder, handle: Term, index: Term, shape: Term, element_dtype: DType) -> Term:
    return m.items(handle).get(_of_rank(0, index), element_dtype, _shape(m, shape))


def gather(m: Builder, handle: Term, indices: Term, shape: Term, element_dtype: DType) -> Term:
    if _of_rank(1, indices).shape[0] == 0:
        raise NotLowered
    return m.items(handle).get(indices, element_dtype, _shape(m, shape))


def set_item(
    m: Builder, handle: Term, index: Term, item: Term, resize_if_index_out_of_bounds: bool
) -> Term:
    return m.items(handle).set(_of_rank(0, index), item, resize_if_index_out_of_bounds)


def scatter(m: Builder, handle: Term, items: Term, indices: Term) -> Term:
    if _of_rank(1, indices).shape != items.shape[:1]:
        raise NotLowered
    return m.items(handle).scattered(indices, items)


def scatter_anew(
    m: Builder, items: Term, indices: Term, shape: Term, count: Term | None = None
) -> Term:
    if count is None or m.ints(_of_rank(0, count))[0] == -1:
        count = m.reduce("max", _of_rank(1, indices), [0]) + 1
    return scatter(m, m.new_list(items.dtype, _shape(m, shape), count), items, indices)


def pop(m: Builder, handle: Term, shape: Term, element_dtype: DType) -> list[Term]:
    held = m.items(handle)
    return [held.popped(), held.get(held.length - 1, element_dtype, _shape(m, shape))]


def stack(m: Builder, handle: Term, shape: Term, element_dtype: DType, num_elements: int) -> Term:
    if num_elements < -1:
        raise NotLowered
    count = None if num_elements == -1 else num_elements
    return m.items(handle).stacked(element_dtype, _shape(m, shape), count)


def resize(m: Builder, handle: Term, size: Term) -> Term:
    return m.items(handle).resized(_of_rank(0, size))
