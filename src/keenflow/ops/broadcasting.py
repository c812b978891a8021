"""Undoes broadcasting in a gradient.

Every family of ops depends on this module, so it finds Sum, Reshape and Shape by name.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, errors, fastpath, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import REGISTRY, Forward, Op, Operand, not_differentiable
from keenflow.core.shapes import Shape, Size
from keenflow.core.tensor import Array, EagerTensor, Tensor


def input_shape(forward: Forward, position: int) -> tuple[int, ...] | Tensor:
    """The shape of an input: a tuple if it is fully known, else a tensor."""
    shape = _static_shape(forward.inputs[position])
    if shape is not None and None not in shape:
        return shape
    dynamic: Tensor = REGISTRY["Shape"](forward.inputs[position])
    return dynamic


def unbroadcast(gradient: Tensor, forward: Forward, position: int) -> Tensor:
    """`gradient`, which has the output's shape, summed down to the shape of an input."""
    x = forward.inputs[position]
    if type(x) is EagerTensor:
        x = x._value.shape
    if type(x) is tuple and type(gradient) is EagerTensor:
        source = gradient._value.shape
        return gradient if source == x else _static_sum(source, x)(gradient)
    shape = _static_shape(x)
    others = [_static_shape(y) for y in forward.inputs if y is not x]
    if shape is not None and gradient._shape is not None and _stretching_is_known(shape, others):
        return _static_sum(gradient._shape, shape)(gradient)
    return sum_to_shape(gradient, input_shape(forward, position))


def sum_to_shape(tensor: Tensor, shape: Sequence[int] | Tensor) -> Tensor:
    """The sum of `tensor` over the axes along which one of `shape` was broadcast to make it."""
    source = tensor._shape
    if not isinstance(shape, Tensor):
        if source is not None:
            return _static_sum(source, tuple(shape))(tensor)
        shape = to_tensor(shape, dtypes.int32)
    axes, _ = BroadcastGradientArgs(shape, REGISTRY["Shape"](tensor, out_type=shape._dtype))
    summed: Tensor = REGISTRY["Reshape"](REGISTRY["Sum"](tensor, axes), shape)
    return summed


def _static_shape(x: Any) -> Shape:
    shape: Shape = x if type(x) is tuple else x._shape
    return shape


def _stretching_is_known(shape: tuple[Size, ...], others: Sequence[Shape]) -> bool:
    """An unknown size may turn out to be 1, which matters only if another operand is longer."""
    unknown = [back for back, size in enumerate(reversed(shape), 1) if size is None]
    return all(
        other is not None and (back > len(other) or other[-back] == 1)
        for back in unknown
        for other in others
    )


@functools.lru_cache(maxsize=512)
def _static_sum(source: tuple[Size, ...], target: tuple[Size, ...]) -> Callable[[Tensor], Tensor]:
    """Sums a tensor of shape `source` to `target`, in which an unknown size was not stretched."""
    added = len(source) - len(target)
    needed = tuple(None if size == 1 else size for size in target)
    if added < 0 or not shapes.compatible(source[added:], needed):
        raise errors.invalid(
            f"A gradient of shape {shapes.show(source)} cannot be summed to {shapes.show(target)}"
        )
    stretched = [axis for axis, size in enumerate(target, added) if size == 1 and source[axis] != 1]
    steps = []
    if added:
        steps.append(_sum_over(range(added), keep_dims=False))
    if stretched:
        steps.append(_sum_over([axis - added for axis in stretched], keep_dims=True))
    if len(steps) == 2:
        return lambda tensor: steps[1](steps[0](tensor))
    return steps[0] if steps else lambda tensor: tensor


def _sum_over(axes: Sequence[int], keep_dims: bool) -> fastpath.Unary:
    return fastpath.unary(REGISTRY["Sum"], to_tensor(axes, dtypes.int32), keep_dims=keep_dims)


def _reduction_axes(s0: list[Size], s1: list[Size]) -> tuple[list[int], ...]:
    if s0 == s1:
        return [], []
    rank = len(shapes.broadcast(tuple(s0), tuple(s1)) or ())
    return tuple(
        [axis for axis, size in enumerate([1] * (rank - len(sizes)) + sizes) if size == 1]
        for sizes in (s0, s1)
    )


def _check_vectors(*operands: Any) -> None:
    for operand in operands:
        if operand.shape is not None and len(operand.shape) != 1:
            raise errors.invalid(f"A shape must be a vector, not {shapes.show(operand.shape)}")


def _gradient_args(s0: Array, s1: Array) -> list[Array]:
    _check_vectors(s0, s1)
    return [np.array(axes, s0.dtype) for axes in _reduction_axes(s0.tolist(), s1.tolist())]


def _known_gradient_args(s0: Operand, s1: Operand) -> Sequence[Array | None]:
    _check_vectors(s0, s1)
    if s0.value is None or s1.value is None:
        return None, None
    if any(size is None for size in s0.value.tolist() + s1.value.tolist()):
        return None, None
    found = _reduction_axes(s0.value.tolist(), s1.value.tolist())
    return [np.array(axes, s0.dtype._numpy) for axes in found]


def _gradient_args_shapes(s0: Operand, s1: Operand) -> list[Shape]:
    return [(None,) if axes is None else axes.shape for axes in _known_gradient_args(s0, s1)]


def _lower_gradient_args(m: Builder, s0: Term, s1: Term) -> list[Term]:
    return [m.literal(axes, s0.dtype) for axes in _reduction_axes(m.ints(s0), m.ints(s1))]


BroadcastGradientArgs = Op(
    "BroadcastGradientArgs",
    "s0: T, s1: T",
    "r0: T, r1: T",
    types={"T": dtypes.INDICES},
    kernel=_gradient_args,
    shape=_gradient_args_shapes,
    partial=_known_gradient_args,
    lower=_lower_gradient_args,
    gradient=not_differentiable,
)
