"""Array ops that TensorFlow's Python no longer makes, and that model files still hold."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.errors import invalid
from keenflow.core.kernels import ArrayOperand
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Forward, Op, Ran, not_differentiable, passed_on
from keenflow.core.shapes import Shape, Size, normalize_axis, show
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import batching, broadcasting, creation, gathering, indices, place_lowerings
from keenflow.ops.gathering import GatherV2
from keenflow.ops.indices import Gradients
from keenflow.ops.joining import ConcatV2

_FIRST_AXIS = np.array(0, np.int32)

Gather: Op = Op(
    "Gather",
    "params: Tparams, indices: Tindices",
    "output: Tparams",
    types={"Tparams": dtypes.PLAIN, "Tindices": dtypes.INDICES},
    attrs={"validate_indices": True},
    kernel=lambda params, chosen, **_: GatherV2.kernel(params, chosen, _FIRST_AXIS, 0),
    shape=lambda params, chosen, **_: GatherV2.shape(
        params, chosen, ArrayOperand(_FIRST_AXIS, dtypes.int32), 0
    ),
    lower=lambda m, params, chosen, **_: place_lowerings.gather(m, params, chosen, 0, 0),
    saves="indices",
    gradient=lambda forward, upstream, needs: [
        gathering.put_back(upstream, broadcasting.input_shape(forward, 0), forward.inputs[1], 0, 0),
        None,
    ],
    tangent=lambda forward, tangent, _: Gather(tangent, forward.inputs[1]),
)


# Concat and ConcatOffset


def _axis_last(rule: Any) -> Callable[..., Any]:
    def reordered(axis: Any, *parts: Any) -> Any:
        if len(parts) < 2:
            raise invalid(f"At least 2 tensors are needed, not {len(parts)}")
        return rule(*parts, axis)

    return reordered


def _concat_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> list[Any]:
    assert ConcatV2.gradient is not None
    axis, *parts = forward.inputs
    *gradients, _ = ConcatV2.gradient(Ran([*parts, axis], {}), upstream, [*needs[1:], False])
    return [None, *gradients]


Concat = Op(
    "Concat",
    "concat_dim: int32, values: N*T",
    "output: T",
    types={"T": dtypes.PLAIN},
    kernel=_axis_last(ConcatV2.kernel),
    shape=_axis_last(ConcatV2.shape),
    partial=_axis_last(ConcatV2.partial),
    lower=lambda m, axis, *parts: ConcatV2.lower(m, *parts, axis),  # type: ignore[misc]
    saves="concat_dim",
    gradient=_concat_gradient,
    batch=batching.mapped("values", axes="concat_dim"),
)


def _offsets(axis: int, sizes: Sequence[Sequence[Size]]) -> list[list[Size]]:
    axis, start, offsets = normalize_axis(axis, len(sizes[0])), 0, []
    for shape in sizes:
        rest = (*shape[:axis], None, *shape[axis + 1 :])
        if len(shape) != len(sizes[0]) or not shapes.compatible(rest, tuple(sizes[0])):
            raise invalid(f"{show(shape)} and {show(sizes[0])} must be equal but for axis {axis}")
        offsets.append([start if each == axis else 0 for each in range(len(shape))])
        start += shape[axis]
    return offsets


def _offset_shapes(axis: Any, *sizes: Any) -> list[Shape]:
    indices.require_scalar(axis.shape, "concat_dim")
    return [shapes.merge(x.shape, (None,)) for x in sizes]


def _concat_offset(axis: Array, *sizes: Array) -> list[list[Size]]:
    _offset_shapes(axis, *sizes)
    return _offsets(axis.item(), [x.tolist() for x in sizes])


ConcatOffset = Op(
    "ConcatOffset",
    "concat_dim: int32, shape: N*shape_type",
    "offset: N*shape_type",
    types={"shape_type": dtypes.INDICES},
    kernel=_concat_offset,
    shape=_offset_shapes,
    lower=lambda m, axis, *sizes: [
        m.literal(offset, sizes[0].dtype)
        for offset in _offsets(int(m.ints(axis)[0]), [m.ints(x) for x in sizes])
    ],
    gradient=not_differentiable,
)


# Select


def _select_shape(condition: Any, t: Any, e: Any) -> Shape:
    """The condition is a scalar, has a flag for each row, or has one for each element."""
    shape, flags = shapes.merge(t.shape, e.shape), condition.shape
    if not flags or (shape is None and len(flags) == 1):
        return shape
    if shape and len(flags) == 1:
        return (*(shapes.merge(shape[:1], flags) or ()), *shape[1:])
    return shapes.merge(shape, flags)


def _leading(condition: Any, x: Any) -> tuple[Size, ...]:
    return (*condition.shape, *[1] * (len(x.shape) - len(condition.shape)))


def _select(condition: Array, t: Array, e: Array) -> Array:
    if condition.shape == t.shape == e.shape:
        return np.where(condition, t, e)
    _select_shape(condition, t, e)
    return np.where(condition.reshape(_leading(condition, t)), t, e)


def _lower_select(m: Builder, condition: Term, t: Term, e: Term) -> Term:
    return m.select(m.reshape(condition, _leading(condition, t)), t, e)


def _select_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    condition, zeros = forward.inputs[0], creation.zeros_like(upstream)
    return [None, Select(condition, upstream, zeros), Select(condition, zeros, upstream)]


Select: Op = Op(
    "Select",
    "condition: bool, t: T, e: T",
    "output: T",
    types={"T": dtypes.PLAIN},
    kernel=_select,
    shape=_select_shape,
    lower=_lower_select,
    saves="condition",
    gradient=_select_gradient,
    keywords={"t": "x", "e": "y"},
)


# Identities. Tensors are immutable, so a copy is the tensor itself.


def _identity(name: str, source: str, result: str, **rules: Any) -> Op:
    return Op(
        name,
        f"{source}: T",
        f"{result}: T",
        types={"T": dtypes.VALUES},
        kernel=lambda x, **_: x,
        shape=lambda x, **_: x.shape,
        lower=lambda m, x, **_: x,
        batch=batching.elementwise,
        **rules,
    )


def _refuse_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    raise LookupError(f"Gradient explicitly disabled. Reason: {forward.attrs['message']}")


Snapshot = _identity("Snapshot", "input", "output", gradient=passed_on)
DeepCopy = _identity("DeepCopy", "x", "y", gradient=passed_on)
PreventGradient = _identity(
    "PreventGradient", "input", "output", attrs={"message": ""}, gradient=_refuse_gradient
)
