"""The `Builder` whose terms are StableHLO instructions. Equal instructions are made once."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.dtypes import DType
from keenflow.core.lowering import Combiner, NotLowered
from keenflow.core.shapes import Size
from keenflow.core.tensor import Array
from keenflow.formats.stablehlo import formulas, sliding, syntax, windows
from keenflow.formats.stablehlo.instructions import Instruction, is_fixed
from keenflow.jit.contraction import identity_of
from keenflow.jit.extents import Extent, evaluate, keys, objects, same
from keenflow.jit.known import integer_rule

_COMPARISONS = {"less": "LT", "less_equal": "LE", "equal": "EQ", "not_equal": "NE"}
_ROUNDING = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "pow": "power",
    "sqrt": "sqrt",
    "exp": "exponential",
    "expm1": "exponential_minus_one",
    "log": "log",
    "log1p": "log_plus_one",
    "tanh": "tanh",
    "sin": "sine",
    "cos": "cosine",
}
# The primitives that StableHLO knows by another name.
_NAMES = _ROUNDING | {
    "rem": "remainder",
    "neg": "negate",
    "max": "maximum",
    "min": "minimum",
    "round": "round_nearest_even",
}


def _primitive(name: str) -> Callable[..., Instruction]:
    return lambda builder, *operands: builder.apply(name, *operands)


def _broadcast_shape(*shapes: Sequence[Size]) -> list[Size]:
    """A shape rule has accepted these, so an unknown size need not be compared with 1."""
    columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    return [next((size for size in column if not same(size, 1)), 1) for column in columns][::-1]


def _fold(rule: Callable[..., Any], array: Array, axes: Sequence[int], identity: Any) -> Array:
    rows = np.moveaxis(array, axes, range(-len(axes), 0))
    kept = rows.shape[: array.ndim - len(axes)]
    parts = (list(rows[(*at, ...)].flat) or [identity] for at in np.ndindex(kept))
    return objects([functools.reduce(rule, part) for part in parts], kept)


class HloBuilder:
    """`symbols` has an int64 scalar for each unknown size. A subclass adds variables.

    `roundings` counts how often the terms so far round a float.
    """

    def __init__(self) -> None:
        self.symbols: list[Instruction] = []
        self.roundings = 0
        self._made: dict[Any, Instruction] = {}

    def emit(self, template: str, dtype: DType, shape: Sequence[Size], *args: Any) -> Instruction:
        if dtype not in syntax.ELEMENT_TYPES:
            raise NotLowered
        identity = (template, dtype.name, keys(shape), args)
        if identity not in self._made:
            made = self._made[identity] = self.parameter(dtype, shape, *args)
            made.template = f"stablehlo.{template}"
        return self._made[identity]

    def parameter(self, dtype: DType, shape: Sequence[Size], *args: Any) -> Instruction:
        builder: Any = self
        sizes = [size if isinstance(size, Extent) else int(size) for size in shape]
        return Instruction(builder, dtype, sizes, *args)

    # Values

    def constant(self, array: Array, dtype: DType) -> Instruction:
        if dtype not in syntax.ELEMENT_TYPES:
            raise NotLowered
        term = self.emit(f"constant {syntax.dense(array, dtype)} : {{type}}", dtype, array.shape)
        term.constant = array
        return term.follows(lambda: array.astype(object))

    def literal(self, values: Any, dtype: DType) -> Instruction:
        if isinstance(values, Extent):
            size = self.cast(evaluate(values.terms, self.symbols), dtype)
            return size.follows(lambda: objects([values], ()))
        if isinstance(values, list | tuple) and not is_fixed(values):
            return self.concat([self.reshape(self.literal(x, dtype), (1,)) for x in values], 0)
        with np.errstate(all="ignore"):
            return self.constant(np.asarray(values).astype(dtype._numpy), dtype)

    def sizes(self, sizes: Sequence[Size]) -> Instruction:
        return self.literal(list(sizes), dtypes.int64)

    def iota(self, shape: Sequence[Size], axis: int, dtype: DType) -> Instruction:
        axis %= len(shape)
        counting = dtype if dtype in dtypes.INDICES else dtypes.int64
        if is_fixed(shape):
            ramp = self.emit(f"iota dim = {axis} : {{type}}", counting, shape)
            ramp.follows(lambda: np.indices(shape)[axis])
        else:
            template = f"dynamic_iota {{0}}, dim = {axis} : {{signature}}"
            ramp = self.emit(template, counting, shape, self.sizes(shape))
        return self.cast(ramp, dtype)

    def ints(self, x: Instruction) -> list[Size]:
        elements = x.elements()
        if elements is None:
            raise NotLowered("it takes sizes or axes that depend on data")
        return list(elements.flat)

    def check(self, condition: Instruction) -> None:
        """StableHLO has no errors at run time: where a condition fails, a result is unspecified."""

    # Elementwise

    def apply(self, primitive: str, *operands: Any) -> Instruction:
        values = operands[1:] if primitive == "select" else operands
        dtype = next(x.dtype for x in values if isinstance(x, Instruction))
        neutral = {"add": 0, "mul": 1}.get(primitive) if dtype.is_integer else None
        for number, other in zip(operands, operands[::-1], strict=True):
            if type(number) is int and number == neutral:
                return other
        args = [x if isinstance(x, Instruction) else self.literal(x, dtype) for x in operands]
        shape = _broadcast_shape(*(arg.shape for arg in args))
        args = [self.broadcast(arg, shape) for arg in args]
        listed = ", ".join(f"{{{place}}}" for place in range(len(args)))
        self.roundings += primitive in _ROUNDING
        if primitive in _COMPARISONS:
            template = f"compare {_COMPARISONS[primitive]}, {listed} : {{signature}}"
            dtype = dtypes.bool
        else:
            types = "{signature}" if primitive == "select" else "{type}"
            template = f"{_NAMES.get(primitive, primitive)} {listed} : {types}"
        return self._elementwise(primitive, template, dtype, *args)

    def _elementwise(self, primitive: str, template: str, dtype: DType, *args: Any) -> Instruction:
        term = self.emit(template, dtype, args[0].shape, *args)
        rule = integer_rule(primitive, dtype)
        if rule is None:
            return term
        return term.follows(
            lambda *known: objects(list(map(rule, *(x.flat for x in known))), term.shape), *args
        )

    def cast(self, x: Instruction, dtype: DType) -> Instruction:
        if x.dtype is dtype:
            return x
        if dtype.is_bool:
            return self.not_equal(x, 0)
        if x.dtype.is_floating and dtype.is_integer:
            return formulas.truncate(
                self, x if x.dtype.size > 2 else self.cast(x, dtypes.float32), dtype
            )
        return self.convert(x, dtype)

    def bitcast(self, x: Instruction, dtype: DType) -> Instruction:
        return self._elementwise("bitcast", "bitcast_convert {0} : {signature}", dtype, x)

    def convert(self, x: Any, dtype: DType) -> Instruction:
        return self._elementwise("cast", "convert {0} : {signature}", dtype, x)

    def abs(self, x: Instruction) -> Instruction:
        return x if x.dtype.is_unsigned else self.apply("abs", x)

    select, equal, not_equal = _primitive("select"), _primitive("equal"), _primitive("not_equal")
    maximum, minimum, rem = _primitive("max"), _primitive("min"), _primitive("rem")
    pow, copysign, sqrt = formulas.power, formulas.copysign, _primitive("sqrt")
    exp, expm1, tanh = _primitive("exp"), _primitive("expm1"), _primitive("tanh")
    log, log1p, gaussian = _primitive("log"), _primitive("log1p"), formulas.gaussian
    sin, cos = _primitive("sin"), _primitive("cos")
    floor, ceil, round = _primitive("floor"), _primitive("ceil"), _primitive("round")

    # Reduction and contraction

    def reduce(
        self, combiner: Combiner, x: Instruction, axes: Sequence[int], keep_dims: bool = False
    ) -> Instruction:
        if not axes:
            return x
        axes, identity = sorted(axes), identity_of(combiner, x.dtype)
        self.roundings += 2 * (combiner in _ROUNDING)
        template = (
            f"reduce({{0}} init: {{1}}) applies stablehlo.{_NAMES[combiner]} "
            f"across dimensions = {syntax.integers(axes)} : {{signature}}"
        )
        kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
        result = self.emit(template, x.dtype, kept, x, self.literal(identity, x.dtype))
        rule: Any = integer_rule(combiner, x.dtype)
        result.follows(lambda known: _fold(rule, known, axes, identity), x)
        with_ones = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        return self.reshape(result, with_ones) if keep_dims else result

    def matmul(self, a: Instruction, b: Instruction) -> Instruction:
        batch = _broadcast_shape(a.shape[:-2], b.shape[:-2])
        a, b = (self.broadcast(x, (*batch, *x.shape[-2:])) for x in (a, b))
        count, axes = len(batch), syntax.integers(range(len(batch)))
        template = (
            f"dot_general {{0}}, {{1}}, {f'batching_dims = {axes} x {axes}, ' if batch else ''}"
            f"contracting_dims = [{count + 1}] x [{count}], precision = [HIGHEST, HIGHEST] "
            ": {signature}"
        )
        return self.emit(template, a.dtype, (*batch, a.shape[-2], b.shape[-1]), a, b)

    convolve, correlate = sliding.convolve, sliding.correlate
    pool, unpool = sliding.pool, sliding.unpool

    # Indices that are data, lists and control flow

    def _refuse(self, *operands: Any) -> Any:
        raise NotLowered("it has no lowering")

    entries = gather = put = scatter = read_in_part = own_variable = _refuse
    new_list = list_of = items = choose = loop = _refuse

    # Movement

    def reshape(self, x: Instruction, shape: Sequence[Size]) -> Instruction:
        if keys(shape) == keys(x.shape):
            return x
        if is_fixed(shape):
            result = self.emit("reshape {0} : {signature}", x.dtype, shape, x)
            return result.follows(lambda known: known, x)
        template = "dynamic_reshape {0}, {1} : {signature}"
        return self.emit(template, x.dtype, shape, x, self.sizes(shape))

    def transpose(self, x: Instruction, permutation: Sequence[int]) -> Instruction:
        template = f"transpose {{0}}, dims = {syntax.integers(permutation)} : {{signature}}"
        result = self.emit(template, x.dtype, [x.shape[axis] for axis in permutation], x)
        return result.follows(lambda known: known.transpose(permutation), x)

    def broadcast(self, x: Instruction, shape: Sequence[Size]) -> Instruction:
        if keys(shape) == keys(x.shape):
            return x
        added = len(shape) - len(x.shape)
        axes = f"dims = {syntax.integers(range(added, len(shape)))} : {{signature}}"
        if is_fixed(shape):
            result = self.emit(f"broadcast_in_dim {{0}}, {axes}", x.dtype, shape, x)
            return result.follows(lambda known: np.broadcast_to(known, shape), x)
        template = f"dynamic_broadcast_in_dim {{0}}, {{1}}, {axes}"
        return self.emit(template, x.dtype, shape, x, self.sizes(shape))

    def concat(self, parts: Sequence[Instruction], axis: int) -> Instruction:
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        listed = "".join(f"{{{place}}}, " for place in range(len(parts)))
        template = f"concatenate {listed}dim = {axis % len(shape)} : {{signature}}"
        result = self.emit(template, parts[0].dtype, shape, *parts)
        return result.follows(lambda *known: np.concatenate(known, axis), *parts)

    slice, embed = windows.take, windows.embed
