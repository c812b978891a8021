"""Ops that give the same elements another shape, in their order. Results may be views."""

import functools
import math
from collections.abc import Callable, Sequence
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np

from keenflow.core import dtypes, fastpath, nest, shapes
from keenflow.core.composite_tensors import NotDense
from keenflow.core.convert import dtype_among, to_tensor
from keenflow.core.errors import invalid
from keenflow.core.op import REGISTRY, Forward, Op, Operand, not_differentiable, passed_on
from keenflow.core.shapes import Shape, Size, normalize_axis, show
from keenflow.core.tensor import Array, Tensor, TensorLike
from keenflow.ops import batching, broadcasting, indices
from keenflow.ops.cast import cast
from keenflow.ops.indices import KEPT, Gradients, followed, int_attribute, plain

__all__ = [
    "broadcast_to",
    "expand_dims",
    "identity",
    "reshape",
    "squeeze",
    "stop_gradient",
]

Kernel = Callable[[Array], Array]


def closures(op: Op) -> Callable[[Any], fastpath.Unary]:
    """`op` as a function of its first input, for each plain value of the second."""
    return functools.lru_cache(KEPT)(lambda key: fastpath.unary(op, indices.cached(key)))


def declare(
    name: str,
    inputs: str,
    specialize: Callable[[Array], Kernel],
    output: str = "output",
    **rules: Any,
) -> Op:
    """Declares an op that moves its first input as its second, an integer tensor, says."""

    kept = functools.lru_cache(KEPT)(lambda values: specialize(np.array(values, np.int64)))

    def kernel(x: Array, argument: Array) -> Array:
        special = kept(tuple(argument.tolist())) if argument.ndim == 1 else specialize(argument)
        return special(x)

    return Op(
        name,
        inputs,
        f"{output}: T",
        types={"T": dtypes.VALUES, inputs.rpartition(" ")[2]: dtypes.INDICES},
        kernel=kernel,
        specialize=specialize,
        **{"partial": followed(kernel), **rules},
    )


# Identity


def _unchanged(name: str, gradient: Any) -> Op:
    return Op(
        name,
        "input: T",
        "output: T",
        types={"T": dtypes.VALUES},
        kernel=lambda x: x,
        shape=lambda x: x.shape,
        partial=lambda x: x.value,
        lower=lambda m, x: x,
        gradient=gradient,
        batch=batching.elementwise,
    )


Identity = _unchanged("Identity", passed_on)
StopGradient = _unchanged("StopGradient", not_differentiable)
_call_identity = fastpath.unary(Identity)
_call_stop_gradient = fastpath.unary(StopGradient)


def identity(input: Any, name: str | None = None) -> Tensor:
    """A new tensor with the same elements; for a variable, a snapshot."""
    if isinstance(input, nest.Composite):
        return input._rebuilt([x if x is None else identity(x) for x in input._components()])
    return _call_identity(input)


def stop_gradient(input: Any, name: str | None = None) -> Tensor:
    """The same elements, as a constant to every tape."""
    if isinstance(input, nest.Composite):
        return input._rebuilt([x if x is None else stop_gradient(x) for x in input._components()])
    return _call_stop_gradient(input)


# Reshape, ExpandDims and Squeeze


def _reshaped(shape: Shape, sizes: Sequence[Size]) -> tuple[Size, ...]:
    """`sizes` with its -1 worked out, as far as `shape` allows."""
    free = [axis for axis, size in enumerate(sizes) if size is not None and size < 0]
    # Programs' tests match the start of these two messages, which is therefore TensorFlow's.
    for axis in free:
        if sizes[axis] != -1 or axis != free[0]:
            problem = f"Size {axis} must be non-negative, not {sizes[axis]}"
            raise invalid(f"{problem}: only a single -1 is allowed in {show(sizes)}")
    result = [None if axis in free else size for axis, size in enumerate(sizes)]
    if shape is None or not shapes.is_known(shape) or not shapes.is_known(tuple(sizes)):
        return tuple(result)
    count = math.prod(shape)
    if free:
        given = math.prod(size for size in result if size is not None)
        if given == 0:
            # Zeros on both sides cancel, so that [0, 6] becomes [0, -1, 2] as [n, 6] would.
            given = math.prod(size for size in result if size is not None and size != 0)
            result[free[0]] = math.prod(size for size in shape if size != 0) // given
        else:
            result[free[0]] = count // given
    if (wanted := shapes.element_count(tuple(result))) != count:
        demand = f"requires a multiple of {given}" if free else f"has {wanted}"
        raise invalid(
            f"Input to reshape is a tensor with {count} values, but the requested shape {demand}. "
            f"Cannot reshape {show(shape)} to {show(sizes)}"
        )
    return tuple(result)


