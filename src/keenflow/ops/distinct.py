"""Finds the distinct elements of a tensor, in the order in which they first appear."""

from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.dtypes import DType, as_dtype
from keenflow.core.errors import invalid
from keenflow.core.op import Op, Operand
from keenflow.core.shapes import Shape, normalize_axis, show
from keenflow.core.tensor import Array
from keenflow.ops import indices, places
from keenflow.ops.results import named_results

__all__ = ["unique", "unique_with_counts"]

_TYPES = {"T": dtypes.PLAIN - dtypes.COMPLEX, "out_idx": dtypes.INDICES}
# Up to this many integers, a dict is quicker than a dozen NumPy calls.
_FEW = 512
_SMALL_TABLE = 1 << 13


def _codes(x: Array) -> Array:
    """Small numbers that are equal where the elements of a vector are. NaN equals nothing."""
    if x.dtype.kind in "iu" and x.size and int(x.max()) - int(x.min()) <= 4 * x.size + _SMALL_TABLE:
        wide = x if x.dtype == np.uint64 else x.astype(np.intp, copy=False)
        return (wide - wide.min()).astype(np.intp, copy=False)
    if x.dtype.hasobject:
        # Sorting strings is slower than hashing them.
        seen: dict[bytes, int] = {}
        return np.fromiter(map(seen.setdefault, x.tolist(), range(len(x))), np.intp, len(x))
    if x.dtype in dtypes.NUMPY_HALVES:
        x = x.astype(np.float32)
    return np.unique(x, return_inverse=True, equal_nan=False)[1]


def _axis(shape: Shape, axes: Any) -> int | None:
    """No axis at all is allowed for a vector."""
    if axes is not None and len(axes) > 1:
        raise invalid(f"At most one axis can be given, not {show(axes)}")
    if axes == []:
        indices.require_vector(shape, "x")
        return 0
    if axes is None or axes[0] is None or shape is None:
        return None
    return normalize_axis(int(axes[0]), len(shape))


def _by_dict(x: Array) -> list[Array]:
    seen: dict[Any, int] = {}
    numbers = [seen.setdefault(element, len(seen)) for element in x.tolist()]
    return [np.fromiter(seen, x.dtype, len(seen)), np.fromiter(numbers, np.intp, len(x))]


def _distinct(x: Array, axis: Array | None, with_counts: bool) -> list[Array]:
    if axis is None and x.ndim == 1 and x.dtype.kind in ("iuO" if len(x) <= _FEW else "O"):
        found = _by_dict(x)
        return [*found, np.bincount(found[1])] if with_counts else found
    if axis is not None and axis.ndim != 1:
        raise ValueError
    along = _axis(x.shape, [] if axis is None else axis.tolist()) or 0
    if x.ndim == 1:
        codes = _codes(x)
    else:
        rows = places.as_matrix(np.moveaxis(x, along, 0), 1)
        codes = np.unique(_codes(rows.ravel()).reshape(rows.shape), axis=0, return_inverse=True)[1]
    table = np.full(codes.max(initial=-1) + 1, len(codes))
    np.minimum.at(table, codes, np.arange(len(codes)))
    firsts = np.sort(table[table < len(codes)])
    table[codes[firsts]] = np.arange(len(firsts))
    numbers = table.take(codes)
    return [x.take(firsts, along), numbers, *([np.bincount(numbers)] if with_counts else [])]


def _declare(name: str, with_counts: bool, with_axis: bool) -> Op:
    def shape(x: Operand, *axis: Operand, out_idx: DType) -> list[Shape]:
        along = _axis(x.shape, indices.vector(axis[0], "axis") if axis else [])
        sizes = x.shape if x.shape is not None or axis else (None,)
        if sizes is None or along is None:
            found: list[Shape] = [sizes and (None,) * len(sizes), (None,)]
        else:
            found = [(*sizes[:along], None, *sizes[along + 1 :]), (sizes[along],)]
        return found + [(None,)] * with_counts

    return Op(
        name,
        "x: T" + ", axis: Taxis" * with_axis,
        "y: T, idx: out_idx" + ", count: out_idx" * with_counts,
        types={**_TYPES, "Taxis": dtypes.INDICES} if with_axis else _TYPES,
        attrs={"out_idx": dtypes.int32},
        kernel=lambda x, axis=None, *, out_idx: _distinct(x, axis, with_counts),
        shape=shape,
    )


Unique = _declare("Unique", False, False)
UniqueV2 = _declare("UniqueV2", False, True)
UniqueWithCounts = _declare("UniqueWithCounts", True, False)
UniqueWithCountsV2 = _declare("UniqueWithCountsV2", True, True)


def unique(x: Any, out_idx: Any = dtypes.int32, name: str | None = None) -> Any:
    """The distinct elements `y` of a vector, and the `idx` for which `y[idx] == x`."""
    return named_results(Unique)(*Unique(x, out_idx=as_dtype(out_idx)))


def unique_with_counts(x: Any, out_idx: Any = dtypes.int32, name: str | None = None) -> Any:
    """`unique`, and the `count` of each."""
    return named_results(UniqueWithCounts)(*UniqueWithCounts(x, out_idx=as_dtype(out_idx)))


def _difference_shapes(x: Any, y: Any, out_idx: DType) -> list[Shape]:
    indices.require_vector(x.shape, "x")
    indices.require_vector(y.shape, "y")
    return [(None,), (None,)]


def _difference(x: Array, y: Array, out_idx: DType) -> list[Array]:
    _difference_shapes(x, y, out_idx)
    codes = _codes(np.concatenate([x, y]))
    kept = np.flatnonzero(np.isin(codes[: len(x)], codes[len(x) :], invert=True))
    return [x[kept], kept]


ListDiff = Op(
    "ListDiff",
    "x: T, y: T",
    "out: T, idx: out_idx",
    types=_TYPES,
    attrs={"out_idx": dtypes.int32},
    kernel=_difference,
    shape=_difference_shapes,
)
