"""Asks about shapes and static values, and holds tensors to shapes."""

import math
from typing import Any

import numpy as np

from keenflow.core import dtypes, errors, shapes
from keenflow.core.attributes import Attr
from keenflow.core.dtypes import as_dtype
from keenflow.core.errors import invalid
from keenflow.core.op import Op, Operand, not_differentiable
from keenflow.core.shapes import Shape, show
from keenflow.core.tensor import Array, EagerTensor, ForeignTensor, Tensor, TensorLike
from keenflow.core.tensor_shape import TensorShape, as_shape
from keenflow.ops import batching, checks, indices, places
from keenflow.ops.measures import ShapeOp

__all__ = [
    "broadcast_dynamic_shape",
    "broadcast_static_shape",
    "ensure_shape",
    "get_static_value",
    "identity_n",
    "shape_n",
    "unravel_index",
]


def _ensured_shape(x: Any, shape: Shape) -> Shape:
    if not shapes.compatible(x.shape, shape):
        raise invalid(
            f"Shape of tensor {show(x.shape)} is not compatible with expected shape {show(shape)}"
        )
    return shapes.merge(x.shape, shape)


def _ensure(x: Array, shape: Shape) -> Array:
    _ensured_shape(x, shape)
    return x


def _batch_ensure(batch: batching.Batch) -> Any:
    shape = batch.attrs["shape"]
    return batch.run(*batch.inputs, shape=None if shape is None else (None, *shape))


EnsureShape = Op(
    "EnsureShape",
    "input: T",
    "output: T",
    types={"T": dtypes.VALUES},
    attrs={"shape": Attr("shape")},
    kernel=_ensure,
    shape=_ensured_shape,
    lower=lambda m, x, shape: x,
    gradient=lambda forward, upstream, needs: [upstream],
    batch=_batch_ensure,
)


def ensure_shape(x: Any, shape: Any, name: str | None = None) -> Tensor:
    """`x`, known to fit `shape`. Unlike `set_shape`, this is checked when a function runs."""
    return EnsureShape(x, shape=as_shape(shape))


def identity_n(input: Any, name: str | None = None) -> list[Tensor]:
    """New tensors with the same elements."""
    return list(checks.IdentityN(*input))


def _each(rule: Any) -> Any:
    return lambda *inputs, out_type: [rule(x, out_type=out_type) for x in inputs]


ShapeN = Op(
    "ShapeN",
    "input: N*T",
    "output: N*out_type",
    types=ShapeOp.types,
    attrs=ShapeOp.attrs,
    kernel=_each(ShapeOp.kernel),
    shape=_each(ShapeOp.shape),
    partial=_each(ShapeOp.partial),
    lower=lambda m, *inputs, out_type: [m.literal(list(x.shape), out_type) for x in inputs],
    gradient=not_differentiable,
)


def shape_n(input: Any, out_type: Any = dtypes.int32, name: str | None = None) -> list[Tensor]:
    """The shape of each of the tensors, which have one dtype."""
    return list(ShapeN(*input, out_type=as_dtype(out_type)))


def _broadcast_sizes(s0: Operand, s1: Operand) -> Shape:
    sizes = [indices.as_shape(indices.vector(x, "A shape")) for x in (s0, s1)]
    return shapes.broadcast(*sizes)


def _broadcast_args(s0: Array, s1: Array) -> Shape:
    if not s0.ndim == s1.ndim == 1:
        raise ValueError
    return shapes.broadcast(indices.as_shape(s0.tolist()), indices.as_shape(s1.tolist()))


def _known_broadcast(s0: Operand, s1: Operand) -> Array | None:
    sizes = _broadcast_sizes(s0, s1)
    return None if sizes is None else indices.settled(sizes, s0.dtype)


def _broadcast_args_shape(s0: Operand, s1: Operand) -> Shape:
    sizes = _broadcast_sizes(s0, s1)
    return (None if sizes is None else len(sizes),)


BroadcastArgs = Op(
    "BroadcastArgs",
    "s0: T, s1: T",
    "r0: T",
    types={"T": dtypes.INDICES},
    kernel=_broadcast_args,
    shape=_broadcast_args_shape,
    partial=_known_broadcast,
    lower=lambda m, s0, s1: m.literal(
        list(shapes.broadcast(tuple(m.ints(s0)), tuple(m.ints(s1))) or ()), s0.dtype
    ),
    gradient=not_differentiable,
)


def broadcast_dynamic_shape(shape_x: Any, shape_y: Any) -> Tensor:
    """The shape to which tensors of these two shapes broadcast, as a vector."""
    return BroadcastArgs(shape_x, shape_y)


def broadcast_static_shape(shape_x: Any, shape_y: Any) -> TensorShape:
    """The shape to which tensors of these two shapes broadcast, as far as it is known."""
    try:
        return TensorShape(shapes.broadcast(as_shape(shape_x), as_shape(shape_y)))
    except errors.InvalidArgumentError as error:
        raise ValueError(error.message) from None


def get_static_value(tensor: Any, partial: bool = False) -> Any:
    """A tensor's elements in NumPy, or None if a trace does not know them yet.

    With `partial`, each unknown element is None. What is not a tensor comes back as it is.
    """
    if not isinstance(tensor, Tensor):
        return None if isinstance(tensor, TensorLike | ForeignTensor) else tensor
    if isinstance(tensor, EagerTensor):
        return None if tensor._dtype in dtypes.OPAQUE else tensor.numpy()
    value = tensor._known
    if value is None or (not partial and value.dtype.hasobject and None in value.ravel().tolist()):
        return None
    return value.copy() if value.ndim else value[()]


def _unraveled_shape(flat: Any, dims: Any) -> Shape:
    if len(flat.shape or ()) > 1 or not shapes.compatible(dims.shape, (None,)):
        raise invalid(
            f"The indices {show(flat.shape)} must be a scalar or a vector, and dims "
            f"{show(dims.shape)} a vector"
        )
    return None if flat.shape is None else (*(dims.shape or (None,)), *flat.shape)


def _unravel(flat: Array, dims: Array) -> Array:
    _unraveled_shape(flat, dims)
    if dims.min(initial=1) < 1:
        raise invalid(f"dims must be positive: {show(dims.tolist())}")
    places.check(flat, math.prod(dims.tolist()), "indices")
    return np.array(np.unravel_index(flat, dims.tolist()), flat.dtype)


UnravelIndex = Op(
    "UnravelIndex",
    "indices: Tidx, dims: Tidx",
    "output: Tidx",
    types={"Tidx": dtypes.INDICES},
    kernel=_unravel,
    shape=_unraveled_shape,
    gradient=not_differentiable,
)


def unravel_index(indices: Any, dims: Any, name: str | None = None) -> Tensor:
    """The coordinates of flat indices in an array of shape `dims`, one row for each axis."""
    return UnravelIndex(indices, dims)
