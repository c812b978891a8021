"""Reductions over a set of axes: sums, means, products, extremes, `all` and `any`."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from keenflow.core import dtypes, shapes
from keenflow.core.composite_tensors import NotDense
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, Combiner, NotLowered, Term
from keenflow.core.op import Forward, Gradient, Op, Operand, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor, TensorLike
from keenflow.ops import (
    accumulate,
    batching,
    broadcasting,
    cast,
    cofactors,
    comparison,
    complex_numbers,
    creation,
    indices,
    measures,
    movement,
    ranges,
    transcendental,
)
from keenflow.ops.flags import as_flag
from keenflow.ops.planned import Plan, planned

__all__ = [
    "reduce_all",
    "reduce_any",
    "reduce_logsumexp",
    "reduce_max",
    "reduce_mean",
    "reduce_min",
    "reduce_prod",
    "reduce_sum",
]

_Lowering = Callable[[Builder, Term, list[int], bool], Term]
_Gradients = tuple[Tensor, None]


# What every reduction shares


def _known_axes(indices: Array | None, shape: Shape) -> list[int] | None:
    """The axes in order and not negative, if they and the rank are known."""
    if indices is None or shape is None:
        return None
    axes = indices.ravel().tolist()
    if any(type(axis) is not int for axis in axes):
        return None
    return sorted([shapes.normalize_axis(axis, len(shape)) for axis in axes])


def _reduced_shape(x: Operand, indices: Operand, keep_dims: bool) -> Shape:
    if indices.shape is not None and len(indices.shape) > 1:
        raise invalid(f"The axes must be a scalar or a vector, not {shapes.show(indices.shape)}")
    if x.shape is None:
        return None
    axes = _known_axes(indices.value, x.shape)
    if axes is None:
        return (None,) * len(x.shape) if keep_dims else None
    return accumulate.reduced_shape(x.shape, axes, keep_dims)


def reduction(
    name: str,
    allowed: frozenset[DType] | None,
    planner: accumulate.Planner,
    lower: _Lowering,
    gradient: Gradient = not_differentiable,
    saves: str = "",
    keeps_one: bool = True,
) -> Op:
    """Declares a reduction. `allowed` is None for one that takes only bool.

    `keeps_one` says that an element reduced alone is left as it is.
    """

    def specialize(indices: Array, keep_dims: bool) -> accumulate.Plan:
        axes = tuple(indices.ravel().tolist())
        return lambda x: planner(x.shape, x.dtype, axes, keep_dims)(x)

    def lower_op(m: Builder, x: Term, indices: Term, keep_dims: bool) -> Term:
        given = [int(axis) for axis in m.ints(indices)]
        axes = sorted({shapes.normalize_axis(axis, len(x.shape)) for axis in given})
        if len(axes) != len(given):
            raise NotLowered  # The kernel reports the repeated axis.
        return lower(m, x, axes, keep_dims) if axes or not keeps_one else x

    element = "T" if allowed else "bool"
    return Op(
        name,
        f"input: {element}, reduction_indices: Tidx",
        f"output: {element}",
        types={"T": allowed, "Tidx": dtypes.INDICES} if allowed else {"Tidx": dtypes.INDICES},
        attrs={"keep_dims": False},
        kernel=lambda x, indices, keep_dims: specialize(indices, keep_dims)(x),
        specialize=specialize,
        shape=_reduced_shape,
        lower=lower_op,
        saves=f"reduction_indices {saves}",
        gradient=gradient,
        batch=batching.mapped(axes="reduction_indices"),
        keywords={"reduction_indices": "axis"},
    )


def _combined_by(combiner: Combiner) -> _Lowering:
    return lambda m, x, axes, keep_dims: m.reduce(combiner, x, axes, keep_dims)


def _lower_mean(m: Builder, x: Term, axes: list[int], keep_dims: bool) -> Term:
    count = math.prod(x.shape[axis] for axis in axes)
    if x.dtype.is_floating:
        return m.reduce("add", x, axes, keep_dims) / m.literal(count, x.dtype)
    wide = dtypes.uint64 if x.dtype.is_unsigned else dtypes.int64
    total = m.reduce("add", m.cast(x, wide), axes, keep_dims)
    return m.cast(total / m.maximum(m.literal(count, wide), 1), x.dtype)


# Gradients


def _static_view(forward: Forward) -> tuple[Shape, list[int] | None]:
    """What is known of the input's shape and of the axes."""
    x, indices = forward.inputs
    shape = x if type(x) is tuple else x._shape
    return shape, _known_axes(indices._known, shape)


