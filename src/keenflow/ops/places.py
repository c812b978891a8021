"""NumPy routines for indices that are data: checks them, and combines rows at them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.errors import invalid
from keenflow.core.shapes import show
from keenflow.core.tensor import Array
from keenflow.ops import indices

# A ufunc or a function like one; None overwrites.
Combiner = Callable[..., Any] | None

INDEX_DTYPES = dtypes.INDICES | {dtypes.int16}
# For each `bad_indices_policy`, whether a bad index is let pass.
IGNORES = {"": False, "DEFAULT": False, "ERROR": False, "IGNORE": True}

# Below these, moving whole rows costs more than it saves over NumPy's scatter of single elements.
_WIDE_ROW = 16
_FULL_ROUND = 4096
# From this many elements on, a sum is worth loading SciPy for.
_LARGE_SUM = 1 << 17
# From this many elements for each sum on, it is worth a call of its own.
_LONG_RUN = 512


def check(chosen: Array, limit: int, name: str, may_be_negative: bool = False) -> None:
    if not chosen.size:
        return
    worst = chosen.argmax()
    if chosen.item(worst) < limit:
        worst = chosen.argmin()
        if may_be_negative or chosen.item(worst) >= 0:
            return
    place = show(np.unravel_index(worst, chosen.shape)) if chosen.ndim else ""
    raise invalid(f"{name}{place} = {chosen.item(worst)} is not in [0, {limit})")


def as_matrix(x: Array, leading: int) -> Array:
    """`x` with its first `leading` axes as the rows."""
    if leading == 1 and x.ndim == 2:
        return x
    return x.reshape(math.prod(x.shape[:leading]), math.prod(x.shape[leading:]))


def combine_at(combine: Combiner, target: Array, rows: Array, updates: Array) -> None:
    """`target[rows[i]] = combine(target[rows[i]], updates[i])` for each `i` in turn.

    `target` is a contiguous matrix, and `rows` are in bounds. No other row is touched.
    """
    width = target.shape[1]
    if not updates.size:
        return
    if combine is None:
        if width == 1:
            target, updates = target[:, 0], updates[:, 0]
        target[rows] = updates
        return
    if not isinstance(combine, np.ufunc):
        _combine_in_rounds(combine, target, rows, updates, 1)
        return
    if width >= _WIDE_ROW and updates.size >= _FULL_ROUND:
        left = _combine_in_rounds(combine, target, rows, updates, -(-_FULL_ROUND // width))
        rows, updates = rows[left], updates[left]
    if width > 1:
        rows = (rows[:, None].astype(np.intp) * width + np.arange(width)).ravel()
    combine.at(target.reshape(-1), rows, updates.ravel())


def _combine_in_rounds(
    combine: Callable[..., Any], target: Array, rows: Array, updates: Array, fewest: int
) -> Array:
    """A round applies one update to each row that has one left. Returns the updates not applied."""
    order = np.argsort(rows, kind="stable")
    ordered = rows[order]
    is_first = np.ones(len(rows) + 1, bool)
    is_first[1:-1] = ordered[1:] != ordered[:-1]
    if is_first.all():
        target[rows] = combine(target.take(rows, 0), updates)
        return order[:0]
    pending = np.ones(len(rows), bool)
    heads = np.flatnonzero(is_first[:-1])
    while len(heads) >= fewest:
        chosen = ordered[heads]
        target[chosen] = combine(target.take(chosen, 0), updates.take(order[heads], 0))
        pending[heads] = False
        heads = heads[~is_first[heads + 1]] + 1
    return order[pending]


def summed_at(count: int, rows: Array, updates: Array) -> Array:
    """A matrix of `count` rows, each the sum of the `updates` for it. Halves are summed wider."""
    dtype, width = updates.dtype, updates.shape[1]
    if dtype in dtypes.NUMPY_HALVES:
        return summed_at(count, rows, updates.astype(np.float32)).astype(dtype)
    if width > 1 and updates.size >= _LARGE_SUM and dtype.kind == "f":
        from scipy.sparse import csc_array

        indices.check_room((count, width), dtype.itemsize)
        parts = np.ones(len(rows), dtype), rows, np.arange(len(rows) + 1)
        product: Array = csc_array(parts, shape=(count, len(rows))) @ updates
        return product
    totals = indices.zeros((count, width), dtype)
    combine_at(np.logical_or if dtype.kind == "b" else np.add, totals, rows, updates)
    return totals


def summed_runs(count: int, rows: Array, data: Array, chosen: Array) -> Array:
    """`summed_at` of `data[chosen]` as a matrix, for `rows` that are in order."""
    dtype, width = data.dtype, math.prod(data.shape[1:])
    is_plain = dtype.char in "fd" and width > 1
    if is_plain and len(rows) * width >= _LARGE_SUM and data.flags.c_contiguous:
        from scipy.sparse import csr_array

        indices.check_room((count, width), dtype.itemsize)
        parts = np.ones(len(rows), dtype), chosen, rows.searchsorted(np.arange(count + 1))
        product: Array = csr_array(parts, shape=(count, len(data))) @ as_matrix(data, 1)
        return product
    updates = as_matrix(data.take(chosen, 0), 1)
    if is_plain and count * _LONG_RUN <= updates.size:
        totals = np.empty((count, width), dtype)
        ends = rows.searchsorted(np.arange(count + 1)).tolist()
        for total, start, stop in zip(totals, ends, ends[1:], strict=False):
            np.add.reduce(updates[start:stop], 0, None, total)
        return totals
    return summed_at(count, rows, updates)


def without_negatives(rows: Array, updates: Array) -> tuple[Array, Array]:
    if rows.size and rows.min() < 0:
        kept = rows >= 0
        return rows[kept], updates[kept]
    return rows, updates
