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
    if batch != axis:
        raise NotLowered
    rows = m.cast(chosen, dtypes.int64)
    for paired in range(batch):
        rows += m.iota(chosen.shape, paired, dtypes.int64) * math.prod(
            x.shape[paired + 1 : axis + 1]
        )
    return m.gather(_merged(m, x, axis + 1), 0, rows)


def scatter(m: Builder, combine: places.Combiner, x: Term, rows: Term, updates: Term) -> Term:
    """`rows` have been checked."""
    if combine not in _COMBINERS or (combine is not None and x.dtype.is_bool):
        raise NotLowered
    return m.scatter(_COMBINERS[combine], x, rows, -updates if combine is np.subtract else updates)


def _merged(m: Builder, x: Term, leading: int) -> Term:
    return m.reshape(x, (math.prod(x.shape[:leading]), *x.shape[leading:]))


def _row_numbers(m: Builder, sizes: Sequence[Size], chosen: Term, policy: str) -> Term:
    """Where the coordinates along the last axis of `chosen` lie, once their axes are merged."""
    if policy not in ("", "DEFAULT", "ERROR") or not chosen.shape or 0 in chosen.shape:
        raise NotLowered
    *outer, depth = chosen.shape
    rows = m.literal(0, dtypes.int64)
    for axis in range(depth):
        column = m.slice(chosen, [*[0] * len(outer), axis], [*outer, 1], [1] * len(chosen.shape))
        column = checked(m, m.reshape(column, outer), sizes[axis])
        rows = rows * sizes[axis] + m.cast(column, dtypes.int64)
    return rows


def gather_points(m: Builder, x: Term, chosen: Term, bad_indices_policy: str = "") -> Term:
    rows = _row_numbers(m, x.shape, chosen, bad_indices_policy)
    return m.gather(_merged(m, x, int(chosen.shape[-1])), 0, rows)


def scatter_points(
    m: Builder, combine: places.Combiner, x: Term, chosen: Term, updates: Term, policy: str
) -> Term:
    rows = _row_numbers(m, x.shape, chosen, policy)
    merged = _merged(m, x, int(chosen.shape[-1]))
    return m.reshape(scatter(m, combine, merged, rows, updates), x.shape)