def _sizes_and_mask(forward: Forward) -> tuple[Tensor, Tensor]:
    """The input's shape, and for each of its axes whether that is reduced."""
    sizes = to_tensor(broadcasting.input_shape(forward, 0), dtypes.int32)
    shape, axes = _static_view(forward)
    if shape is not None and axes is not None:
        return sizes, to_tensor([axis in axes for axis in range(len(shape))], dtypes.bool)
    rank = measures.size(sizes)
    column = movement.reshape(cast.cast(forward.inputs[1], dtypes.int32), (-1, 1))
    return sizes, reduce_any(comparison.equal(column % rank, ranges.range(rank)), 0)


def restore_axes(reduced: Tensor, forward: Forward) -> Tensor:
    """A tensor of the output's shape, made to broadcast against the input."""
    if reduced._shape == () or forward.attrs["keep_dims"]:
        return reduced
    _, axes = _static_view(forward)
    if axes is None:
        sizes, mask = _sizes_and_mask(forward)
        return movement.reshape(reduced, comparison.where(mask, 1, sizes))
    # Broadcasting supplies the leading axes.
    leading = sum([axis == position for position, axis in enumerate(axes)])
    for axis in axes[leading:]:
        reduced = movement.expand_dims(reduced, axis - leading)
    return reduced


def _sum_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> _Gradients:
    shape = broadcasting.input_shape(forward, 0)
    return movement.broadcast_to(restore_axes(upstream, forward), shape), None


def _mean_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> _Gradients:
    dtype = upstream._dtype
    # A half type may not be able to hold the count.
    wide = dtypes.float32 if dtype._numpy in accumulate.HALVES else dtype
    shape, axes = _static_view(forward)
    count: Any = None
    if shape is not None and axes is not None:
        count = shapes.element_count(tuple([shape[axis] for axis in axes]))
    if count is None:
        sizes, mask = _sizes_and_mask(forward)
        count = cast.cast(reduce_prod(comparison.where(mask & (sizes > 0), sizes, 1)), wide)
    elif count == 0:
        count = 1
    share = upstream / count if wide is dtype else cast.cast(upstream, wide) / count
    return _sum_gradient(forward, cast.cast(share, dtype), needs)


def _product_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> _Gradients:
    x, indices = forward.inputs
    shape, axes = _static_view(forward)
    if shape is not None and axes is not None and all(shape[axis] is not None for axis in axes):
        others = cofactors.by_scanning(x, axes)
    else:
        others = cofactors.by_dividing(x, indices)
    return restore_axes(upstream, forward) * complex_numbers.conj(others), None


def _extreme_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> _Gradients:
    """Elements that tie for the extreme share its gradient equally."""
    x, indices = forward.inputs
    chosen = cast.cast(comparison.equal(x, restore_axes(forward.output, forward)), x._dtype)
    ties = reduce_sum(chosen, indices, keepdims=True)
    return chosen / ties * restore_axes(upstream, forward), None


Sum = reduction("Sum", dtypes.NUMBERS, accumulate.total, _combined_by("add"), _sum_gradient)
Mean = reduction("Mean", dtypes.NUMBERS, accumulate.mean, _lower_mean, _mean_gradient)
Prod = reduction(
    "Prod", dtypes.NUMBERS, accumulate.product, _combined_by("mul"), _product_gradient, "input"
)
Max = reduction(
    "Max", dtypes.REALS, accumulate.largest, _combined_by("max"), _extreme_gradient, "input out"
)
Min = reduction(
    "Min", dtypes.REALS, accumulate.smallest, _combined_by("min"), _extreme_gradient, "input out"
)
All = reduction("All", None, accumulate.smallest, _combined_by("min"))
AnyOp = reduction("Any", None, accumulate.largest, _combined_by("max"))