def _reshape_kernel(shape: Array) -> Kernel:
    if shape.ndim > 1:
        raise ValueError
    sizes = tuple(shape.ravel().tolist())
    if all(size > 0 or size == -1 for size in sizes):
        return methodcaller("reshape", sizes)
    return lambda x: x.reshape(_reshaped(x.shape, sizes))


def _reshape_shape(x: Operand, shape: Operand) -> Shape:
    sizes = indices.flat(shape) if shape.shape == () else indices.vector(shape, "shape")
    return None if sizes is None else _reshaped(x.shape, sizes)


def _reshape_back(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    return [reshape(upstream, broadcasting.input_shape(forward, 0)), None][: len(needs)]


def _batch_reshape(batch: batching.Batch) -> Tensor:
    sizes: Any = batch.shared(1)
    if shapes.is_known(batch.output_shapes[0]):
        sizes = batch.output_shapes[0]
    return batching.reshaped(batch.inputs[0], [batch.size], batching.as_vector(sizes))


Reshape = declare(
    "Reshape",
    "tensor: T, shape: Tshape",
    _reshape_kernel,
    shape=_reshape_shape,
    lower=lambda m, x, shape: m.reshape(x, _reshaped(x.shape, m.ints(shape))),
    gradient=_reshape_back,
    batch=_batch_reshape,
)
_reshape_to = closures(Reshape)


def reshape(tensor: Any, shape: Any, name: str | None = None) -> Tensor:
    """The same elements in the same order, in `shape`. One size may be -1: whatever is left."""
    key = plain(shape)
    if key is not None:
        return _reshape_to(key)(tensor)
    sizes = to_tensor(shape)
    if sizes._shape == ():
        raise ValueError(f"The shape for reshape must be a list or a vector, not {shape!r}")
    if sizes._dtype.is_floating and isinstance(shape, list | tuple) and dtype_among(shape):
        # TensorFlow casts the tensors in such a list, and Keras counts on it.
        sizes = cast(sizes, dtypes.int32)
    return Reshape(tensor, sizes)


def expanded(shape: tuple[Size, ...], axis: int) -> tuple[Size, ...]:
    position = normalize_axis(axis, len(shape) + 1)
    return (*shape[:position], 1, *shape[position:])


def insert_axis(axis: int) -> Kernel:
    skipped = (slice(None),) * min(axis if axis >= 0 else -1 - axis, 65)
    return itemgetter((*skipped, None, ...) if axis >= 0 else (..., None, *skipped))


def _expand_dims_shape(x: Operand, dim: Operand) -> Shape:
    axes = indices.flat(dim) or [None] * (shapes.element_count(dim.shape) != 0)
    if len(axes) != 1:
        raise invalid(f"The axis must be a single value, but has shape {show(dim.shape)}")
    if x.shape is None:
        return None
    return (None,) * (len(x.shape) + 1) if axes[0] is None else expanded(x.shape, int(axes[0]))


ExpandDims = declare(
    "ExpandDims",
    "input: T, dim: Tdim",
    lambda dim: insert_axis(dim.item()),
    shape=_expand_dims_shape,
    lower=lambda m, x, dim: m.reshape(x, expanded(x.shape, int(m.ints(dim)[0]))),
    gradient=_reshape_back,
    batch=batching.mapped(axes="dim"),
    keywords={"dim": "axis"},
)
_expand_at = closures(ExpandDims)


def expand_dims(input: Any, axis: Any, name: str | None = None) -> Tensor:
    """`input` with a new axis of size 1, which is `axis` of the result."""
    try:
        if type(axis) is int:
            return _expand_at(axis)(input)
        return ExpandDims(input, indices.as_tensor(axis))
    except NotDense as refusal:
        return refusal.retry("expand_dims", input, axis)


def _squeezed(shape: Shape, axes: Sequence[int]) -> Shape:
    if shape is None:
        return None
    if not axes:
        return tuple(size for size in shape if size != 1) if shapes.is_known(shape) else None
    dropped = {normalize_axis(axis, len(shape)) for axis in axes}
    for axis in dropped:
        if shape[axis] is not None and shape[axis] != 1:
            raise invalid(f"Cannot squeeze axis {axis} of shape {show(shape)}: its size is not 1")
    return tuple(size for axis, size in enumerate(shape) if axis not in dropped)


def _squeeze(x: Array, squeeze_dims: Sequence[int]) -> Array:
    return x.reshape(_squeezed(x.shape, squeeze_dims) or ())


def _batch_squeeze(batch: batching.Batch) -> Any:
    x, axes = batch.inputs[0], batch.attrs["squeeze_dims"]
    if axes:
        return batch.run(x, squeeze_dims=batching.shifted(axes))
    # The batch axis stays, even if its size is 1.
    sizes: Any = batch.output_shapes[0]
    if sizes is None:
        sizes = batch.sizes(0)
        sizes = sizes[REGISTRY["NotEqual"](sizes, 1)]
    return batching.reshaped(x, [batch.size], sizes)


Squeeze = Op(
    "Squeeze",
    "input: T",
    "output: T",
    types={"T": dtypes.PLAIN},
    attrs={"squeeze_dims": ()},
    kernel=_squeeze,
    # NumPy refuses a repeated axis, which sends that case to the general path.
    specialize=lambda squeeze_dims: lambda x: x.squeeze(squeeze_dims or None),
    shape=lambda x, squeeze_dims: _squeezed(x.shape, squeeze_dims),
    partial=followed(_squeeze),
    lower=lambda m, x, squeeze_dims: m.reshape(x, _squeezed(x.shape, squeeze_dims)),
    gradient=_reshape_back,
    batch=_batch_squeeze,
    keywords={"squeeze_dims": "axis"},
)


@functools.lru_cache(KEPT)
def _squeeze_at(axes: tuple[int, ...]) -> fastpath.Unary:
    return fastpath.unary(Squeeze, squeeze_dims=axes)


def squeeze(input: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """`input` without the axes of size 1: those in `axis`, or all of them."""
    try:
        if axis is None or type(axis) is int:
            return _squeeze_at(() if axis is None else (axis,))(input)
        return _squeeze_at(_squeezed_axes(axis))(input)
    except NotDense as refusal:
        return refusal.retry("squeeze", input, axis)


def _squeezed_axes(axis: Any) -> tuple[int, ...]:
    axes = axis if isinstance(axis, list | tuple | range) else [axis]
    if isinstance(axis, np.ndarray):
        axes = axis.ravel().tolist()
    if any(isinstance(each, TensorLike) for each in axes):
        raise TypeError(f"The axis of squeeze must be an int or a list of ints, not {axis!r}")
    return tuple(int_attribute(each, "axis") for each in axes)


# BroadcastTo


def _broadcast_kernel(shape: Array) -> Kernel:
    if shape.ndim != 1:
        raise ValueError
    sizes = tuple(shape.tolist())

    # A copy, since NumPy's kernels are slower on a view with zero strides.
    def kernel(x: Array) -> Array:
        if x.ndim > len(sizes):
            raise ValueError
        return x if x.shape == sizes else indices.filled(sizes, x)

    return kernel


def _broadcast_to_shape(x: Operand, shape: Operand) -> Shape:
    target = indices.as_shape(indices.vector(shape, "shape"))
    if target is None or x.shape is None:
        return target
    added = len(target) - len(x.shape)
    result = list(target)
    for axis, size in enumerate(x.shape, added):
        if added >= 0 and (size is None or size is target[axis]):
            continue
        if added >= 0 and target[axis] is None:
            result[axis] = None if size == 1 else size
        elif added < 0 or (size != target[axis] and size != 1):
            raise invalid(f"Cannot broadcast a tensor of shape {show(x.shape)} to {show(target)}")
    return tuple(result)


def _broadcast_to_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    return [broadcasting.sum_to_shape(upstream, broadcasting.input_shape(forward, 0)), None]


def batch_broadcast_to(batch: batching.Batch, position: int, sizes: Tensor) -> Tensor:
    """Each row of a batched input, broadcast to `sizes`."""
    x = batch.padded(position, batching.sizes_of(sizes)[0])
    return broadcast_to(x, batching.joined([batch.size], sizes))


BroadcastTo = declare(
    "BroadcastTo",
    "input: T, shape: Tidx",
    _broadcast_kernel,
    shape=_broadcast_to_shape,
    partial=None,
    lower=lambda m, x, shape: m.broadcast(x, m.ints(shape)),
    gradient=_broadcast_to_gradient,
    batch=lambda batch: batch_broadcast_to(batch, 0, batch.shared(1)),
)
_broadcast_into = closures(BroadcastTo)


def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """`input` repeated along new leading axes, and along its axes of size 1, to fill `shape`."""
    key = plain(shape)
    return BroadcastTo(input, to_tensor(shape)) if key is None else _broadcast_into(key)(input)
