"""For each element, the product of all the others along some axes: a product's derivative."""

from collections.abc import Sequence

from keenflow.core import dtypes
from keenflow.core.tensor import Tensor
from keenflow.ops import cast, comparison, creation, joining, reduce


def by_scanning(x: Tensor, axes: Sequence[int]) -> Tensor:
    """For axes of known size. It only multiplies, so every derivative is right at zeros too."""
    others = creation.ones_like(x)
    for axis in axes:
        others = others * _exclusive_scan(x, axis, 1) * _exclusive_scan(x, axis, -1)
        if axis != axes[-1]:
            x = reduce.reduce_prod(x, axis, keepdims=True)
    return others


def _exclusive_scan(x: Tensor, axis: int, direction: int) -> Tensor:
    """The product of the elements before each one, or after it, in steps that double."""
    assert x._shape is not None
    running = _shifted(x, axis, direction)
    step = 1
    while step < x._shape[axis] - 1:
        running = running * _shifted(running, axis, step * direction)
        step *= 2
    return running


def _shifted(x: Tensor, axis: int, by: int) -> Tensor:
    """`x` moved along an axis, with ones in the places that it leaves."""
    before = (slice(None),) * axis
    head, tail = x[(*before, slice(None, -by))], x[(*before, slice(-by, None))]
    parts = [creation.ones_like(tail), head] if by > 0 else [tail, creation.ones_like(head)]
    return joining.concat(parts, axis)


def by_dividing(x: Tensor, axes: Tensor) -> Tensor:
    """For any axes. It and its first derivative are right at zeros, while the product is finite."""
    zero, one = creation.zeros((), x._dtype), creation.ones((), x._dtype)
    is_zero = comparison.equal(x, zero)
    factors = comparison.where(is_zero, one, x)
    quotients = reduce.reduce_prod(factors, axes, keepdims=True) / factors

    def sum_of_others(terms: Tensor) -> Tensor:
        return reduce.reduce_sum(terms, axes, keepdims=True) - terms

    other_zeros = sum_of_others(cast.cast(is_zero, dtypes.int32))
    # Its value is zero, but as the one other zero it carries that element's derivative.
    sole_zero = sum_of_others(comparison.where(is_zero, x, zero))
    vanishing = comparison.where(comparison.equal(other_zeros, 1), sole_zero, zero)
    return quotients * comparison.where(comparison.equal(other_zeros, 0), one, vanishing)