# The public functions


class _Reducer(Protocol):
    def __call__(
        self, input_tensor: Any, axis: Any = None, keepdims: Any = False, name: str | None = None
    ) -> Tensor: ...


def _axis_tensor(axis: Any) -> Tensor:
    is_empty = isinstance(axis, list | tuple | range) and not axis
    if is_empty or type(axis) is float:
        return to_tensor(axis, dtypes.int32)
    return indices.preferring_integers(axis)


def public(op: Op, planner: accumulate.Planner, title: str, summary: str) -> _Reducer:
    element = None if "T" in op.types else dtypes.bool

    def general(x: Any, axis: Any, keep_dims: bool) -> Any:
        try:
            x = x._as_tensor() if isinstance(x, TensorLike) else to_tensor(x, element)
        except NotDense as refusal:
            return refusal.retry(title, x, axis, keep_dims)
        if axis is not None:
            return op(x, _axis_tensor(axis), keep_dims=keep_dims)
        if x._shape is not None:
            return op(x, _axis_tensor(range(len(x._shape))), keep_dims=keep_dims)
        if keep_dims:
            return op(x, ranges.range(measures.rank(x)), keep_dims=True)
        return op(movement.reshape(x, (-1,)), 0)

    @functools.lru_cache(maxsize=64)
    def along(axis: int | tuple[int, ...] | None, keep_dims: bool) -> Callable[..., Tensor]:
        def choose(x: Array) -> Plan:
            given = tuple(range(x.ndim)) if axis is None else axis
            axes = given if isinstance(given, tuple) else (given,)
            return Plan(planner(x.shape, x.dtype, axes, keep_dims), (_axis_tensor(given),))

        attrs = {"keep_dims": keep_dims}
        return planned(op, choose, lambda x: general(x, axis, keep_dims), attrs, with_options)

    def with_options(input_tensor: Any, axis: Any, keepdims: Any) -> Any:
        if type(keepdims) is not bool:
            keepdims = as_flag(keepdims, "keepdims")
        if type(axis) is int or axis is None:
            return along(axis, keepdims)(input_tensor)
        if type(axis) in (list, tuple) and {*map(type, axis)} <= {int}:
            return along(tuple(axis), keepdims)(input_tensor)
        return general(input_tensor, axis, keepdims)

    reduce = along(None, False)
    reduce.__name__ = reduce.__qualname__ = title
    reduce.__doc__ = f"{summary} along `axis`, or along every axis if that is None."
    return reduce


reduce_sum = public(Sum, accumulate.total, "reduce_sum", "The sum")
reduce_mean = public(
    Mean, accumulate.mean, "reduce_mean", "The mean, for integers rounded toward zero,"
)
reduce_prod = public(Prod, accumulate.product, "reduce_prod", "The product")
reduce_max = public(Max, accumulate.largest, "reduce_max", "The greatest element")
reduce_min = public(Min, accumulate.smallest, "reduce_min", "The least element")
reduce_all = public(All, accumulate.smallest, "reduce_all", "Whether every element is true")
reduce_any = public(AnyOp, accumulate.largest, "reduce_any", "Whether some element is true")


def reduce_logsumexp(
    input_tensor: Any, axis: Any = None, keepdims: Any = False, name: str | None = None
) -> Tensor:
    """`log(sum(exp(x)))` along `axis`, without overflow."""
    x = to_tensor(input_tensor)
    peak = reduce_max(movement.stop_gradient(x), axis, keepdims=True)
    shift = comparison.where(comparison.is_finite(peak), peak, creation.zeros((), x._dtype))
    total = reduce_sum(transcendental.exp(x - shift), axis, keepdims)
    # Reducing axes of size one removes them, also when only the running function knows which.
    return transcendental.log(total) + reduce_sum(shift, axis, keepdims)
