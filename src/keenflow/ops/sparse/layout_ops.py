"""The ops that move the entries of a sparse tensor without computing on their values."""

import functools
import math
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.attributes import Attr
from keenflow.core.errors import InvalidArgumentError, invalid
from keenflow.core.lowering import Builder, NotLowered, Term
from keenflow.core.op import Forward, Op, Operand, not_differentiable
from keenflow.core.shapes import Shape, show
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import indices, measures, place_lowerings
from keenflow.ops.comparison import where
from keenflow.ops.gathering import gather
from keenflow.ops.movement import reshape
from keenflow.ops.nd_indexing import gather_nd
from keenflow.ops.reduce import reduce_sum
from keenflow.ops.sparse import entries
from keenflow.ops.sparse.entries import PARTS, gradient_of, measure, moved_back, part_shapes

_TYPES = {"T": dtypes.PLAIN}
_RESULT = PARTS.format("output_")


def _dense_shape(
    places: Any, sizes: Operand, values: Any, default: Operand, validate_indices: bool
) -> Shape:
    indices.require_scalar(default.shape, "default_value")
    return indices.as_shape(indices.vector(sizes, "output_shape"))


def _to_dense(
    places: Array, sizes: Array, values: Array, default: Array, validate_indices: bool
) -> Array:
    indices.require_scalar(default.shape, "default_value")
    places = places if places.ndim > 1 else places.reshape(-1, 1)
    values = values if values.ndim else np.broadcast_to(values, len(places))
    measure(places, values, sizes)
    if entries.are_all(places, shape := tuple(sizes.tolist())):
        return values.reshape(shape)
    offsets = entries.checked_offsets(places, sizes)
    dense = indices.filled(shape, default)
    if validate_indices:
        entries.check_order(places, offsets)
    dense.ravel()[offsets] = values
    return dense


def _to_dense_gradient(forward: Forward, upstream: Tensor) -> list[Tensor]:
    places, _, values, _ = forward.inputs
    if places._shape is not None and len(places._shape) < 2:
        places = reshape(places, (-1, 1))
    picked = gather_nd(upstream, places)
    total = reduce_sum(picked)
    return [total if values._shape == () else picked, reduce_sum(upstream) - total]


SparseToDense = Op(
    "SparseToDense",
    "sparse_indices: Tindices, output_shape: Tindices, sparse_values: T, default_value: T",
    "dense: T",
    types={**_TYPES, "Tindices": dtypes.INDICES},
    attrs={"validate_indices": True},
    kernel=_to_dense,
    shape=_dense_shape,
    saves="sparse_indices sparse_values",
    gradient=gradient_of(_to_dense_gradient, 2, 3),
)


def _sorted(places: Array, values: Array) -> list[Array]:
    order = entries.keys(places).argsort(kind="stable")
    return [places.take(order, 0), values.take(order)]


def _reorder(places: Array, values: Array, sizes: Array) -> list[Array]:
    measure(places, values, sizes)
    return _sorted(places, values)


def _moved_values_gradient(forward: Forward, upstream: Tensor, op: Op) -> list[Tensor]:
    places, values, *rest = forward.inputs
    return [moved_back(lambda numbers: op(places, numbers, *rest)[1], values, upstream)]


SparseReorder: Op = Op(
    "SparseReorder",
    PARTS.format("input_"),
    "output_indices: int64, output_values: T",
    types=_TYPES,
    kernel=_reorder,
    shape=lambda *parts: part_shapes(*measure(*parts)[::-1])[:2],
    saves="input_indices input_values input_shape",
    gradient=gradient_of(lambda f, g: _moved_values_gradient(f, g, SparseReorder), 1, output=1),
)


