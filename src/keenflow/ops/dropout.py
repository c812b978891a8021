"""Dropout, written in other ops so that a seed drops the elements that it drops in TensorFlow."""

import functools
import numbers
from collections.abc import Callable
from typing import Any

from keenflow.core.composite_tensors import overloaded
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.ops import comparison, measures, random_ops

__all__ = ["dropout"]


@overloaded
def dropout(
    x: Any, rate: Any, noise_shape: Any = None, seed: Any = None, name: str | None = None
) -> Tensor:
    """Zeroes each element with probability `rate`, and scales the others to keep the mean.

    One choice is made for each element of `noise_shape`, in which None is the size of `x`.
    """
    return drop(x, rate, noise_shape, functools.partial(random_ops.uniform, seed=seed))


def drop(x: Any, rate: Any, noise_shape: Any, uniform: Callable[..., Tensor]) -> Tensor:
    x = to_tensor(x)
    if not x._dtype.is_floating:
        raise ValueError(f"dropout needs a tensor of floats, not of {x._dtype.name}")
    if isinstance(rate, TensorLike):
        rate = to_tensor(rate, x._dtype)
        rate.shape.assert_has_rank(0)
        scaled = x / (1 - rate)
    elif not isinstance(rate, numbers.Real) or not 0 <= float(rate) < 1:
        raise ValueError(f"The rate of dropout must be in [0, 1), not {rate!r}")
    elif rate == 0:
        # An empty draw, so that the seeds of later ops do not depend on the rate.
        uniform((0,))
        return x
    else:
        scaled = x * (1 / (1 - float(rate)))
    noise = uniform(_noise_shape(x, noise_shape), dtype=x._dtype)
    return comparison.where(noise >= rate, scaled, 0)


def _noise_shape(x: Tensor, given: Any) -> Any:
    if given is None:
        return measures.shape(x)
    if isinstance(given, TensorLike) or x._shape is None or len(given) != len(x._shape):
        return given
    return [measures.shape(x)[axis] if size is None else size for axis, size in enumerate(given)]
