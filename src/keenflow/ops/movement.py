"""Ops that rearrange or join elements without computing on them. Results may be views."""

import functools
import math
from collections.abc import Callable, Sequence
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np

from keenflow.core import dtypes, fastpath, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Forward, Op, Operand, not_differentiable
from keenflow.core.shapes import Shape, Size, normalize_axis, show
from keenflow.core.state import local
from keenflow.core.tensor import Array, EagerTensor, Tensor, TensorLike, wrap
from keenflow.ops import broadcasting, cast, creation, indices, splitting
from keenflow.ops.indices import KEPT, Gradients, followed, int_attribute, plain

__all__ = [
    "broadcast_to",
    "concat",
    "expand_dims",
    "identity",
    "invert_permutation",
    "reshape",
    "squeeze",
    "stack",
    "stop_gradient",
    "transpose",
    "unstack",
]

Kernel = Callable[[Array], Array]


def _closures(op: Op) -> Callable[[Any], fastpath.Unary]:
    """`op` as a function of its first input, for each plain value of the second."""
    return functools.lru_cache(KEPT)(lambda key: fastpath.unary(op, indices.cached(key)))


def _movement(name: str, inputs: str, specialize: Callable[[Array], Kernel], **rules: Any) -> Op:
    """Declares an op that moves its first input as its second, an integer tensor, says."""

    def kernel(x: Array, argument: Array) -> Array:
        return specialize(argument)(x)

    return Op(
        name,
        inputs,
        "output: T",
        types={"T": dtypes.PLAIN, inputs.rpartition(" ")[2]: dtypes.INDICES},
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
        types={"T": dtypes.PLAIN},
        kernel=lambda x: x,
        shape=lambda x: x.shape,
        partial=lambda x: x.value,
        lower=lambda m, x: x,
        gradient=gradient,
    )


Identity = _unchanged("Identity", lambda forward, upstream, needs: [upstream])
StopGradient = _unchanged("StopGradient", not_differentiable)
_call_identity = fastpath.unary(Identity)
_call_stop_gradient = fastpath.unary(StopGradient)


def identity(input: Any, name: str | None = None) -> Tensor:
    """A new tensor with the same elements; for a variable, a snapshot."""
    return _call_identity(input)


def stop_gradient(input: Any, name: str | None = None) -> Tensor:
    """The same elements, as a constant to every tape."""
    return _call_stop_gradient(input)


# Reshape, ExpandDims and Squeeze


def _reshaped(shape: Shape, sizes: Sequence[Size]) -> tuple[Size, ...]:
    """`sizes` with its -1 worked out, as far as `shape` allows."""
    free = [axis for axis, size in enumerate(sizes) if size is not None and size < 0]
    if len(free) > 1 or (free and sizes[free[0]] != -1):
        raise invalid(f"Sizes must not be negative, but for a single -1: {show(sizes)}")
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
    if shapes.element_count(tuple(result)) != count:
        raise invalid(
            f"Cannot reshape a tensor of shape {show(shape)} ({count} values) to {show(sizes)}"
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


Reshape = _movement(
    "Reshape",
    "tensor: T, shape: Tshape",
    _reshape_kernel,
    shape=_reshape_shape,
    lower=lambda m, x, shape: m.reshape(x, _reshaped(x.shape, m.ints(shape))),
    gradient=_reshape_back,
)
_reshape_to = _closures(Reshape)


def reshape(tensor: Any, shape: Any, name: str | None = None) -> Tensor:
    """The same elements in the same order, in `shape`. One size may be -1: whatever is left."""
    key = plain(shape)
    if key is not None:
        return _reshape_to(key)(tensor)
    sizes = to_tensor(shape)
    if sizes._shape == ():
        raise ValueError(f"The shape for reshape must be a list or a vector, not {shape!r}")
    return Reshape(tensor, sizes)


def _expanded(shape: tuple[Size, ...], axis: int) -> tuple[Size, ...]:
    position = normalize_axis(axis, len(shape) + 1)
    return (*shape[:position], 1, *shape[position:])


def _insert_axis(axis: int) -> Kernel:
    skipped = (slice(None),) * min(axis if axis >= 0 else -1 - axis, 65)
    return itemgetter((*skipped, None, ...) if axis >= 0 else (..., None, *skipped))


def _expand_dims_shape(x: Operand, dim: Operand) -> Shape:
    axes = indices.flat(dim) or [None] * (shapes.element_count(dim.shape) != 0)
    if len(axes) != 1:
        raise invalid(f"The axis must be a single value, but has shape {show(dim.shape)}")
    if x.shape is None:
        return None
    return (None,) * (len(x.shape) + 1) if axes[0] is None else _expanded(x.shape, int(axes[0]))


ExpandDims = _movement(
    "ExpandDims",
    "input: T, dim: Tdim",
    lambda dim: _insert_axis(dim.item()),
    shape=_expand_dims_shape,
    lower=lambda m, x, dim: m.reshape(x, _expanded(x.shape, int(m.ints(dim)[0]))),
    gradient=_reshape_back,
)
_expand_at = _closures(ExpandDims)


def expand_dims(input: Any, axis: Any, name: str | None = None) -> Tensor:
    """`input` with a new axis of size 1, which is `axis` of the result."""
    if type(axis) is int:
        return _expand_at(axis)(input)
    return ExpandDims(input, indices.as_tensor(axis))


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
)


