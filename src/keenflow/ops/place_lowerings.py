"""Gathers and scatters in the language of `core/lowering.py`. Each checks every index."""

import math
from collections.abc import Sequence

import numpy as np

from keenflow.core import dtypes
from keenflow.core.lowering import Builder, Combiner, NotLowered, Term
from keenflow.core.shapes import Size
from keenflow.ops import places

_COMBINERS: dict[places.Combiner, Combiner | None] = {
    None: None,
    np.add: "add",
    np.subtract: "add",
    np.multiply: "mul",
    np.maximum: "max",
    np.minimum: "min",
}


def widened(m: Builder, chosen: Term) -> Term:
    """Indices in a dtype that can be compared with a size."""
    return chosen if chosen.dtype in dtypes.INDICES else m.cast(chosen, dtypes.int64)


def checked(m: Builder, chosen: Term, limit: Size) -> Term:
    chosen = widened(m, chosen)
    m.check((chosen >= 0) & (chosen < limit))
    return chosen


def gather(m: Builder, x: Term, chosen: Term, axis: int, batch: int) -> Term:
    """The first `batch` axes of the two are paired."""
    chosen = checked(m, chosen, x.shape[axis])
    if not batch:
        return m.gather(x, axis, chosen)
    leading, picks = x.shape[:axis], chosen.shape[batch:]
    rows = m.reshape(chosen, (*leading[:batch], *[1] * (axis - batch), *picks))
    firsts = m.iota([math.prod(leading)], 0, dtypes.int64) * x.shape[axis]
    firsts = m.reshape(firsts, (*leading, *[1] * len(picks)))
    return m.gather(_merged(m, x, axis + 1), 0, firsts + m.cast(rows, dtypes.int64))


def scatter(m: Builder, combine: places.Combiner, x: Term, rows: Term, updates: Term) -> Term:
    """A row that is out of range is skipped."""
    combiner = "max" if combine is np.add and x.dtype.is_bool else _COMBINERS[combine]
    return m.scatter(combiner, x, rows, -updates if combine is np.subtract else updates)


def _merged(m: Builder, x: Term, leading: int) -> Term:
    return m.reshape(x, (math.prod(x.shape[:leading]), *x.shape[leading:]))


def _row_numbers(m: Builder, sizes: Sequence[Size], chosen: Term, policy: str) -> Term:
    """Where the coordinates along the last axis of `chosen` lie, once their axes are merged.

    A bad one that the policy lets pass lies at -1.
    """
    if policy not in places.IGNORES or not chosen.shape:
        raise NotLowered
    *outer, depth = chosen.shape
    rows = m.broadcast(m.literal(0, dtypes.int64), outer)
    good = m.literal(True, dtypes.bool)
    for axis in range(depth):
        column = m.slice(chosen, [*[0] * len(outer), axis], [*outer, 1], [1] * len(chosen.shape))
        column = m.cast(m.reshape(column, outer), dtypes.int64)
        rows, good = rows * sizes[axis] + column, good & (column >= 0) & (column < sizes[axis])
    if places.IGNORES[policy]:
        return m.select(good, rows, -1)
    m.check(good)
    return rows


def gather_points(m: Builder, x: Term, chosen: Term, bad_indices_policy: str = "") -> Term:
    rows = _row_numbers(m, x.shape, chosen, bad_indices_policy)
    table = _merged(m, x, int(chosen.shape[-1]))
    picked = m.gather(table, 0, rows)
    if not places.IGNORES[bad_indices_policy]:
        return picked
    return m.select(m.reshape(rows >= 0, (*rows.shape, *[1] * len(table.shape[1:]))), picked, 0)


def scatter_points(
    m: Builder, combine: places.Combiner, x: Term, chosen: Term, updates: Term, policy: str
) -> Term:
    if 0 in chosen.shape and 0 in updates.shape:
        return x
    rows = _row_numbers(m, x.shape, chosen, policy)
    merged = _merged(m, x, int(chosen.shape[-1]))
    return m.reshape(scatter(m, combine, merged, rows, updates), x.shape)
