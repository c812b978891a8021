"""Uniform and normal random numbers, made from a stream's bits as TensorFlow makes them."""

import math
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType, as_dtype
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import REQUIRED, Effect, Op, Operand, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import batching, indices, random_counters, random_lowerings
from keenflow.ops.philox import BLOCKS_PER_ELEMENT
from keenflow.ops.random_lowerings import LEAST_UNIFORM, TRUNCATION, per_block
from keenflow.ops.random_streams import Source, entropy, reserve, run_seeded

__all__ = ["normal", "truncated_normal", "uniform"]

SEED_ATTRS = {"seed": 0, "seed2": 0, "stream": None}
_MANTISSA_BITS = {dtypes.float16: 10, dtypes.bfloat16: 7, dtypes.float32: 23}


# From bits to numbers


def _words(source: Source, count: int, dtype: DType) -> Array:
    return source.blocks(-(-count // per_block(dtype))).ravel()


def unit_floats(words: Array, dtype: DType) -> Array:
    """Numbers in [0, 1) whose binary digits are the low bits of the words."""
    result: Array
    if dtype is dtypes.float64:
        result = (words[0::2] & 0xFFFFF) * 2.0**-20 + words[1::2] * 2.0**-52
    else:
        bits = _MANTISSA_BITS[dtype]
        result = (words & (2**bits - 1)).view(np.int32).astype(np.float32)
        result *= 2.0**-bits
    return result


def box_muller(words: Array, dtype: DType) -> Array:
    """Normal numbers, in float64 for that dtype and in float32 for the others."""
    units = unit_floats(words, dtype if dtype is dtypes.float64 else dtypes.float32)
    radius = np.sqrt(-2 * np.log(np.maximum(units[0::2], LEAST_UNIFORM)))
    angle = np.multiply(units[1::2], 2 * math.pi, dtype=np.float64).astype(units.dtype, copy=False)
    np.multiply(np.sin(angle), radius, units[0::2])
    np.multiply(np.cos(angle), radius, units[1::2])
    return units


def _uniform(source: Source, count: int, dtype: DType) -> Array:
    return unit_floats(_words(source, count, dtype), dtype)


def _normal(source: Source, count: int, dtype: DType) -> Array:
    return box_muller(_words(source, count, dtype), dtype)


def _truncated_normal(source: Source, count: int, dtype: DType) -> Array:
    """Each block's worth of results draws from a stretch of its own until enough are in range."""
    width = per_block(dtype)
    groups = -(-count // width)
    stretch = BLOCKS_PER_ELEMENT * width // 4
    result = np.empty((groups, width), np.float64 if dtype is dtypes.float64 else np.float32)
    waiting, found = np.arange(groups), np.zeros(groups, np.intp)
    while waiting.size:
        words = source.blocks_at(waiting * stretch)
        candidates = box_muller(words.ravel(), dtype).reshape(-1, width)
        accepted = np.abs(candidates) < TRUNCATION
        places = found[:, None] + accepted.cumsum(1) - 1
        rows, columns = (accepted & (places < width)).nonzero()
        result[waiting[rows], places[rows, columns]] = candidates[rows, columns]
        found = places[:, -1] + 1
        waiting, found = waiting[found < width], found[found < width]
        source = source.skip(1)
    return result.ravel()


def random_integers(source: Source, count: int, dtype: DType) -> Array:
    """Integers over the whole range of `dtype`."""
    words = _words(source, count, dtype)
    if dtype.size == 8:
        words = words[1::2].astype(np.uint64) << 32 | words[0::2]
    return words[:count].view(dtype._numpy)


def integers_between(source: Source, sizes: list[int], low: Array, high: Array) -> Array:
    bits = random_integers(source, math.prod(sizes), as_dtype(low.dtype)).view(f"u{low.itemsize}")
    result: Array = (bits % (int(high) - int(low))).view(low.dtype) + low
    return result.reshape(sizes)


def check_bounds(sizes: list[int], low: Array, high: Array) -> None:
    if low.ndim or high.ndim:
        raise ValueError
    if math.prod(sizes) and low >= high:
        raise invalid(f"minval must be less than maxval, but {low} >= {high}")


# Each may give more than `count` numbers, and in a wider dtype.
SAMPLERS = {"uniform": _uniform, "normal": _normal, "truncated": _truncated_normal}


# The ops

DRAW_FOR_EACH_ROW = batching.mapped("", prepend={"shape": batching.SIZE})


def requested_sizes(shape: Array) -> list[int]:
    if shape.ndim != 1:
        raise ValueError
    sizes: list[int] = shape.tolist()
    indices.check_room(sizes, 8)
    return sizes


def requested_shape(shape: Operand, **attrs: Any) -> Shape:
    return indices.as_shape(indices.vector(shape, "shape"))


def _distribution(name: str, kind: str, method: str = "") -> Op:
    """`method` names the same distribution in NumPy's generator, which serves unseeded draws."""
    sample = SAMPLERS[kind]

    def lower(m: Builder, shape: Term, dtype: DType, **seeds: Any) -> Term:
        sizes = m.ints(shape)
        place = random_counters.reserve(m, sizes, seeds)
        return random_lowerings.drawn(m, random_lowerings.SAMPLERS[kind], place, sizes, dtype)

    def kernel(shape: Array, dtype: DType, seed: int, seed2: int, stream: Any) -> Array:
        sizes = requested_sizes(shape)
        if method and not (seed or seed2) and dtype._numpy.itemsize >= 4:
            drawn: Array = getattr(entropy(), method)(sizes, dtype._numpy)
            return drawn
        count = math.prod(sizes)
        source = reserve((name, shape.dtype, dtype), seed, seed2, stream, count)
        return sample(source, count, dtype)[:count].astype(dtype._numpy, copy=False).reshape(sizes)

    return Op(
        name,
        "shape: T",
        "output: dtype",
        types={"T": dtypes.INDICES, "dtype": dtypes.FLOATS},
        attrs={"dtype": REQUIRED, **SEED_ATTRS},
        effects=Effect.RANDOM,
        kernel=kernel,
        shape=requested_shape,
        lower=lower,
        gradient=not_differentiable,
        batch=DRAW_FOR_EACH_ROW,
    )


RandomUniform = _distribution("RandomUniform", "uniform", "random")
RandomStandardNormal = _distribution("RandomStandardNormal", "normal", "standard_normal")
TruncatedNormal = _distribution("TruncatedNormal", "truncated")


def _uniform_int(
    shape: Array, low: Array, high: Array, seed: int, seed2: int, stream: Any
) -> Array:
    sizes = requested_sizes(shape)
    check_bounds(sizes, low, high)
    count = math.prod(sizes)
    if not count:
        return np.empty(sizes, low.dtype)
    source = reserve(("RandomUniformInt", shape.dtype, low.dtype), seed, seed2, stream, count)
    return integers_between(source, sizes, low, high)


def _lower_uniform_int(m: Builder, shape: Term, low: Term, high: Term, **seeds: Any) -> Term:
    sizes = m.ints(shape)
    return random_lowerings.between(m, random_counters.reserve(m, sizes, seeds), sizes, low, high)


def uniform_int_shape(shape: Operand, low: Operand, high: Operand, **attrs: Any) -> Shape:
    indices.require_scalar(low.shape, "minval")
    indices.require_scalar(high.shape, "maxval")
    return requested_shape(shape)


RandomUniformInt = Op(
    "RandomUniformInt",
    "shape: T, minval: Tout, maxval: Tout",
    "output: Tout",
    types={"T": dtypes.INDICES, "Tout": dtypes.INDICES},
    attrs=SEED_ATTRS,
    effects=Effect.RANDOM,
    kernel=_uniform_int,
    shape=uniform_int_shape,
    lower=_lower_uniform_int,
    gradient=not_differentiable,
    batch=DRAW_FOR_EACH_ROW,
)


def uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    seed: Any = None,
    name: str | None = None,
) -> Tensor:
    """Numbers spread evenly over `[minval, maxval)`. For floats, `maxval` is 1 by default."""
    dtype = as_dtype(dtype)
    if dtype not in dtypes.FLOATS and dtype not in dtypes.INDICES:
        raise ValueError(f"The dtype of uniform must be a float, int32 or int64, not {dtype.name}")
    if maxval is None and dtype.is_integer:
        raise ValueError(f"uniform needs `maxval` for the integer dtype {dtype.name}")
    sizes = indices.as_tensor(shape)
    from_zero = type(minval) is int and minval == 0
    if from_zero and maxval is None:
        return run_seeded(RandomUniform, seed, sizes, dtype=dtype)
    low, high = to_tensor(minval, dtype), to_tensor(1 if maxval is None else maxval, dtype)
    if dtype.is_integer:
        return run_seeded(RandomUniformInt, seed, sizes, low, high)
    span = high if from_zero else high - low
    result = run_seeded(RandomUniform, seed, sizes, dtype=dtype) * span
    return result if from_zero else result + low


def _scaled(op: Op, shape: Any, mean: Any, stddev: Any, dtype: Any, seed: Any) -> Tensor:
    dtype = as_dtype(dtype)
    sizes = indices.as_tensor(shape)
    is_standard = type(mean) is type(stddev) is float and mean == 0 and stddev == 1
    if is_standard and dtype in dtypes.FLOATS:
        return run_seeded(op, seed, sizes, dtype=dtype)
    shift, scale = to_tensor(mean, dtype), to_tensor(stddev, dtype)
    return run_seeded(op, seed, sizes, dtype=dtype) * scale + shift


def normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    seed: Any = None,
    name: str | None = None,
) -> Tensor:
    """Numbers from the normal distribution."""
    return _scaled(RandomStandardNormal, shape, mean, stddev, dtype, seed)


def truncated_normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    seed: Any = None,
    name: str | None = None,
) -> Tensor:
    """Normal numbers, each drawn again until it is within two standard deviations of the mean."""
    return _scaled(TruncatedNormal, shape, mean, stddev, dtype, seed)