@functools.lru_cache(KEPT)
def _squeeze_at(axes: tuple[int, ...]) -> fastpath.Unary:
    return fastpath.unary(Squeeze, squeeze_dims=axes)


def squeeze(input: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """`input` without the axes of size 1: those in `axis`, or all of them."""
    if axis is None or type(axis) is int:
        return _squeeze_at(() if axis is None else (axis,))(input)
    axes = axis if isinstance(axis, list | tuple | range) else [axis]
    if isinstance(axis, np.ndarray):
        axes = axis.ravel().tolist()
    if any(isinstance(each, TensorLike) for each in axes):
        raise TypeError(f"The axis of squeeze must be an int or a list of ints, not {axis!r}")
    return _squeeze_at(tuple(int_attribute(each, "axis") for each in axes))(input)


# Transpose


def _permutation(order: Sequence[Size], rank: int) -> list[Any]:
    if len(order) != rank:
        raise invalid(f"The permutation {show(order)} does not fit a tensor of rank {rank}")
    axes = [None if axis is None else normalize_axis(int(axis), rank) for axis in order]
    named = [axis for axis in axes if axis is not None]
    if len(set(named)) != len(named):
        raise invalid(f"The permutation {show(order)} names an axis twice")
    return axes


def _transpose_kernel(perm: Array) -> Kernel:
    if perm.ndim != 1:
        raise ValueError
    return methodcaller("transpose", tuple(perm.tolist()))


def _conjugate_transpose_kernel(perm: Array) -> Kernel:
    move = _transpose_kernel(perm)
    return lambda x: move(x).conj() if x.dtype.kind == "c" else move(x)


def _transpose_shape(x: Operand, perm: Operand) -> Shape:
    order = indices.vector(perm, "perm")
    if order is None:
        return None if x.shape is None else (None,) * len(x.shape)
    sizes = (None,) * len(order) if x.shape is None else x.shape
    return tuple(None if axis is None else sizes[axis] for axis in _permutation(order, len(sizes)))


def _transposition(name: str, specialize: Callable[[Array], Kernel], conjugate: bool) -> Op:
    def gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
        perm = forward.inputs[1]
        order = indices.known(perm)
        inverse: Any
        if order is None:
            inverse = InvertPermutation(perm % creation.size(perm, perm._dtype))
        else:
            inverse = [0] * len(order)
            for position, axis in enumerate(order):
                inverse[axis] = position
        return [transpose(upstream, inverse, conjugate), None]

    return _movement(
        name,
        "x: T, perm: Tperm",
        specialize,
        shape=_transpose_shape,
        lower=lambda m, x, perm: m.transpose(x, _permutation(m.ints(perm), len(x.shape))),
        saves="perm",
        gradient=gradient,
    )


Transpose = _transposition("Transpose", _transpose_kernel, False)
ConjugateTranspose = _transposition("ConjugateTranspose", _conjugate_transpose_kernel, True)
_transpose_by = _closures(Transpose)


@functools.cache
def _reverse_axes(rank: int) -> fastpath.Unary:
    return _transpose_by(tuple(range(rank - 1, -1, -1)))


def transpose(a: Any, perm: Any = None, conjugate: bool = False, name: str = "transpose") -> Tensor:
    """Axis `i` of the result is axis `perm[i]` of `a`. By default the axes are reversed."""
    if not conjugate:
        if perm is None:
            if type(a) is EagerTensor:
                return _reverse_axes(a._value.ndim)(a)
        elif (key := plain(perm)) is not None:
            return _transpose_by(key)(a)
    a = to_tensor(a)
    if perm is None and a._shape is None:
        perm = creation.range(creation.rank(a) - 1, -1, -1)
    elif perm is None:
        perm = tuple(range(len(a._shape) - 1, -1, -1))
    op = ConjugateTranspose if conjugate and a._dtype.is_complex else Transpose
    return op(a, indices.as_tensor(perm))


def _invert_permutation(x: Array) -> Array:
    inverse = x.argsort()
    if x.ndim != 1 or not np.array_equal(x[inverse], np.arange(x.size)):
        raise invalid(f"{x} is not a permutation of the integers from 0 to {x.size - 1}")
    return inverse.astype(x.dtype)


InvertPermutation = Op(
    "InvertPermutation",
    "x: T",
    "y: T",
    types={"T": dtypes.INDICES},
    kernel=_invert_permutation,
    shape=lambda x: shapes.merge(x.shape, (None,)),
    lower=lambda m, x: m.literal(
        _invert_permutation(np.array([*map(int, m.ints(x))], np.int64)).tolist(), x.dtype
    ),
    gradient=not_differentiable,
)


def invert_permutation(x: Any, name: str | None = None) -> Tensor:
    """The vector `y` for which `y[x[i]] == i`."""
    return InvertPermutation(x)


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


BroadcastTo = _movement(
    "BroadcastTo",
    "input: T, shape: Tidx",
    _broadcast_kernel,
    shape=_broadcast_to_shape,
    partial=None,
    lower=lambda m, x, shape: m.broadcast(x, m.ints(shape)),
    gradient=_broadcast_to_gradient,
)
_broadcast_into = _closures(BroadcastTo)


def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """`input` repeated along new leading axes, and along its axes of size 1, to fill `shape`."""
    key = plain(shape)
    return BroadcastTo(input, to_tensor(shape)) if key is None else _broadcast_into(key)(input)


# Joining


def _siblings(values: Sequence[Any]) -> list[Tensor]:
    """Tensors for a list argument. Plain values take the dtype of its first tensor or value."""
    dtype = next((value._dtype for value in values if isinstance(value, TensorLike)), None)
    tensors = []
    for value in values:
        tensor = value._as_tensor() if isinstance(value, TensorLike) else to_tensor(value, dtype)
        dtype = dtype or tensor._dtype
        tensors.append(tensor)
    return tensors


def _join_quickly(values: Sequence[Any], axis: int, prepare: Kernel | None) -> Tensor | None:
    """The concatenation of eager tensors that no tape tracks; None leaves it to the op."""
    if local.state.context is not None or type(values[0]) is not EagerTensor:
        return None
    dtype = values[0]._dtype
    arrays = []
    for value in values:
        if type(value) is not EagerTensor or value._dtype is not dtype or value._node is not None:
            return None
        arrays.append(value._value)
    try:
        joined = np.concatenate(arrays if prepare is None else [*map(prepare, arrays)], axis)
    except Exception:
        return None
    return wrap(joined, dtype) if dtype is not dtypes.resource else None


def _concat(*arrays: Array) -> Array:
    *parts, axis = arrays
    if axis.ndim > 1:
        raise ValueError
    return np.concatenate(parts, normalize_axis(axis.item(), parts[0].ndim))


def _concat_shape(*operands: Operand) -> Shape:
    *parts, axis_operand = operands
    axis = indices.single(axis_operand, "axis")
    ranked = [part.shape for part in parts if part.shape is not None]
    if not ranked:
        return None
    rank = len(ranked[0])
    if rank == 0:
        raise invalid("Scalars cannot be concatenated; use stack")
    if axis is None and rank > 1:
        return (None,) * rank
    axis = normalize_axis(0 if axis is None else int(axis), rank)
    others: Any = None
    for shape in ranked:
        rest = (*shape[:axis], None, *shape[axis + 1 :])
        if len(shape) != rank or not shapes.compatible(others, rest):
            listed = " vs. ".join(map(show, ranked))
            raise invalid(f"The shapes must be equal but for axis {axis}: {listed}")
        others = shapes.merge(others, rest)
    lengths = tuple(None if part.shape is None else part.shape[axis] for part in parts)
    return (*others[:axis], sum(lengths) if shapes.is_known(lengths) else None, *others[axis + 1 :])


def _lower_concat(m: Builder, *terms: Term) -> Term:
    *parts, axis = terms
    return m.concat(parts, normalize_axis(int(m.ints(axis)[0]), len(parts[0].shape)))


def _concat_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    *parts, axis = forward.inputs
    axes = indices.known(axis)
    position: Any = cast.cast(reshape(axis, ()), dtypes.int32) if axes is None else axes[0]
    lengths = []
    for index, part in enumerate(parts):
        sizes = part if type(part) is tuple else part._shape
        if axes is None or sizes is None or sizes[position] is None:
            sizes = to_tensor(broadcasting.input_shape(forward, index))
        lengths.append(sizes[position])
    pieces = splitting.split(upstream, plain(lengths) or stack(lengths), position)
    return [*pieces, None]


ConcatV2 = Op(
    "ConcatV2",
    "values: N*T, axis: Tidx",
    "output: T",
    types={"T": dtypes.PLAIN, "Tidx": dtypes.INDICES},
    kernel=_concat,
    shape=_concat_shape,
    partial=followed(_concat, slice(-1)),
    lower=_lower_concat,
    saves="axis",
    gradient=_concat_gradient,
)


def concat(values: Any, axis: Any, name: str = "concat") -> Tensor:
    """The tensors joined along an axis that they have."""
    if not isinstance(values, list | tuple):
        values = [values]
    if len(values) == 1:
        if to_tensor(axis, dtypes.int32)._shape not in ((), None):
            raise ValueError(f"The axis of concat must be a scalar, not {axis!r}")
        return identity(values[0])
    if values and type(axis) is int and axis > -64:
        joined = _join_quickly(values, axis, None)
        if joined is not None:
            return joined
    return ConcatV2(*_siblings(values), indices.as_tensor(axis))


_axis_inserter = functools.lru_cache(KEPT)(_insert_axis)


def _pack(*parts: Array, axis: int) -> Array:
    return np.concatenate([*map(_axis_inserter(axis), parts)], axis)


def _pack_shape(*parts: Operand, axis: int) -> Shape:
    shape = functools.reduce(shapes.merge, [part.shape for part in parts])
    if shape is None:
        return None
    position = normalize_axis(axis, len(shape) + 1)
    return (*shape[:position], len(parts), *shape[position:])


def _lower_pack(m: Builder, *parts: Term, axis: int) -> Term:
    shape = _expanded(parts[0].shape, axis)
    return m.concat([m.reshape(part, shape) for part in parts], axis % len(shape))


Pack: Op = Op(
    "Pack",
    "values: N*T",
    "output: T",
    types={"T": dtypes.PLAIN},
    attrs={"axis": 0},
    kernel=_pack,
    shape=_pack_shape,
    partial=followed(_pack, slice(None)),
    lower=_lower_pack,
    gradient=lambda forward, upstream, needs: splitting.Unpack(
        upstream, num=len(needs), axis=forward.attrs["axis"]
    ),
)


def stack(values: Any, axis: Any = 0, name: str = "stack") -> Tensor:
    """Tensors of one shape, joined along a new axis."""
    if type(axis) is not int:
        axis = int_attribute(axis, "axis")
    if isinstance(values, TensorLike):
        if axis != 0:
            raise TypeError("stack takes a list of tensors, not a single tensor")
        return values._as_tensor()
    if isinstance(values, list | tuple) and values:
        joined = _join_quickly(values, axis, _axis_inserter(axis))
        if joined is not None:
            return joined
    if axis == 0 and not (
        isinstance(values, list | tuple) and any(isinstance(x, TensorLike) for x in values)
    ):
        try:
            return to_tensor(values)
        except (TypeError, ValueError):
            pass  # The op says better which values disagree.
    parts = _siblings(list(values))
    if parts and parts[0]._shape is not None:
        _check_axis(axis, len(parts[0]._shape) + 1)
    return Pack(*parts, axis=axis)


def unstack(value: Any, num: Any = None, axis: Any = 0, name: str = "unstack") -> list[Tensor]:
    """The slices of `value` along `axis`, without that axis. `num` is their number."""
    x = to_tensor(value)
    axis = int_attribute(axis, "axis")
    if num is None and x._shape is not None:
        _check_axis(axis, len(x._shape))
        num = x._shape[axis]
    if num is None:
        raise ValueError(f"Cannot infer the argument `num` from the shape {show(x._shape)}")
    return splitting.unpack(x, int_attribute(num, "num"), axis)


def _check_axis(axis: int, rank: int) -> None:
    if not -rank <= axis < rank:
        raise ValueError(f"The argument `axis` = {axis} is not in the range [{-rank}, {rank})")
