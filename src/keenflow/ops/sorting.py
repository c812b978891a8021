"""Orders elements along an axis, and searches ordered ones.

Equal elements keep their order, and NaN comes last whichever way the order runs.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.attributes import Attr
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType, as_dtype
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, NotLowered, Term
from keenflow.core.op import Forward, Op, Operand, not_differentiable
from keenflow.core.shapes import Shape, Size, show
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import batching, broadcasting, indices, logical, measures, places, ranges, reduce
from keenflow.ops.cast import cast
from keenflow.ops.comparison import equal, where
from keenflow.ops.gathering import unsorted_segment_sum
from keenflow.ops.indices import Gradients
from keenflow.ops.movement import reshape
from keenflow.ops.results import named_results
from keenflow.ops.transposing import transpose

__all__ = ["argsort", "searchsorted", "sort", "top_k"]

# Up to this length NumPy's stable sort of a row beats trying its vectorised one first.
_SHORT_ROW = 32
# Up to this many values to a row, bisecting all rows at once beats a call for each row.
_FEW_VALUES = 16
# Compiled code compares a value with every element of a row up to this length.
_MOST_COMPARED = 32


# TopKV2 and TopK


def _taken(matrix: Array, columns: Array) -> Array:
    if len(matrix) > 1:
        columns = columns + np.arange(len(matrix))[:, None] * matrix.shape[1]
    return matrix.ravel().take(columns)


def _order(keys: Array) -> Array:
    """The stable argsort of each row."""
    if keys.shape[1] <= _SHORT_ROW or keys.itemsize < 4:
        return keys.argsort(kind="stable")
    if keys.itemsize == 4:
        # A key and its place fit one integer, and NumPy sorts those with vector instructions.
        if keys.dtype.kind == "f":
            bits = np.where(keys == keys, keys + 0, np.float32(np.nan)).view(np.int32)
            keys = bits ^ ((bits >> 31) & 0x7FFFFFFF)
        packed = (keys if keys.dtype.kind == "i" else (keys ^ 0x80000000).view(np.int32)).astype(
            np.int64
        )
        packed <<= 32
        packed |= np.arange(keys.shape[1])
        packed.sort()
        packed &= 0xFFFFFFFF
        return packed
    order = keys.argsort()
    ordered = _taken(keys, order)
    return order if (ordered[:, :-1] < ordered[:, 1:]).all() else keys.argsort(kind="stable")


def _least(keys: Array, k: int) -> Array:
    """The places of the `k` least keys of each row, in order."""
    rows, length = keys.shape
    if k == 1:
        best = keys.argmin(1, keepdims=True)
        # The search stops at a NaN, which must come last.
        if not np.isnan(_taken(keys, best)).any():
            return best
    if length > _SHORT_ROW and 0 < 2 * k <= length:
        limit = np.partition(keys, k - 1)[:, k - 1 : k]
        found = np.flatnonzero(~(keys > limit))
        if len(found) == rows * k:
            best = found.reshape(rows, k)
            return _taken(best, _order(keys.ravel().take(best))) % length
    return _order(keys)[:, :k]


def _top_shapes(shape: Shape, k: Size) -> list[Shape]:
    if shape == ():
        raise invalid("The input must have a rank of at least 1, but is a scalar")
    if k is not None and (k < 0 or (shape and shape[-1] is not None and k > shape[-1])):
        raise invalid(f"k = {k} must be from 0 to the last size of the input, {show(shape)}")
    return [shape and (*shape[:-1], k)] * 2


def _top(x: Array, k: int, index_type: DType = dtypes.int32) -> list[Array]:
    _top_shapes(x.shape, k)
    if x.shape[-1] - 1 > index_type.max:
        raise invalid(f"A size of {x.shape[-1]} needs wider indices than {index_type.name}")
    matrix = places.as_matrix(x, x.ndim - 1)
    wide: Array = matrix.astype(np.float32) if x.dtype in dtypes.NUMPY_HALVES else matrix
    best = _least(-wide if wide.dtype.kind == "f" else ~wide, k)
    return [y.reshape(*x.shape[:-1], k) for y in (_taken(matrix, best), best)]


def _top_k(x: Array, k: Array, sorted: bool, index_type: DType) -> list[Array]:
    indices.require_scalar(k.shape, "k")
    return _top(x, k.item(), index_type)


def _top_k_shapes(x: Operand, k: Operand, **_: Any) -> list[Shape]:
    indices.require_scalar(k.shape, "k")
    return _top_shapes(x.shape, indices.single(k, "k"))


def _top_gradient(forward: Forward, upstream: Sequence[Any], needs: Sequence[bool]) -> Gradients:
    sizes = cast(indices.as_tensor(broadcasting.input_shape(forward, 0)), dtypes.int64)
    rows = reduce.reduce_prod(sizes[:-1])
    starts = batching.reshaped(ranges.range(rows) * sizes[-1], sizes[:-1], [1])
    sources = cast(forward.output[1], dtypes.int64) + starts
    flat = unsorted_segment_sum(upstream[0], sources, rows * sizes[-1])
    return [reshape(flat, sizes), None][: len(needs)]


_TOP: dict[str, Any] = {
    "saves": "out",
    "gradient": _top_gradient,
    "batch": batching.mapped("input"),
}

TopKV2 = Op(
    "TopKV2",
    "input: T, k: Tk",
    "values: T, indices: index_type",
    types={"T": dtypes.REALS, "Tk": places.INDEX_DTYPES, "index_type": places.INDEX_DTYPES},
    attrs={"sorted": True, "index_type": dtypes.int32},
    kernel=_top_k,
    shape=_top_k_shapes,
    **_TOP,
)
TopK = Op(
    "TopK",
    "input: T",
    "values: T, indices: int32",
    types={"T": dtypes.REALS},
    attrs={"k": Attr("int"), "sorted": True},
    kernel=lambda x, k, sorted: _top(x, k),
    shape=lambda x, k, sorted: _top_shapes(x.shape, k),
    **_TOP,
)


def top_k(
    input: Any,
    k: Any = 1,
    sorted: bool = True,
    index_type: Any = dtypes.int32,
    name: str | None = None,
) -> Any:
    """The `k` greatest `values` along the last axis, greatest first, and their `indices`."""
    return named_results(TopKV2)(*TopKV2(input, k, sorted=sorted, index_type=as_dtype(index_type)))


def swapped(x: Tensor, axis: int) -> Tensor:
    """`x` with `axis` and its last axis exchanged."""
    if x._shape:
        indices.check_axis(axis, len(x._shape))
    if axis == -1 or (x._shape is not None and axis == len(x._shape) - 1):
        return x
    if x._shape is not None:
        order = list(range(len(x._shape)))
        order[axis], order[-1] = order[-1], order[axis]
        return transpose(x, order)
    last = measures.rank(x) - 1
    axes, chosen = ranges.range(last + 1), to_tensor(axis) % (last + 1)
    return transpose(x, where(equal(axes, chosen), last, where(equal(axes, last), chosen, axes)))


def turned(x: Tensor) -> Tensor:
    """Numbers in the opposite order, which turn back. The least integer has no negative."""
    return logical.invert(x) if x._dtype.is_integer else -x


def _ordered(values: Any, axis: Any, direction: str, wants_places: bool) -> Tensor:
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"`direction` must be 'ASCENDING' or 'DESCENDING', not {direction!r}")
    x, axes = to_tensor(values), indices.known(indices.as_tensor(axis))
    if axes is None or len(axes) != 1:
        raise ValueError(f"`axis` must be a constant scalar, not {axis!r}")
    x = swapped(x, axes[0])
    length = batching.sizes_of(x)[-1] if x._shape != () else 0
    if x._shape and x._shape[-1] is not None:
        length = x._shape[-1]
    is_turned = direction == "ASCENDING"
    ordered, sources = TopKV2(turned(x) if is_turned else x, length)
    if wants_places:
        return swapped(sources, axes[0])
    return swapped(turned(ordered) if is_turned else ordered, axes[0])


def sort(
    values: Any, axis: Any = -1, direction: str = "ASCENDING", name: str | None = None
) -> Tensor:
    """`values` in order along `axis`."""
    return _ordered(values, axis, direction, wants_places=False)


def argsort(
    values: Any,
    axis: Any = -1,
    direction: str = "ASCENDING",
    stable: bool = False,
    name: str | None = None,
) -> Tensor:
    """The indices that put `values` in order along `axis`. It is always stable."""
    return _ordered(values, axis, direction, wants_places=True)


# LowerBound and UpperBound


def _bound_shape(ordered: Any, values: Any, out_type: DType) -> Shape:
    rows = [shapes.merge(x.shape, (None, None)) or () for x in (ordered, values)]
    if not shapes.compatible(rows[0][:1], rows[1][:1]):
        raise invalid(f"The matrices {show(rows[0])} and {show(rows[1])} differ in their rows")
    return rows[1]


def _bisect(ordered: Array, values: Array, is_before: np.ufunc) -> Array:
    length = ordered.shape[1]
    counts = np.zeros(values.shape, np.intp)
    for bit in reversed(range(length.bit_length())):
        tried = np.minimum(counts + (1 << bit), length)
        counts = np.where(is_before(_taken(ordered, tried - 1), values), tried, counts)
    return counts


def _bound(name: str, side: Any, is_before: np.ufunc) -> Op:
    def kernel(ordered: Array, values: Array, out_type: DType) -> Array:
        _bound_shape(ordered, values, out_type)
        if ordered.dtype in dtypes.NUMPY_HALVES:
            ordered, values = ordered.astype(np.float32), values.astype(np.float32)
        if len(values) > values.shape[1] and values.shape[1] <= _FEW_VALUES:
            found = _bisect(np.ascontiguousarray(ordered), values, is_before)
        else:
            found = np.empty(values.shape, out_type._numpy)
            for row, haystack, needles in zip(found, ordered, values, strict=True):
                row[...] = haystack.searchsorted(needles, side)
        if values.dtype.kind == "f":
            # NaN compares as false, so no element is less than it, and it is less than none.
            found[np.isnan(values)] = 0 if side == "left" else ordered.shape[1]
        return found

    def lower(m: Builder, ordered: Term, values: Term, out_type: DType) -> Term:
        """Counts the elements that come before each value, which beats a search of a short row."""
        rows, length = ordered.shape
        if not 0 < length <= _MOST_COMPARED:
            raise NotLowered
        first, rest = (m.slice(ordered, [0, at], [rows, length - 1], [1, 1]) for at in (0, 1))
        # What a search finds in a row that is not sorted is the kernel's to say.
        m.check(first <= rest)
        m.check(m.equal(ordered, ordered))
        total = m.literal(0, out_type)
        for at in range(length):
            element = m.slice(ordered, [0, at], [rows, 1], [1, 1])
            total += m.cast(element < values if side == "left" else ~(values < element), out_type)
        return total

    return Op(
        name,
        "sorted_inputs: T, values: T",
        "output: out_type",
        types={"T": dtypes.REALS, "out_type": dtypes.INDICES},
        attrs={"out_type": dtypes.int32},
        kernel=kernel,
        shape=_bound_shape,
        lower=lower,
        gradient=not_differentiable,
        batch=batching.folded(),
    )


_BOUNDS = {
    "left": _bound("LowerBound", "left", np.less),
    "right": _bound("UpperBound", "right", np.less_equal),
}


def _as_rows(x: Tensor) -> Tensor:
    sizes = measures.shape(x)
    return batching.reshaped(x, [reduce.reduce_prod(sizes[:-1])], sizes[-1:])


def searchsorted(
    sorted_sequence: Any,
    values: Any,
    side: str = "left",
    out_type: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Where each value would go in its row of `sorted_sequence`: before equal ones, or after."""
    if side not in _BOUNDS:
        raise ValueError(f"`side` must be 'left' or 'right', not {side!r}")
    ordered, wanted = to_tensor(sorted_sequence), to_tensor(values)
    found = _BOUNDS[side](_as_rows(ordered), _as_rows(wanted), out_type=as_dtype(out_type))
    return reshape(found, measures.shape(wanted))
