"""Chooses the terms for a reduction or a matrix product, cut into pieces for the threads."""

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from keenflow.core import shapes
from keenflow.core.dtypes import DType
from keenflow.core.lowering import Combiner
from keenflow.jit.extents import hint, same
from keenflow.jit.terms import MatMul, Ramp, Reduce, Splat, Term, window

if TYPE_CHECKING:
    from keenflow.jit.builder import TermBuilder

# A fixed count, so that a sum has the same bits on any number of threads.
_PIECES = 8
_SPLIT_REDUCTIONS_FROM = 1 << 13
_SPLIT_PRODUCTS_FROM = 1 << 18
_SHALLOWEST_PIECE = 64
# The rows of an operand that the processor can fetch ahead in at once.
_STREAMS = 16
_STREAMED_FROM = 1 << 18


def identity_of(combiner: Combiner, dtype: DType) -> Any:
    if combiner in ("add", "mul"):
        return int(combiner == "mul")
    if dtype.is_bool:
        return combiner == "min"
    if dtype.is_floating:
        return math.inf if combiner == "min" else -math.inf
    limits = np.iinfo(dtype._numpy)
    return limits.max if combiner == "min" else limits.min


def reduce(
    m: "TermBuilder", combiner: Combiner, x: Term, axes: Sequence[int], keep_dims: bool
) -> Term:
    kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
    long = tuple(axis for axis in sorted(axes) if not same(x.shape[axis], 1))
    fields: dict[str, Any] = {"combiner": combiner, "axes": tuple(sorted(axes))}
    if not long:
        result = x
    elif any(same(size, 0) for size in x.shape):
        result = m.splat(identity_of(combiner, x.dtype), x.dtype, kept)
    elif (pieces := m.pieces(x, axes)) > 1:
        parts = m.make(Reduce, x.dtype, [pieces, *kept], x, **fields, pieces=pieces)
        result = m.make(Reduce, x.dtype, kept, parts, combiner=combiner, axes=(0,), pieces=1)
    else:
        result = m.make(Reduce, x.dtype, kept, x, **fields, pieces=1)
    with_ones = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    return m.reshape(result, with_ones if keep_dims else kept)


def pieces_for_threads(x: Term, axes: Sequence[int]) -> int:
    """Several if many rows are combined, which the threads may have written."""
    kept = [axis for axis, size in enumerate(x.shape) if axis not in axes and not same(size, 1)]
    rows = hint(math.prod(x.shape[: min(kept, default=None)]))
    return _PIECES if hint(x.size) >= _SPLIT_REDUCTIONS_FROM and rows >= 8 * _PIECES else 1


def matmul(m: "TermBuilder", a: Term, b: Term) -> Term:
    batch: Any = shapes.broadcast(a.shape[:-2], b.shape[:-2])
    (rows, depth), columns = a.shape[-2:], b.shape[-1]
    shape = (*batch, rows, columns)
    if any(same(size, 0) for size in (*shape, depth)):
        return m.splat(0, a.dtype, shape)
    if same(depth, 1):
        return a * b
    if same(columns, 1):
        # One column would leave all lanes of a register tile but one idle.
        if same(window(a)[1][-2], 1):
            sums = m.reduce("add", _flipped(m, a) * b, [len(shape) - 2])
            return m.reshape(sums, shape)
        return m.reduce("add", a * _flipped(m, b), [len(shape) - 1], True)
    if same(rows, 1) and same(window(b)[1][-2], 1) and hint(depth) >= _SHALLOWEST_PIECE:
        # Packing a transposed `b` would cost more than the one row's products.
        return m.reshape(m.reduce("add", a * _flipped(m, b), [len(shape) - 1]), shape)
    a = m.broadcast(_in_memory(m, a), (*batch, rows, depth))
    b = m.broadcast(_in_memory(m, b), (*batch, depth, columns))
    if not batch and _streams_b(a, b):
        return _streamed_product(m, a, b)
    pieces = 1 if batch else _depth_pieces(m, a, b)
    if pieces > 1:
        return _split_product(m, a, b, pieces)
    return m.make(MatMul, a.dtype, shape, a, b)


def _streams_b(a: Term, b: Term) -> bool:
    """Whether the time goes to fetching `b`, which is far faster along its rows than down them."""
    rows, depth, columns = a.shape[0], *b.shape
    if not isinstance(depth, int) or depth % _STREAMS or not same(window(b)[1][1], 1):
        return False
    return same(rows, 1) and hint(columns) >= 128 and hint(b.size) >= _STREAMED_FROM


def _streamed_product(m: "TermBuilder", a: Term, b: Term) -> Term:
    """The sum of the products with a few rows of `b` at a time."""
    (b_base, (b_step, _), b_start), count = window(b), b.shape[0] // _STREAMS
    a_base, (_, a_step), a_start = window(a)
    a = m.view(a_base, (count, 1, _STREAMS), (_STREAMS * a_step, 0, a_step), a_start)
    b = m.view(b_base, (count, _STREAMS, b.shape[1]), (_STREAMS * b_step, b_step, 1), b_start)
    return m.reduce("add", m.make(MatMul, a.dtype, (count, 1, b.shape[2]), a, b), [0])


def _depth_pieces(m: "TermBuilder", a: Term, b: Term) -> int:
    """Into how many parts the threads should cut the depth of a product with few rows.

    If they divided the rows, each would read all of `b`, which the others may have just
    written. Between cores, that costs more than adding up a few small partial products.
    """
    rows, depth, columns = map(hint, (*a.shape, b.shape[1]))
    a_runs_down = same(window(a)[1][0], 1)
    if not same(window(b)[1][1], 1) or rows * depth * columns < _SPLIT_PRODUCTS_FROM:
        return 1
    return min(m.threads, depth // max(_SHALLOWEST_PIECE, rows * (1 if a_runs_down else 2)))


def _split_product(m: "TermBuilder", a: Term, b: Term, pieces: int) -> Term:
    (rows, depth), columns = a.shape, b.shape[1]
    step, rest = depth // pieces, depth % pieces
    (a_base, (a_row, a_step), a_start), (b_base, (b_step, b_column), b_start) = map(window, (a, b))
    a_parts = m.view(a_base, (pieces, rows, step), (step * a_step, a_row, a_step), a_start)
    b_parts = m.view(b_base, (pieces, step, columns), (step * b_step, b_step, b_column), b_start)
    partial = m.make(MatMul, a.dtype, (pieces, rows, columns), a_parts, b_parts)
    terms = [
        m.view(partial, (rows, columns), (columns, 1), piece * rows * columns)
        for piece in range(pieces)
    ]
    if not same(rest, 0):
        a_rest = m.slice(a, (0, depth - rest), (rows, rest), (1, 1))
        b_rest = m.slice(b, (depth - rest, 0), (rest, columns), (1, 1))
        unsplit = m.make(MatMul, a.dtype, (rows, columns), a_rest, b_rest)
        terms.append(a_rest * b_rest if same(rest, 1) else unsplit)
    return functools.reduce(Term.__add__, terms)


def _flipped(m: "TermBuilder", x: Term) -> Term:
    rank = len(x.shape)
    return m.transpose(x, [*range(rank - 2), rank - 1, rank - 2])


def _in_memory(m: "TermBuilder", x: Term) -> Term:
    """`x` with elements that have an address, as a product's operands must."""
    if isinstance(x, Splat):
        return m.broadcast(m.copy(m.view(x, (), (), 0)), x.shape)
    return m.copy(x) if isinstance(window(x)[0], Ramp) else x
