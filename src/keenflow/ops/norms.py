"""Measures of size and spread, and clipping by them, written in other ops."""

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.composite_tensors import overloaded
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.ops import arithmetic, cast, comparison, complex_numbers, movement, nn, piecewise
from keenflow.ops.indexed_slices import like, values_of
from keenflow.ops.reduce import reduce_max, reduce_mean, reduce_sum
from keenflow.ops.transcendental import sqrt
from keenflow.ops.transposing import transpose

__all__ = [
    "clip_by_global_norm",
    "clip_by_norm",
    "global_norm",
    "norm",
    "reduce_std",
    "reduce_variance",
]


def _squared_magnitude(x: Tensor) -> Tensor:
    return x * complex_numbers.conj(x)


def _root(squares: Tensor) -> Tensor:
    """The square root, with a slope of zero in place of the infinite one at zero."""
    known = squares._known
    if known is not None and np.count_nonzero(known) == known.size:
        return sqrt(squares)
    is_zero = comparison.equal(squares, 0)
    return comparison.where(is_zero, 0, sqrt(comparison.where(is_zero, 1, squares)))


def _euclidean(x: Tensor, axis: Any, keepdims: Any) -> Tensor:
    if x._dtype not in dtypes.INEXACT:
        raise ValueError(f"The Euclidean norm needs real or complex numbers, not {x._dtype.name}")
    return _root(reduce_sum(_squared_magnitude(x), axis, keepdims))


def norm(
    tensor: Any,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: Any = None,
    name: str | None = None,
) -> Tensor:
    """The norm of all elements, of the vectors along one axis, or of the matrices along two."""
    x = to_tensor(tensor)
    if isinstance(axis, list | tuple) and len(axis) == 2:
        return _matrix_norm(x, ord, axis, keepdims)
    if axis is not None and not isinstance(axis, int):
        raise ValueError(f"The axis of norm must be None, an int or two ints, not {axis!r}")
    if ord != "euclidean" and not (isinstance(ord, numbers.Real) and float(ord) > 0):
        raise ValueError(f"A vector norm's `ord` must be 'euclidean' or positive, not {ord!r}")
    if ord in ("euclidean", 2):
        return _euclidean(x, axis, keepdims)
    if ord in (1, math.inf):
        return (reduce_sum if ord == 1 else reduce_max)(piecewise.abs(x), axis, keepdims)
    return reduce_sum(piecewise.abs(x) ** ord, axis, keepdims) ** (1 / ord)


def _matrix_norm(x: Tensor, ord: Any, axes: Sequence[Any], keepdims: Any) -> Tensor:
    if not all(isinstance(axis, int) for axis in axes) or axes[0] == axes[1]:
        raise ValueError(f"A matrix norm needs two different ints as its axes, not {axes!r}")
    if ord in ("euclidean", "fro"):
        return _euclidean(x, axes, keepdims)
    if ord == 2:
        return _spectral_norm(x, axes, keepdims)
    if ord not in (1, math.inf):
        raise ValueError(f"A matrix norm's `ord` must be 'fro', 1, 2 or infinity, not {ord!r}")
    sums = reduce_sum(piecewise.abs(x), axes[0 if ord == 1 else 1], True)
    return reduce_max(sums, axes, keepdims)


def _spectral_norm(x: Tensor, axes: Sequence[int], keepdims: Any) -> Tensor:
    from keenflow.ops.matrices.orthogonal import svd  # Not needed at start-up.

    if x._shape is None:
        raise NotImplementedError("The matrix norm with ord=2 must know the rank to be traced")
    rank = len(x._shape)
    last = [shapes.normalize_axis(axis, rank) for axis in axes]
    matrices = transpose(x, [axis for axis in range(rank) if axis not in last] + last)
    # `abs` changes no value, but gives a matrix of zeros a gradient of zero.
    largest = reduce_max(piecewise.abs(svd(matrices, compute_uv=False)), -1)
    for axis in sorted(last) if keepdims else ():
        largest = movement.expand_dims(largest, axis)
    return largest


