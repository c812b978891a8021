"""The `Builder` that ops lower themselves with. Equal terms are made once."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.dtypes import DType
from keenflow.core.lowering import Combiner, NotLowered
from keenflow.core.shapes import Size
from keenflow.core.tensor import Array
from keenflow.jit import contraction, indexing, windows
from keenflow.jit.extents import Extent, key, keys, same
from keenflow.jit.known import KnownIntegers
from keenflow.jit.loops import Axis, split_axes
from keenflow.jit.terms import Assemble, Input, Map, Ramp, Splat, Term, View, row_major, window

NATIVE_DTYPES = dtypes.INTEGERS | {dtypes.float32, dtypes.float64, dtypes.bool}

_COMPARISONS = frozenset({"less", "less_equal", "equal", "not_equal"})
_MULTIPLIED_POWERS = 8

T = TypeVar("T", bound=Term)


def _primitive(name: str) -> Callable[..., Term]:
    return lambda builder, *operands: builder.apply(name, *operands)


def _hashable(field: Any) -> Any:
    if isinstance(field, tuple):
        return tuple(map(_hashable, field))
    return field.tobytes() if isinstance(field, np.generic) else key(field)


class TermBuilder:
    """`store` finds a slot for a constant array. Subclasses add variables and checks."""

    native_dtypes = NATIVE_DTYPES
    # Whether an op that is not lowered runs on the same memory, and so at little cost.
    is_for_host = True

    def __init__(self, store: Callable[[Array, DType], int], threads: int) -> None:
        self._store = store
        self.threads = threads
        self._made: dict[Any, Any] = {}
        self._stored: dict[int, Term] = {}
        self.known = KnownIntegers()

    def make(
        self, kind: type[T], dtype: DType, shape: Sequence[Size], *args: Term, **fields: Any
    ) -> T:
        if kind is not Input and not self.native_dtypes.issuperset(
            (dtype, *(a.dtype for a in args))
        ):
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
        return self.make(Input, dtype, shape, slot=slot)

    def constant(self, array: Array, dtype: DType) -> Term:
        term: Term
        is_native = dtype in self.native_dtypes
        if is_native and array.tobytes() == array.ravel()[:1].tobytes() * array.size:
            term = self.splat(array.flat[0] if array.size else 0, dtype, array.shape)
        else:
            term = self.stored(array, dtype)
        term.constant = array
        self.known.notice(term)
        return term

    def stored(self, array: Array, dtype: DType) -> Term:
        """A constant whose elements have an address."""
        if id(array) not in self._stored:
            self._stored[id(array)] = self.input(self._store(array, dtype), dtype, array.shape)
        return self._stored[id(array)]

    def splat(self, value: Any, dtype: DType, shape: Sequence[Size] = ()) -> Term:
        if isinstance(value, Extent):
            return self.make(Splat, dtype, shape, value=value)
        with np.errstate(all="ignore"):
            held = np.asarray(value).astype(dtype._numpy)
        # Floats stay NumPy scalars, whose bytes tell -0.0 from 0.0.
        return self.make(Splat, dtype, shape, value=held[()] if dtype.is_floating else held.item())

    def literal(self, values: Any, dtype: DType) -> Term:
        if isinstance(values, Extent):
            return self.splat(values, dtype)
        if isinstance(values, list | tuple) and any(isinstance(v, Extent) for v in values):
            return self.concat([self.splat(value, dtype, (1,)) for value in values], 0)
        try:
            return self.constant(np.array(values, dtype._numpy), dtype)
        except OverflowError:
            # The kernel says which size does not fit.
            raise NotLowered from None

    def iota(self, shape: Sequence[Size], axis: int, dtype: DType) -> Term:
        counting = dtype if dtype in dtypes.INDICES else dtypes.int64
        strides = [int(index == axis % len(shape)) for index in range(len(shape))]
        return self.cast(self.view(self.make(Ramp, counting, ()), shape, strides, 0), dtype)

    def ints(self, x: Term) -> list[Size]:
        elements = self.known.elements(x)
        if elements is None:
            raise NotLowered
        return list(elements.flat)

    # Elementwise

    def apply(self, primitive: str, *operands: Any, dtype: DType | None = None) -> Term:
        if primitive == "add" and (total := indexing.running_sum(*operands)) is not None:
            return total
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
            return self.make(Map, dtype, shape, *args, primitive=primitive)
        cores = [self.slice(arg, [0] * len(core), core, [1] * len(core)) for arg in args]
        return self.broadcast(self.make(Map, dtype, core, *cores, primitive=primitive), shape)

    def copy(self, x: Term) -> Term:
        """The elements of `x`, contiguous, in a term that owns them."""
        return self.make(Map, x.dtype, x.shape, x, primitive="copy")

    def cast(self, x: Term, dtype: DType) -> Term:
        if x.dtype is dtype:
            return x
        if isinstance(x, Splat) and isinstance(x.value, Extent) and dtype.is_floating:
            return self.splat(x.value, dtype, x.shape)
        return self.apply("cast", x, dtype=dtype)

    def bitcast(self, x: Term, dtype: DType) -> Term:
        return x if x.dtype is dtype else self.apply("bitcast", x, dtype=dtype)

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
    log, log1p, gaussian = _primitive("log"), _primitive("log1p"), _primitive("gaussian")
    sin, cos = _primitive("sin"), _primitive("cos")
    floor, ceil, round = _primitive("floor"), _primitive("ceil"), _primitive("round")

    # Reduction and contraction

    def reduce(
        self, combiner: Combiner, x: Term, axes: Sequence[int], keep_dims: bool = False
    ) -> Term:
        return contraction.reduce(self, combiner, x, axes, keep_dims)

    def pieces(self, x: Term, axes: Sequence[int]) -> int:
        return contraction.pieces_for_threads(x, axes)

    def matmul(self, a: Term, b: Term) -> Term:
        return contraction.matmul(self, a, b)

    # Sliding windows

    convolve, correlate = windows.convolve, windows.correlate
    pool, unpool = windows.pool, windows.unpool

    # Indices that are data

    entries, take, put = indexing.entries, indexing.take, indexing.put
    gather, scatter = indexing.gather, indexing.scatter

    # Movement

    def view(
        self, base: Term, shape: Sequence[Size], strides: Sequence[Size], offset: Size
    ) -> Term:
        if isinstance(base, Splat):
            return self.make(Splat, base.dtype, shape, value=base.value)
        if any(same(size, 0) for size in shape):
            return self.splat(0, base.dtype, shape)
        strides = _without_ones(shape, strides)
        whole = keys(shape) == keys(base.shape) and _is_contiguous(shape, strides)
        if whole and same(offset, 0) and not isinstance(base, Ramp):
            return base
        return self.make(View, base.dtype, shape, base, strides=strides, offset=offset)

    def reshape(self, x: Term, shape: Sequence[Size]) -> Term:
        base, strides, offset = window(x)
        if all(same(stride, 0) for stride in _without_ones(x.shape, strides)):
            return self.view(base, shape, [0] * len(shape), offset)
        if _is_contiguous(x.shape, strides):
            return self.view(base, shape, row_major(shape), offset)
        axes = split_axes([Axis(*axis) for axis in zip(x.shape, zip(strides), strict=True)], shape)
        if axes is None:
            return self.view(self.copy(x), shape, row_major(shape), 0)
        return self.view(base, shape, [axis.strides[0] for axis in axes], offset)

    def transpose(self, x: Term, permutation: Sequence[int]) -> Term:
        base, strides, offset = window(x)
        shape = [x.shape[axis] for axis in permutation]
        return self.view(base, shape, [strides[axis] for axis in permutation], offset)

    def broadcast(self, x: Term, shape: Sequence[Size]) -> Term:
        if keys(shape) == keys(x.shape):
            return x
        base, strides, offset = window(x)
        added = len(shape) - len(x.shape)
        pairs = zip(x.shape, shape[added:], strides, strict=True)
        kept = [stride if size == wanted else 0 for size, wanted, stride in pairs]
        return self.view(base, shape, [0] * added + kept, offset)

    def slice(
        self, x: Term, starts: Sequence[Size], sizes: Sequence[Size], steps: Sequence[int]
    ) -> Term:
        base, strides, offset = window(x)
        strides, start = _narrowed(strides, starts, steps)
        return self.view(base, sizes, strides, offset + start)

    def embed(
        self,
        x: Term,
        shape: Sequence[Size],
        starts: Sequence[Size],
        steps: Sequence[int],
        fill: Any = 0,
    ) -> Term:
        if x.dtype not in self.native_dtypes:
            raise NotLowered
        places = ((row_major(shape), 0), _narrowed(row_major(shape), starts, steps))
        frame = self.splat(fill, x.dtype, shape)
        return self.make(Assemble, x.dtype, shape, frame, x, places=places)

    def concat(self, parts: Sequence[Term], axis: int) -> Term:
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        strides, start, places = row_major(shape), 0, []
        for part in parts:
            places.append((strides, start * strides[axis]))
            start += part.shape[axis]
        return self.make(Assemble, parts[0].dtype, shape, *parts, places=tuple(places))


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
