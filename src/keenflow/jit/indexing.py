"""Terms that read or replace slices at indices that are data.

Native code keeps every index within its axis, so these are safe to run before their checks.
"""

import math
from typing import TYPE_CHECKING

from keenflow.core import dtypes
from keenflow.core.lowering import Combiner
from keenflow.core.shapes import Size
from keenflow.jit.extents import same
from keenflow.jit.terms import (
    Assemble,
    Gather,
    Parameter,
    Put,
    Ramp,
    Scatter,
    Shifted,
    Splat,
    Term,
    has_own_buffer,
    window,
)

if TYPE_CHECKING:
    from keenflow.jit.builder import TermBuilder


def known(x: Term) -> Size | None:
    """The one element of an integer term, unless it depends on data."""
    elements = x.builder.known.elements(x)
    return None if elements is None else elements.flat[0]


def entries(m: "TermBuilder", x: Term) -> list[Size | Term]:
    is_joined = isinstance(x, Assemble) and all(same(s[0], 1) for s, _ in x.places)
    if is_joined and same(sum(part.size for part in x.args), x.size):
        return [entry for part in x.args for entry in entries(m, part)]
    scalars = [m.reshape(m.slice(x, [at], [1], [1]), ()) for at in range(x.shape[0])]
    return [scalar if (number := known(scalar)) is None else number for scalar in scalars]


def owned(m: "TermBuilder", x: Term) -> Term:
    """`x` with a buffer of its own."""
    return x if has_own_buffer(x) else m.copy(x)


def _is_empty(*terms: Term) -> bool:
    return any(size == 0 for term in terms for size in term.shape)


def _without(sizes: tuple[Size, ...], axis: int) -> tuple[Size, ...]:
    return (*sizes[:axis], *sizes[axis + 1 :])


def _index(m: "TermBuilder", index: Term) -> Term:
    return owned(m, index if index.dtype in dtypes.INDICES else m.cast(index, dtypes.int64))


def take(m: "TermBuilder", x: Term, axis: int, index: Term) -> Term:
    shape, count = _without(x.shape, axis), x.shape[axis]
    if _is_empty(x):
        return m.splat(0, x.dtype, shape)
    if isinstance(x, Put) and x.axis == axis and x.args[1] is _index(m, index):
        return x.args[2]
    base, strides, offset = window(m.copy(x) if isinstance(window(x)[0], Ramp) else x)
    stride, at = strides[axis], known(index)
    if isinstance(at, int) and isinstance(count, int):
        offset += min(max(at, 0), count - 1) * stride
    elif not same(stride, 0):
        base = m.make(Shifted, x.dtype, shape, base, _index(m, index), stride=stride, count=count)
    return m.view(base, shape, _without(strides, axis), offset)


def put(m: "TermBuilder", x: Term, axis: int, index: Term, part: Term) -> Term:
    if _is_empty(x):
        return x
    if isinstance(window(part)[0], Shifted):
        # It may lie in `x`, which could then not be changed in place.
        part = m.copy(part)
    return m.make(Put, x.dtype, x.shape, x, _index(m, index), part, axis=axis)


def added_at(total: Term, axis: int, index: Term, part: Term) -> Term:
    m = total.builder
    return put(m, total, axis, index, take(m, total, axis, index) + part)


def running_sum(total: object, part: object) -> Term | None:
    """A loop's total plus zeros with a few slices set, which need touch only those slices."""
    if not (isinstance(total, Parameter) and isinstance(part, Put | Scatter)):
        return None
    rest, index, rows = part.args
    if not (isinstance(rest, Splat) and same(rest.value, 0)) or total.shape != part.shape:
        return None
    if isinstance(part, Put):
        return added_at(total, part.axis, index, rows)
    if part.combiner != "add":
        return None
    return total.builder.make(Scatter, total.dtype, total.shape, total, index, rows, combiner="add")


def gather(m: "TermBuilder", x: Term, axis: int, indices: Term) -> Term:
    if not indices.shape:
        return take(m, x, axis, indices)
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    if _is_empty(x, indices):
        return m.splat(0, x.dtype, shape)
    sizes = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    table = m.reshape(x, sizes)
    if isinstance(window(table)[0], Splat | Ramp):
        table = m.copy(table)
    return m.make(Gather, x.dtype, shape, table, _index(m, indices))


def scatter(
    m: "TermBuilder", combiner: Combiner | None, x: Term, indices: Term, parts: Term
) -> Term:
    if _is_empty(x, indices):
        return x
    rows = m.broadcast(parts, (*indices.shape, *x.shape[1:]))
    rows = m.reshape(rows, (indices.size, math.prod(x.shape[1:])))
    if isinstance(window(rows)[0], Splat | Ramp):
        rows = m.copy(rows)
    return m.make(Scatter, x.dtype, x.shape, x, _index(m, indices), rows, combiner=combiner)
