"""NumPy reductions with TensorFlow's dtypes and empty results, accurate and fast along any axis.

Each planner takes an array's shape and dtype, the axes and `keep_dims`, and returns the quickest
function for such arrays. Plans are cached, so the checks and choices cost nothing on later calls.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.errors import invalid
from keenflow.core.tensor import Array

Sizes: TypeAlias = tuple[int, ...]
Plan: TypeAlias = Callable[[Array], Any]
Planner: TypeAlias = Callable[[Sizes, np.dtype[Any], Sizes, bool], Plan]

HALVES = dtypes.NUMPY_HALVES
FLOAT32 = dtypes.float32._numpy

# BLAS adds in sequence, so the error grows with the length. Longer runs are summed in blocks.
_BLOCK = 256
# A dot product of contiguous vectors keeps a sum in each of 16 lanes or more.
_DOT_BLOCK = 16 * _BLOCK
# Up to here NumPy finds the position of an extreme sooner than it sets up a reduction.
_SEARCHED = 2048
# NumPy starts its inner loop anew for each row, which is most of the time if many rows are short.
_MANY, _SHORT, _JOINED = 8192, 16, 128

# NumPy's stubs lack the positional form of this, which is the faster one.
_add: Any = np.add.reduce
# Without the wrapper that looks for other kinds of array, which takes as long as a small product.
_vdot: Any = getattr(np.vdot, "__wrapped__", np.vdot)


def in_float32(kernel: Callable[..., Any], *arrays: Array) -> Any:
    """Runs a kernel on half-precision arrays in float32, and rounds once at the end."""
    return kernel(*[x.astype(FLOAT32) for x in arrays]).astype(arrays[0].dtype)


def truncated_quotient(x: Any, y: Any) -> Any:
    """Integer division that rounds toward zero, where NumPy's rounds down."""
    return (x - np.fmod(x, y)) // y


def reduced_shape(shape: Sequence[Any], axes: Sequence[int], keep_dims: bool) -> tuple[Any, ...]:
    if keep_dims:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def _planner(choose: Planner) -> Planner:
    """Gives `choose` sorted axes that are not negative, and float32 in place of half types."""

    @functools.lru_cache(maxsize=512)
    def plan(shape: Sizes, dtype: np.dtype[Any], axes: Sizes, keep_dims: bool) -> Plan:
        distinct = tuple(sorted({shapes.normalize_axis(axis, len(shape)) for axis in axes}))
        if len(distinct) != len(axes):
            raise invalid(f"The axes {list(axes)} name a dimension of {shapes.show(shape)} twice")
        if not axes:
            return lambda x: x
        if dtype in HALVES:
            return functools.partial(in_float32, choose(shape, FLOAT32, distinct, keep_dims))
        return choose(shape, dtype, distinct, keep_dims)

    return plan


@_planner
def total(shape: Sizes, dtype: np.dtype[Any], axes: Sizes, keep_dims: bool) -> Plan:
    if dtype == np.complex64:
        return lambda x: _add(x, axes, np.complex128, None, keep_dims).astype(dtype)
    if dtype.kind != "f" or 0 in shape:
        return _by_ufunc(np.add, shape, dtype, axes, keep_dims)
    result = reduced_shape(shape, axes, keep_dims)
    if axes[-1] - axes[0] >= len(axes):
        last = total(shape, dtype, axes[-1:], True)
        rest = total(reduced_shape(shape, axes[-1:], True), dtype, axes[:-1], True)
        return lambda x: rest(last(x)).reshape(result)

    outer, inner = math.prod(shape[: axes[0]]), math.prod(shape[axes[-1] + 1 :])
    count = math.prod(shape) // (outer * inner)
    if count > (_BLOCK if result else _DOT_BLOCK):
        return lambda x: _long_total(x.reshape(outer, count, inner)).reshape(result)
    # A product with ones is several times as fast as `np.add.reduce`.
    ones = np.ones(count, dtype)
    if not result:
        return functools.partial(_vdot, ones) if count <= _BLOCK else lambda x: ones.dot(x.ravel())
    if len(shape) == 2 and axes == (0,):
        return (ones[None] if keep_dims else ones).dot
    if len(shape) == 2 and axes == (1,):
        column = ones[:, None] if keep_dims else ones
        return lambda x: x.dot(column)
    if inner == 1:
        return lambda x: x.reshape(outer, count).dot(ones).reshape(result)
    return lambda x: np.matmul(ones, x.reshape(outer, count, inner)).reshape(result)


