"""The `Builder` that ops lower themselves with. Equal terms are made once."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.dtypes import DType
from keenflow.core.lowering import Combiner, NotLowered
from keenflow.core.shapes import Size
from keenflow.core.tensor import Array
from keenflow.jit.extents import Extent, hint, key, keys, same
from keenflow.jit.known import KnownIntegers
from keenflow.jit.terms import (
    Assemble,
    Input,
    Map,
    MatMul,
    Ramp,
    Reduce,
    Splat,
    Term,
    View,
    row_major,
    window,
)

NATIVE_DTYPES = dtypes.INTEGERS | {dtypes.float32, dtypes.float64, dtypes.bool}

_COMPARISONS = frozenset({"less", "less_equal", "equal", "not_equal"})
# A fixed count, so that a sum has the same bits on any number of threads.
_PIECES = 8
_SPLIT_REDUCTIONS_FROM = 1 << 13
_SPLIT_PRODUCTS_FROM = 1 << 18
_SHALLOWEST_PIECE = 64
_MULTIPLIED_POWERS = 8

T = TypeVar("T", bound=Term)


def identity_of(combiner: Combiner, dtype: DType) -> Any:
    if combiner in ("add", "mul"):
        return int(combiner == "mul")
    if dtype.is_bool:
        return combiner == "min"
    if dtype.is_floating:
        return math.inf if combiner == "min" else -math.inf
    limits = np.iinfo(dtype._numpy)
    return limits.max if combiner == "min" else limits.min


def _primitive(name: str) -> Callable[..., Term]:
    return lambda builder, *operands: builder.apply(name, *operands)


def _hashable(field: Any) -> Any:
    if isinstance(field, tuple):
        return tuple(map(_hashable, field))
    return field.tobytes() if isinstance(field, np.generic) else key(field)


class TermBuilder:
    """`store` finds a slot for a constant array. Subclasses add variables and checks."""

    def __init__(self, store: Callable[[Array, DType], int], threads: int) -> None:
        self._store = store
        self._threads = threads
        self._made: dict[Any, Any] = {}
        self.known = KnownIntegers()

    def _make(
        self, kind: type[T], dtype: DType, shape: Sequence[Size], *args: Term, **fields: Any
    ) -> T:
        if kind is not Input and not NATIVE_DTYPES.issuperset((dtype, *(a.dtype for a in args))):
            raise NotLowered
        identity = (kind, dtype.name, keys(shape), args, _hashable(tuple(fields.values())))
        term: T | None = self._made.get(identity)
        if term is None:
            term = self._made[identity] = kind(self, dtype, shape, *args)
            vars(term).update(fields)
            self.known.notice(term)
        return term

    # Values

    def input(self, slot: int, dtype: DType, shape: Sequence[Size]) -> Input:
        return self._make(Input, dtype, shape, slot=slot)

    def constant(self, array: Array, dtype: DType) -> Term:
        term: Term
        if dtype in NATIVE_DTYPES and array.tobytes() == array.ravel()[:1].tobytes() * array.size:
            term = self.splat(array.flat[0] if array.size else 0, dtype, array.shape)
        else:
            term = self.input(self._store(array, dtype), dtype, array.shape)
        term.constant = array
        self.known.notice(term)
        return term

    def splat(self, value: Any, dtype: DType, shape: Sequence[Size] = ()) -> Term:
        if isinstance(value, Extent):
            return self._make(Splat, dtype, shape, value=value)
        with np.errstate(all="ignore"):
            number = np.asarray(value).astype(dtype._numpy)[()]
        # Floats stay NumPy scalars, whose bytes tell -0.0 from 0.0.
        return self._make(Splat, dtype, shape, value=number if dtype.is_floating else number.item())

    def literal(self, values: Any, dtype: DType) -> Term:
        if isinstance(values, Extent):
            return self.splat(values, dtype)
        if isinstance(values, list | tuple) and any(isinstance(v, Extent) for v in values):
            return self.concat([self.splat(value, dtype, (1,)) for value in values], 0)
        return self.constant(np.array(values, dtype._numpy), dtype)

    def iota(self, shape: Sequence[Size], axis: int, dtype: DType) -> Term:
        counting = dtype if dtype in dtypes.INDICES else dtypes.int64
        strides = [int(index == axis % len(shape)) for index in range(len(shape))]
        return self.cast(self._view(self._make(Ramp, counting, ()), shape, strides, 0), dtype)

    def ints(self, x: Term) -> list[Size]:
        elements = self.known.elements(x)
        if elements is None:
            raise NotLowered
        return list(elements.flat)

    # Elementwise

    def apply(self, primitive: str, *operands: Any, dtype: DType | None = None) -> Term:
        values = operands[1:] if primitive == "select" else operands
        common = next(value.dtype for value in values if isinstance(value, Term))
        args = [x if isinstance(x, Term) else self.splat(x, common) for x in operands]
        assert all(arg.dtype is common for arg in args[-len(values) :]), primitive
        shape: Any = ()
        for arg in args:
            shape = shapes.broadcast(shape, arg.shape)
        args = [self.broadcast(arg, shape) for arg in args]
        dtype = dtypes.bool if primitive in _COMPARISONS else dtype or common
        # Along an axis on which every argument repeats itself, compute once and repeat that.
        repeats = zip(shape, *(window(arg)[1] for arg in args), strict=True)
        core = [1 if all(same(s, 0) for s in strides) else size for size, *strides in repeats]
        if keys(core) == keys(shape) or any(same(size, 0) for size in shape):
            return self._make(Map, dtype, shape, *args, primitive=primitive)
        cores = [self.slice(arg, [0] * len(core), core, [1] * len(core)) for arg in args]
        return self.broadcast(self._make(Map, dtype, core, *cores, primitive=primitive), shape)

    def copy(self, x: Term) -> Term:
        """The elements of `x`, contiguous, in a term that owns them."""
        return self._make(Map, x.dtype, x.shape, x, primitive="copy")

    def cast(self, x: Term, dtype: DType) -> Term:
        if x.dtype is dtype:
            return x
        if isinstance(x, Splat) and isinstance(x.value, Extent) and dtype.is_floating:
            return self.splat(x.value, dtype, x.shape)
        return self.apply("cast", x, dtype=dtype)

    def pow(self, x: Any, y: Any) -> Term:
        exponent = y.value if isinstance(y, Splat) else y
        if isinstance(x, Term) and not isinstance(exponent, Term | Extent):
            # A float32 power multiplied out in float64 is as exact as `pow`; so is any square.
            limit = 2 if x.dtype is dtypes.float64 else _MULTIPLIED_POWERS
            if exponent in range(1, limit + 1):
                wide = self.cast(x, dtypes.float64) if x.dtype.is_floating and exponent > 2 else x
                power = self.cast(reduce(Term.__mul__, [wide] * int(exponent)), x.dtype)
                shape: Any = shapes.broadcast(x.shape, y.shape if isinstance(y, Term) else ())
                return self.broadcast(power, shape)
        return self.apply("pow", x, y)

    select, equal, not_equal = _primitive("select"), _primitive("equal"), _primitive("not_equal")
    maximum, minimum, rem = _primitive("max"), _primitive("min"), _primitive("rem")
    abs, sqrt, copysign = _primitive("abs"), _primitive("sqrt"), _primitive("copysign")
    exp, expm1, tanh = _primitive("exp"), _primitive("expm1"), _primitive("tanh")
    log, log1p = _primitive("log"), _primitive("log1p")
    sin, cos = _primitive("sin"), _primitive("cos")
    floor, ceil, round = _primitive("floor"), _primitive("ceil"), _primitive("round")

    # Reduction and contraction

    def reduce(
        self, combiner: Combiner, x: Term, axes: Sequence[int], keep_dims: bool = False
    ) -> Term:
        kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
        long = tuple(axis for axis in sorted(axes) if not same(x.shape[axis], 1))
        fields: dict[str, Any] = {"combiner": combiner, "axes": tuple(sorted(axes))}
        if not long:
            result = x
        elif any(same(size, 0) for size in x.shape):
            result = self.splat(identity_of(combiner, x.dtype), x.dtype, kept)
        elif self._worth_splitting(x, long[0]):
            parts = self._make(Reduce, x.dtype, [_PIECES, *kept], x, **fields, pieces=_PIECES)
            result = self._make(
                Reduce, x.dtype, kept, parts, combiner=combiner, axes=(0,), pieces=1
            )
        else:
            result = self._make(Reduce, x.dtype, kept, x, **fields, pieces=1)
        with_ones = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        return self.reshape(result, with_ones if keep_dims else kept)

    @staticmethod
    def _worth_splitting(x: Term, axis: int) -> bool:
        outermost = all(same(size, 1) for size in x.shape[:axis])
        rows = hint(x.shape[axis])
        return outermost and hint(x.size) >= _SPLIT_REDUCTIONS_FROM and rows >= 8 * _PIECES

    def matmul(self, a: Term, b: Term) -> Term:
        batch: Any = shapes.broadcast(a.shape[:-2], b.shape[:-2])
        (rows, depth), columns = a.shape[-2:], b.shape[-1]
        shape = (*batch, rows, columns)
        if any(same(size, 0) for size in (*shape, depth)):
            return self.splat(0, a.dtype, shape)
        if same(depth, 1):
            return a * b
        if same(columns, 1):
            # One column would leave all lanes of a register tile but one idle.
            if same(window(a)[1][-2], 1):
                sums = self.reduce("add", self._flipped(a) * b, [len(shape) - 2])
                return self.reshape(sums, shape)
            return self.reduce("add", a * self._flipped(b), [len(shape) - 1], True)
        a = self.broadcast(self._in_memory(a), (*batch, rows, depth))
        b = self.broadcast(self._in_memory(b), (*batch, depth, columns))
        pieces = 1 if batch else self._depth_pieces(a, b)
        if pieces > 1:
            return self._split_product(a, b, pieces)
        return self._make(MatMul, a.dtype, shape, a, b)

    def _depth_pieces(self, a: Term, b: Term) -> int:
        """Into how many parts the threads should cut the depth of a product with few rows.

        If they divided the rows, each would read all of `b`, which the others may have just
        written. Between cores, that costs more than adding up a few small partial products.
        """
        rows, depth, columns = map(hint, (*a.shape, b.shape[1]))
        a_runs_down = same(window(a)[1][0], 1)
        if not same(window(b)[1][1], 1) or rows * depth * columns < _SPLIT_PRODUCTS_FROM:
            return 1
        return min(self._threads, depth // max(_SHALLOWEST_PIECE, rows * (1 if a_runs_down else 2)))

    def _split_product(self, a: Term, b: Term, pieces: int) -> Term:
        (rows, depth), columns = a.shape, b.shape[1]
        step, rest = depth // pieces, depth % pieces
        (a_base, (a_row, a_step), a_start), (b_base, (b_step, b_column), b_start) = map(
            window, (a, b)
        )
        a_parts = self._view(a_base, (pieces, rows, step), (step * a_step, a_row, a_step), a_start)
        b_parts = self._view(
            b_base, (pieces, step, columns), (step * b_step, b_step, b_column), b_start
        )
        partial = self._make(MatMul, a.dtype, (pieces, rows, columns), a_parts, b_parts)
        terms = [
            self._view(partial, (rows, columns), (columns, 1), piece * rows * columns)
            for piece in range(pieces)
        ]
        if not same(rest, 0):
            a_rest = self.slice(a, (0, depth - rest), (rows, rest), (1, 1))
            b_rest = self.slice(b, (depth - rest, 0), (rest, columns), (1, 1))
            unsplit = self._make(MatMul, a.dtype, (rows, columns), a_rest, b_rest)
            terms.append(a_rest * b_rest if same(rest, 1) else unsplit)
        return reduce(Term.__add__, terms)

    def _flipped(self, x: Term) -> Term:
        rank = len(x.shape)
        return self.transpose(x, [*range(rank - 2), rank - 1, rank - 2])

    def _in_memory(self, x: Term) -> Term:
        """`x` with elements that have an address, as a product's operands must."""
        if isinstance(x, Splat):
            return self.broadcast(self.copy(self._view(x, (), (), 0)), x.shape)
        return self.copy(x) if isinstance(window(x)[0], Ramp) else x

    # Movement

    def _view(
        self, base: Term, shape: Sequence[Size], strides: Sequence[Size], offset: Size
    ) -> Term:
        if isinstance(base, Splat):
            return self._make(Splat, base.dtype, shape, value=base.value)
        if any(same(size, 0) for size in shape):
            return self.splat(0, base.dtype, shape)
        strides = _without_ones(shape, strides)
        whole = keys(shape) == keys(base.shape) and _is_contiguous(shape, strides)
        if whole and same(offset, 0) and not isinstance(base, Ramp):
            return base
        return self._make(View, base.dtype, shape, base, strides=strides, offset=offset)

    def reshape(self, x: Term, shape: Sequence[Size]) -> Term:
        base, strides, offset = window(x)
        old = [pair for pair in zip(x.shape, strides, strict=True) if not same(pair[0], 1)]
        if keys(size for size, _ in old) == keys(size for size in shape if not same(size, 1)):
            remaining = (stride for _, stride in old)
            strides = tuple(0 if same(size, 1) else next(remaining) for size in shape)
        elif all(same(stride, 0) for _, stride in old):
            strides = (0,) * len(shape)
        else:
            if not _is_contiguous(x.shape, strides):
                base, offset = self.copy(x), 0
            strides = row_major(shape)
        return self._view(base, shape, strides, offset)

    def transpose(self, x: Term, permutation: Sequence[int]) -> Term:
        base, strides, offset = window(x)
        shape = [x.shape[axis] for axis in permutation]
        return self._view(base, shape, [strides[axis] for axis in permutation], offset)

    def broadcast(self, x: Term, shape: Sequence[Size]) -> Term:
        if keys(shape) == keys(x.shape):
            return x
        base, strides, offset = window(x)
        added = len(shape) - len(x.shape)
        pairs = zip(x.shape, shape[added:], strides, strict=True)
        kept = [stride if size == wanted else 0 for size, wanted, stride in pairs]
        return self._view(base, shape, [0] * added + kept, offset)

    def slice(
        self, x: Term, starts: Sequence[Size], sizes: Sequence[Size], steps: Sequence[int]
    ) -> Term:
        base, strides, offset = window(x)
        strides, start = _narrowed(strides, starts, steps)
        return self._view(base, sizes, strides, offset + start)

    def embed(
        self, x: Term, shape: Sequence[Size], starts: Sequence[Size], steps: Sequence[int]
    ) -> Term:
        places = ((row_major(shape), 0), _narrowed(row_major(shape), starts, steps))
        return self._make(Assemble, x.dtype, shape, self.splat(0, x.dtype, shape), x, places=places)

    def concat(self, parts: Sequence[Term], axis: int) -> Term:
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        strides, start, places = row_major(shape), 0, []
        for part in parts:
            places.append((strides, start * strides[axis]))
            start += part.shape[axis]
        return self._make(Assemble, parts[0].dtype, shape, *parts, places=tuple(places))


def _narrowed(
    strides: Sequence[Size], starts: Sequence[Size], steps: Sequence[int]
) -> tuple[tuple[Size, ...], Size]:
    offset = sum(start * stride for start, stride in zip(starts, strides, strict=True))
    return tuple(stride * step for stride, step in zip(strides, steps, strict=True)), offset


def _without_ones(shape: Sequence[Size], strides: Sequence[Size]) -> tuple[Size, ...]:
    """The stride of an axis of size 1 means nothing, so make it 0."""
    return tuple(0 if same(size, 1) else s for size, s in zip(shape, strides, strict=True))


def _is_contiguous(shape: Sequence[Size], strides: Sequence[Size]) -> bool:
    return keys(_without_ones(shape, strides)) == keys(_without_ones(shape, row_major(shape)))