def inferred_sizes(old: list[int], new: list[int]) -> list[int]:
    """`new` with its -1 worked out, so that it has as many elements as `old`."""
    total, given = math.prod(old), math.prod(size for size in new if size != -1)
    sizes = [total // given if size == -1 and given else size for size in new]
    if new.count(-1) > 1 or min(sizes, default=0) < 0 or math.prod(sizes) != total:
        raise invalid(f"Cannot reshape a sparse tensor of shape {show(old)} to {show(new)}")
    return sizes


def _reshape_shapes(places: Any, old: Any, new: Any) -> list[Shape]:
    count, rank = shapes.merge(places.shape, (None, None)) or ()
    shapes.merge(old.shape, (rank,))
    (new_rank,) = shapes.merge(new.shape, (None,)) or ()
    return part_shapes(new_rank, count)[::2]


@functools.lru_cache(indices.KEPT)
def _new_sizes(old: tuple[int, ...], new: tuple[int, ...]) -> tuple[int, ...]:
    sizes = inferred_sizes([*old], [*new])
    if math.prod(sizes) >= 2**63:
        raise invalid(f"Shape {show(sizes)} would have more than 2**63 - 1 elements")
    return tuple(sizes)


def _reshape(places: Array, old: Array, new: Array) -> list[Array]:
    if old.shape != places.shape[1:] or not old.ndim == new.ndim == 1:
        raise ValueError
    offsets, before = entries.checked_offsets(places, old), tuple(old.tolist())
    sizes = _new_sizes(before, tuple(new.tolist()))
    if sizes == before:
        return [places, old]
    moved = np.empty((len(places), len(sizes)), np.int64)
    for axis in range(len(sizes) - 1, 0, -1):
        outer = offsets // sizes[axis]
        np.subtract(offsets, outer * sizes[axis], moved[:, axis])
        offsets = outer
    moved[:, :1] = offsets[:, None]
    return [moved, np.array(sizes)]


def _lower_reshape(m: Builder, places: Term, old: Term, new: Term) -> list[Term]:
    before, count = m.ints(old), places.shape[0]
    try:
        sizes = inferred_sizes(before, m.ints(new))
    except InvalidArgumentError:
        raise NotLowered from None
    if not (before and sizes and min(before) > 0 and math.prod(sizes) < 2**63):
        raise NotLowered
    offsets = m.literal(0, dtypes.int64)
    for axis, size in enumerate(before):
        column = m.slice(places, [0, axis], [count, 1], [1, 1])
        offsets = offsets * size + place_lowerings.checked(m, column, size)
    if sizes == before:
        return [places, old]
    columns = []
    for size in sizes[:0:-1]:
        columns.append(m.rem(offsets, size))
        offsets = offsets / size
    return [m.concat([offsets, *columns[::-1]], 1), m.literal(sizes, dtypes.int64)]


SparseReshape = Op(
    "SparseReshape",
    "input_indices: int64, input_shape: int64, new_shape: int64",
    "output_indices: int64, output_shape: int64",
    kernel=_reshape,
    shape=_reshape_shapes,
    lower=_lower_reshape,
    gradient=not_differentiable,
)


def _tensors(parts: tuple[Any, ...]) -> list[tuple[Any, ...]]:
    count = len(parts) // 3
    return [parts[start::count] for start in range(count)]


def _concat_shapes(*parts: Any, concat_dim: int) -> list[Shape]:
    counts, ranks = zip(*[measure(*tensor) for tensor in _tensors(parts)], strict=True)
    if len(known := {*ranks} - {None}) > 1:
        raise invalid(f"The sparse tensors must have one rank, not {ranks}")
    return part_shapes(min(known, default=None), None if None in counts else sum(counts))


def _concat(*parts: Array, concat_dim: int) -> list[Array]:
    _concat_shapes(*parts, concat_dim=concat_dim)
    places, values, sizes = zip(*_tensors(parts), strict=True)
    axis = shapes.normalize_axis(concat_dim, len(sizes[0]))
    if len({tuple(np.delete(shape, axis)) for shape in sizes}) > 1:
        listed = ", ".join(show(shape.tolist()) for shape in sizes)
        raise invalid(f"The shapes {listed} may differ only along axis {axis}")
    starts = np.cumsum([0, *[shape[axis] for shape in sizes]])
    joined, total = np.concatenate(places), sizes[0].copy()
    joined[:, axis] += starts[:-1].repeat([*map(len, places)])
    total[axis] = starts[-1]
    return [*_sorted(joined, np.concatenate(values)), total]


SparseConcat = Op(
    "SparseConcat",
    "indices: N*int64, values: N*T, shapes: N*int64",
    _RESULT,
    types=_TYPES,
    attrs={"concat_dim": Attr("int")},
    kernel=_concat,
    shape=_concat_shapes,
    gradient=not_differentiable,
)


def _slice(places: Array, values: Array, sizes: Array, start: Array, size: Array) -> list[Array]:
    measure(places, values, sizes)
    if not start.shape == size.shape == sizes.shape or min([0, *start, *size]) < 0:
        raise invalid(
            f"start = {start} and size = {size} must have a number that is not negative for each "
            f"axis of the shape {show(sizes.tolist())}"
        )
    moved = places - start
    kept = ((moved >= 0) & (moved < size)).all(1)
    return [moved[kept], values[kept], np.clip(sizes - start, 0, size)]


SparseSlice: Op = Op(
    "SparseSlice",
    f"{PARTS.format('')}, start: int64, size: int64",
    _RESULT,
    types=_TYPES,
    kernel=_slice,
    shape=lambda *operands: part_shapes(measure(*operands[:3])[1]),
    saves="indices values shape start size",
    gradient=gradient_of(lambda f, g: _moved_values_gradient(f, g, SparseSlice), 1, output=1),
)


def _split(along: Array, places: Array, values: Array, sizes: Array, num_split: int) -> list[Array]:
    entries.check(places, values, sizes)
    indices.require_scalar(along.shape, "split_dim")
    axis = shapes.normalize_axis(along.item(), len(sizes))
    if not 1 <= num_split <= sizes[axis]:
        raise invalid(f"num_split must be in [1, {sizes[axis]}], not {num_split}")
    width, wider = divmod(sizes[axis], num_split)
    piece_sizes = np.tile(sizes, (num_split, 1))
    piece_sizes[:, axis] = widths = width + (np.arange(num_split) < wider)
    starts = widths.cumsum() - widths
    pieces = starts.searchsorted(places[:, axis], "right") - 1
    order = pieces.argsort(kind="stable")
    moved, pieces = places.take(order, 0), pieces[order]
    moved[:, axis] -= starts[pieces]
    cuts = pieces.searchsorted(np.arange(1, num_split))
    return [*np.split(moved, cuts), *np.split(values.take(order), cuts), *piece_sizes]


SparseSplit = Op(
    "SparseSplit",
    f"split_dim: int64, {PARTS.format('')}",
    "output_indices: num_split*int64, output_values: num_split*T, output_shape: num_split*int64",
    types=_TYPES,
    attrs={"num_split": Attr("int")},
    kernel=_split,
    shape=lambda axis, *parts, num_split: [
        shape for shape in part_shapes(measure(*parts)[1]) for _ in range(num_split)
    ],
)


def _filled_shapes(places: Any, values: Any, sizes: Operand, default: Any) -> list[Shape]:
    count, rank = measure(places, values, sizes)
    indices.require_scalar(default.shape, "default_value")
    return [*part_shapes(rank)[:2], ((indices.flat(sizes) or [None])[0],), (count,)]


def _fill_empty_rows(places: Array, values: Array, sizes: Array, default: Array) -> list[Array]:
    count, rank = measure(places, values, sizes)
    indices.require_scalar(default.shape, "default_value")
    rows = entries.checked_offsets(places[:, :1], sizes[:1])
    is_empty = indices.filled([sizes.item(0)], np.array(True))
    is_empty[rows] = False
    (empty_rows,) = is_empty.nonzero()
    if not len(empty_rows) and not np.count_nonzero(rows[1:] < rows[:-1]):
        return [places, values, is_empty, np.arange(count)]
    added = np.zeros((len(empty_rows), rank), np.int64)
    added[:, 0] = empty_rows
    places = np.concatenate([places, added])
    values = np.concatenate([values, default.repeat(len(added))])
    order = places[:, 0].argsort(kind="stable")
    new_positions = np.empty_like(order)
    new_positions[order] = np.arange(len(order))
    return [places.take(order, 0), values.take(order), is_empty, new_positions[:count]]


def _fill_gradient(forward: Forward, upstream: Tensor) -> list[Tensor]:
    places, _, is_empty, new_positions = forward.output
    is_added = reshape(gather(is_empty, places[:, 0]), measures.shape(upstream))
    return [gather(upstream, new_positions), reduce_sum(where(is_added, upstream, 0))]


SparseFillEmptyRows = Op(
    "SparseFillEmptyRows",
    "indices: int64, values: T, dense_shape: int64, default_value: T",
    "output_indices: int64, output_values: T, empty_row_indicator: bool, reverse_index_map: int64",
    types=_TYPES,
    kernel=_fill_empty_rows,
    shape=_filled_shapes,
    saves="out",
    gradient=gradient_of(_fill_gradient, 1, 3, output=1),
)