def _long_total(x: Array) -> Any:
    """The sum over the middle one of three axes."""
    outer, count, inner = x.shape
    if inner == 1:
        # NumPy adds pairwise, but only along an axis that is contiguous.
        return _add(np.ascontiguousarray(x).reshape(outer, count), 1)
    blocks, rest = divmod(count, _BLOCK)
    ones = np.ones(_BLOCK, x.dtype)
    partial = np.matmul(ones, x[:, rest:].reshape(outer, blocks, _BLOCK, inner))
    sums = _add(partial, 1, np.float64) + np.matmul(ones[:rest], x[:, :rest])
    return sums.astype(x.dtype)


@_planner
def mean(shape: Sizes, dtype: np.dtype[Any], axes: Sizes, keep_dims: bool) -> Plan:
    count = math.prod(shape[axis] for axis in axes)
    # Only a real float has NaN as the mean of nothing; the others have zero.
    if dtype.kind != "f":
        count = max(count, 1)
    if dtype.kind in "fc":
        add_up, divisor = total(shape, dtype, axes, keep_dims), dtype.type(count)
        return lambda x: add_up(x) / divisor

    def rounded_toward_zero(x: Array) -> Any:
        sums = _add(x, axes, np.dtype(f"{dtype.kind}8"), None, keep_dims)
        return truncated_quotient(sums, count).astype(dtype)

    return rounded_toward_zero


@_planner
def product(shape: Sizes, dtype: np.dtype[Any], axes: Sizes, keep_dims: bool) -> Plan:
    return _by_ufunc(np.multiply, shape, dtype, axes, keep_dims)


def _extreme(combine: Any, search: Callable[..., Any], end: int) -> Planner:
    """`end` picks from a dtype's (least, greatest) the result for no elements."""

    def choose(shape: Sizes, dtype: np.dtype[Any], axes: Sizes, keep_dims: bool) -> Plan:
        size, count = math.prod(shape), math.prod(shape[axis] for axis in axes)
        result = reduced_shape(shape, axes, keep_dims)
        if not size:
            return lambda x: np.full(result, _limits(dtype)[end], dtype)
        # The search stops at the first NaN, so NaN wins here as it does in `combine`.
        if not result and size <= _SEARCHED:
            return lambda x: x.ravel()[search(x)]
        if axes == (len(shape) - 1,) and size // count <= _SEARCHED and result:
            starts = np.arange(0, size, count).reshape(result)
            return lambda x: x.take(search(x, -1, keepdims=keep_dims) + starts)
        return _by_ufunc(combine, shape, dtype, axes, keep_dims)

    return _planner(choose)


def _by_ufunc(combine: Any, shape: Sizes, dtype: Any, axes: Sizes, keep_dims: bool) -> Plan:
    if math.prod(shape) >= _MANY and axes[-1] - axes[0] < len(axes):
        outer, inner = math.prod(shape[: axes[0]]), math.prod(shape[axes[-1] + 1 :])
        count, result = math.prod(shape) // (outer * inner), reduced_shape(shape, axes, keep_dims)
        if count * inner <= _SHORT:
            return lambda x: _of_few(combine, x.reshape(outer, count, inner)).reshape(result)
        if 1 < inner <= _SHORT and count >= _BLOCK:
            return lambda x: _of_narrow(combine, x.reshape(outer, count, inner)).reshape(result)
    reduce = combine.reduce
    return lambda x: reduce(x, axes, dtype, None, keep_dims)


def _of_few(combine: Any, x: Array) -> Any:
    """Combines a short middle axis, one slice at a time."""
    return functools.reduce(combine, x.swapaxes(0, 1))


def _of_narrow(combine: Any, x: Array) -> Any:
    """Combines a long middle axis before a short one, by first joining many rows into one."""
    outer, count, inner = x.shape
    rest = count % _JOINED
    wide = combine.reduce(x[:, rest:].reshape(outer, -1, _JOINED * inner), 1, x.dtype)
    left = np.concatenate([wide.reshape(outer, _JOINED, inner), x[:, :rest]], 1)
    return combine.reduce(left, 1, x.dtype)


def _limits(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-math.inf, math.inf)


largest = _extreme(np.maximum, np.ndarray.argmax, 0)
smallest = _extreme(np.minimum, np.ndarray.argmin, 1)