def normalize(
    tensor: Any, ord: Any = "euclidean", axis: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """`tensor` divided by its `norm`, and that norm with every axis kept."""
    x = to_tensor(tensor)
    size = cast.cast(norm(x, ord, axis, keepdims=True), x._dtype)
    return x / size, size


def _tensors(t_list: Any) -> list[Tensor | None]:
    """None, the gradient of an unused variable, is passed over."""
    if not isinstance(t_list, Sequence) or isinstance(t_list, str):
        raise TypeError(f"`t_list` must be a sequence of tensors, not {type(t_list).__name__}")
    return [None if t is None else values_of(t) for t in t_list]


def global_norm(t_list: Any, name: str | None = None) -> Tensor:
    """The Euclidean norm of the elements of all the tensors together."""
    halves = [nn.l2_loss(t) for t in _tensors(t_list) if t is not None]
    return sqrt(arithmetic.add_n(halves or [0.0]) * 2)


def _as_limit(clip_norm: Any, dtype: dtypes.DType) -> Tensor:
    if isinstance(clip_norm, TensorLike):
        return cast.cast(clip_norm, dtype)
    return to_tensor(clip_norm, dtype)


def _if_limited(limit: Tensor, clip: Callable[[Tensor], Tensor], otherwise: Any) -> Tensor:
    """`clip(limit)`, but `otherwise` where the limit is infinite, of which `clip` makes NaN."""
    known = limit._known
    if known is not None and np.all(known != math.inf):
        return clip(limit)
    if known is not None and not known.ndim:
        return movement.identity(to_tensor(otherwise, limit._dtype))
    unlimited = comparison.equal(limit, math.inf)
    return comparison.where(unlimited, otherwise, clip(comparison.where(unlimited, 1, limit)))


def clip_by_global_norm(
    t_list: Any, clip_norm: Any, use_norm: Any = None, name: str | None = None
) -> tuple[list[Tensor | None], Any]:
    """The tensors, scaled alike to a global norm of at most `clip_norm`, and the norm before.

    If that is not finite, all elements become NaN.
    """
    tensors = _tensors(t_list)
    before = global_norm(tensors) if use_norm is None else use_norm
    size = to_tensor(before)

    def shrink(limit: Tensor) -> Tensor:
        return limit * piecewise.minimum(1 / size, 1 / limit)

    scale = _if_limited(_as_limit(clip_norm, size._dtype), shrink, 1) + (size - size)
    pairs = zip(t_list, tensors, strict=True)
    clipped = [None if x is None else like(t, x * cast.cast(scale, x._dtype)) for t, x in pairs]
    return clipped, before


def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: str | None = None) -> Tensor:
    """`t`, scaled down where its Euclidean norm along `axes` is above `clip_norm`."""
    x = values_of(t)

    def shrink(limit: Tensor) -> Tensor:
        limit = piecewise.maximum(limit, 0)
        scaled = x * limit
        x.shape.assert_is_compatible_with(scaled.shape)
        return scaled / piecewise.maximum(_root(reduce_sum(x * x, axes, True)), limit)

    return like(t, _if_limited(_as_limit(clip_norm, x._dtype), shrink, x))


@overloaded
def reduce_variance(
    input_tensor: Any, axis: Any = None, keepdims: Any = False, name: str | None = None
) -> Tensor:
    """The mean squared distance from the mean, along `axis` or every axis. It is always real."""
    x = to_tensor(input_tensor)
    if x._dtype.is_integer:
        raise TypeError(f"The variance needs real or complex numbers, not {x._dtype.name}")
    squares = _squared_magnitude(x - reduce_mean(x, axis, True))
    return reduce_mean(complex_numbers.real(squares), axis, keepdims)


def reduce_std(
    input_tensor: Any, axis: Any = None, keepdims: Any = False, name: str | None = None
) -> Tensor:
    """The square root of `reduce_variance`."""
    return sqrt(reduce_variance(input_tensor, axis, keepdims))
