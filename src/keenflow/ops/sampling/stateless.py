"""Uniform and normal numbers that are a pure function of a seed."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType, as_dtype
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Op
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import dropout, indices, joining, random_lowerings, random_ops
from keenflow.ops.philox import Philox, Place
from keenflow.ops.sampling.keys import KEY, SEED, key_of, stateless_op

_WORDS = dtypes.INDICES | {dtypes.uint32, dtypes.uint64}

# Takes a shape tensor, and gives the inputs `KEY` for a draw of that shape.
Keys = Callable[[Tensor], tuple[Any, Any, Any]]


def _declare(name: str, bounds: str = "", seeds: Any = dtypes.INDICES, **rules: Any) -> Op:
    """Declares the op that takes a seed, and returns its second version, which takes a key."""
    allowed, outputs = rules.pop("dtypes"), "output: dtype"
    types = {"dtype": allowed, "T": dtypes.INDICES, "Tseed": seeds}
    stateless_op(name, f"shape: T, {SEED}{bounds}", outputs, types=types, **rules)
    types = {"dtype": allowed, "Tshape": dtypes.INDICES}
    return stateless_op(f"{name}V2", f"shape: Tshape, {KEY}{bounds}", outputs, types=types, **rules)


def _of_dtype(
    name: str,
    sample: Callable[..., Array],
    lowered: random_lowerings.Sampler,
    default: DType,
    **more: Any,
) -> Op:
    def kernel(source: Philox, shape: Array, dtype: DType) -> Array:
        sizes = random_ops.requested_sizes(shape)
        count = math.prod(sizes)
        return sample(source, count, dtype)[:count].astype(dtype._numpy, copy=False).reshape(sizes)

    def lower(m: Builder, place: Place, shape: Term, dtype: DType) -> Term:
        return random_lowerings.drawn(m, lowered, place, m.ints(shape), dtype)

    rule = random_ops.requested_shape
    return _declare(name, kernel=kernel, shape=rule, lower=lower, attrs={"dtype": default}, **more)


def _between(source: Philox, shape: Array, low: Array, high: Array) -> Array:
    sizes = random_ops.requested_sizes(shape)
    random_ops.check_bounds(sizes, low, high)
    if not math.prod(sizes):
        return np.empty(sizes, low.dtype)
    return random_ops.integers_between(source, sizes, low, high)


def _of_floats(name: str, kind: str) -> Op:
    samplers = random_ops.SAMPLERS[kind], random_lowerings.SAMPLERS[kind]
    return _of_dtype(name, *samplers, dtypes.float32, dtypes=dtypes.FLOATS)


Uniform = _of_floats("StatelessRandomUniform", "uniform")
Normal = _of_floats("StatelessRandomNormal", "normal")
Truncated = _of_floats("StatelessTruncatedNormal", "truncated")
FullInt = _of_dtype(
    "StatelessRandomUniformFullInt",
    random_ops.random_integers,
    random_lowerings.integers,
    dtypes.uint64,
    dtypes=_WORDS,
    seeds=_WORDS,
)
UniformInt = _declare(
    "StatelessRandomUniformInt",
    ", minval: dtype, maxval: dtype",
    dtypes=_WORDS,
    kernel=_between,
    shape=random_ops.uniform_int_shape,
    lower=lambda m, place, shape, *ends: random_lowerings.between(m, place, m.ints(shape), *ends),
)


def keyed_uniform(keys: Keys, shape: Any, minval: Any, maxval: Any, dtype: DType) -> Tensor:
    if dtype.is_integer and (minval is None) != (maxval is None):
        raise ValueError("For integers, `minval` and `maxval` must both be given, or both be None.")
    sizes = indices.as_tensor(shape)
    result: Tensor
    if dtype.is_integer and minval is None:
        result = FullInt(sizes, *keys(sizes), dtype=dtype)
        return result
    low, high = to_tensor(minval, dtype), to_tensor(1 if maxval is None else maxval, dtype)
    if dtype.is_integer:
        result = UniformInt(sizes, *keys(sizes), low, high)
    else:
        result = Uniform(sizes, *keys(sizes), dtype=dtype) * (high - low) + low
    return result


def keyed_normal(op: Op, keys: Keys, shape: Any, mean: Any, stddev: Any, dtype: Any) -> Tensor:
    dtype, sizes = as_dtype(dtype), indices.as_tensor(shape)
    shift, scale = to_tensor(mean, dtype), to_tensor(stddev, dtype)
    result: Tensor = op(sizes, *keys(sizes), dtype=dtype) * scale + shift
    return result


def stateless_uniform(
    shape: Any,
    seed: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Numbers spread evenly over `[minval, maxval)`; for integers, over all if both are None."""
    dtype = as_dtype(dtype)
    if dtype not in dtypes.FLOATS | _WORDS:
        raise ValueError(f"The dtype must be a float or of 32 or 64 bits, not {dtype.name}.")
    if dtype.is_unsigned and minval is not None:
        raise ValueError(f"For {dtype.name}, `minval` and `maxval` must be None.")
    return keyed_uniform(lambda _: key_of(seed, alg), shape, minval, maxval, dtype)


def _normal_function(op: Op, doc: str) -> Callable[..., Tensor]:
    def draw(
        shape: Any,
        seed: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
        alg: Any = "auto_select",
    ) -> Tensor:
        return keyed_normal(op, lambda _: key_of(seed, alg), shape, mean, stddev, dtype)

    draw.__doc__ = doc
    return draw


stateless_normal = _normal_function(Normal, "Normal numbers that depend only on `seed`.")
stateless_truncated_normal = _normal_function(
    Truncated, "Normal numbers within two standard deviations, that depend only on `seed`."
)


def split(seed: Any, num: Any = 2, alg: Any = "auto_select") -> Tensor:
    """`num` new seeds, one in each row."""
    seed = to_tensor(seed)
    return stateless_uniform([num, 2], seed, None, None, seed._dtype, alg=alg)


def fold_in(seed: Any, data: Any, alg: Any = "auto_select") -> Tensor:
    """A new seed that depends on `seed` and on the integer `data`."""
    data = to_tensor(data)
    return joining.stack([stateless_uniform((), seed, None, None, data._dtype, alg=alg), data])


def stateless_dropout(
    x: Any,
    rate: Any,
    seed: Any,
    rng_alg: Any = None,
    noise_shape: Any = None,
    name: str | None = None,
) -> Tensor:
    """`dropout`, with choices that depend only on `seed`."""
    uniform = functools.partial(stateless_uniform, seed=seed, alg=rng_alg)
    return dropout.drop(x, rate, noise_shape, uniform)
