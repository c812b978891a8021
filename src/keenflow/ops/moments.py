"""Means and variances, and normalisation by them, written in other ops."""

from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops import arithmetic, complex_numbers, creation, gathering, measures, piecewise
from keenflow.ops.cast import cast
from keenflow.ops.movement import stop_gradient
from keenflow.ops.reduce import reduce_mean, reduce_prod, reduce_sum
from keenflow.ops.transcendental import rsqrt


def _widened(x: Tensor) -> Tensor:
    """The squares of float16 numbers overflow too soon."""
    return cast(x, dtypes.float32) if x._dtype is dtypes.float16 else x


def _variance(x: Tensor, mean: Tensor, axes: Any, keepdims: Any) -> Tensor:
    if not x._dtype.is_floating:
        return reduce_mean(arithmetic.squared_difference(x, mean), axes, keepdims)
    # What the deviations average to is the rounding error of the mean, whose square is taken off.
    # The result is then the same about any centre, so the mean needs no gradient.
    deviations = x - stop_gradient(mean)
    error = reduce_mean(deviations, axes, keepdims)
    squares = reduce_mean(arithmetic.square(deviations), axes, keepdims)
    return piecewise.maximum(squares - arithmetic.square(error), 0)


def moments(
    x: Any, axes: Any, shift: Any = None, keepdims: Any = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance along `axes`. No `shift` would change them."""
    x = to_tensor(x)
    wide = _widened(x)
    mean = reduce_mean(wide, axes, True)
    variance = _variance(wide, mean, axes, keepdims)
    # Each reduced axis of the mean has one element, so this only drops them.
    mean = mean if keepdims else reduce_sum(mean, axes)
    return cast(mean, x._dtype), cast(variance, x._dtype)


def weighted_moments(
    x: Any, axes: Any, frequency_weights: Any, keepdims: Any = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """`moments` in which each element counts by its weight. They are 0 where nothing counts."""
    x = to_tensor(x)
    wide = _widened(x)
    weights = cast(to_tensor(frequency_weights), wide._dtype)
    total = reduce_sum(weights + creation.zeros_like(wide), axes, True)

    def average(values: Tensor) -> Tensor:
        return arithmetic.divide_no_nan(reduce_sum(weights * values, axes, True), total)

    mean = average(wide)
    variance = average(arithmetic.squared_difference(wide, mean))
    if not keepdims:
        mean, variance = reduce_sum(mean, axes), reduce_sum(variance, axes)
    return cast(mean, x._dtype), cast(variance, x._dtype)


def sufficient_statistics(
    x: Any, axes: Any, shift: Any = None, keepdims: Any = False, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """The count, the sum and the sum of squares of `x - shift` along `axes`, and `shift`."""
    x, axes = to_tensor(x), list(set(axes))
    sizes = gathering.gather(measures.shape(x), to_tensor(axes, dtypes.int32) % measures.rank(x))
    count = cast(reduce_prod(sizes), x._dtype)
    if shift is not None:
        shift = to_tensor(shift, hint=x._dtype)
        x = x - shift
    return count, reduce_sum(x, axes, keepdims), reduce_sum(x * x, axes, keepdims), shift


def normalize_moments(
    counts: Any, mean_ss: Any, variance_ss: Any, shift: Any, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance, from what `sufficient_statistics` gives."""
    share = 1 / to_tensor(counts)
    mean = share * mean_ss
    return mean if shift is None else mean + shift, share * variance_ss - mean * mean


def batch_normalization(
    x: Any,
    mean: Any,
    variance: Any,
    offset: Any,
    scale: Any,
    variance_epsilon: Any,
    name: str | None = None,
) -> Tensor:
    """`scale * (x - mean) / sqrt(variance + variance_epsilon) + offset`. Both may be None."""
    x = to_tensor(x)
    factor = rsqrt(to_tensor(variance, hint=x._dtype) + variance_epsilon)
    if scale is not None:
        factor = factor * scale
    bias = -(factor * mean) if offset is None else offset - factor * mean
    return x * cast(factor, x._dtype) + cast(bias, x._dtype)


def batch_norm_with_global_normalization(
    input: Any,
    mean: Any,
    variance: Any,
    beta: Any,
    gamma: Any,
    variance_epsilon: Any,
    scale_after_normalization: bool,
    name: str | None = None,
) -> Tensor:
    """An older form of `batch_normalization`."""
    scale = gamma if scale_after_normalization else None
    return batch_normalization(input, mean, variance, beta, scale, variance_epsilon)


def l2_normalize(
    x: Any, axis: Any = None, epsilon: Any = 1e-12, name: str | None = None, dim: Any = None
) -> Tensor:
    """`x` over its Euclidean norm along `axis`, or over `sqrt(epsilon)` if that is greater."""
    if dim is not None and axis is not None:
        raise ValueError("`dim` is an old name for `axis`; give only one of them.")
    x = to_tensor(x)
    squares = complex_numbers.real(x * complex_numbers.conj(x))
    total = reduce_sum(squares, dim if axis is None else axis, True)
    return x * cast(rsqrt(piecewise.maximum(total, epsilon)), x._dtype)
