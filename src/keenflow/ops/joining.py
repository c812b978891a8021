"""Ops that join several tensors into one."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.composite_tensors import NotDense
from keenflow.core.convert import dtype_among, to_tensor
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Forward, Op, Operand
from keenflow.core.shapes import Shape, normalize_axis, show
from keenflow.core.state import local
from keenflow.core.tensor import Array, EagerTensor, Tensor, TensorLike, wrap
from keenflow.ops import batching, broadcasting, cast, indices, splitting
from keenflow.ops.indices import KEPT, Gradients, followed, int_attribute, plain
from keenflow.ops.movement import Kernel, expanded, identity, insert_axis, reshape

__all__ = ["concat", "stack"]


def _siblings(values: Sequence[Any]) -> list[Tensor]:
    """Tensors for a list argument. Plain values take the dtype of its first tensor or value."""
    dtype = dtype_among(values)
    tensors = []
    for value in values:
        tensor = value._as_tensor() if isinstance(value, TensorLike) else to_tensor(value, dtype)
        dtype = dtype or tensor._dtype
        tensors.append(tensor)
    return tensors


def _join_quickly(values: Sequence[Any], axis: int, prepare: Kernel | None) -> Tensor | None:
    """The concatenation of eager tensors that no tape tracks; None leaves it to the op."""
    if not local.state.plain or type(values[0]) is not EagerTensor:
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
    batch=batching.mapped(axes="axis"),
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
    try:
        return ConcatV2(*_siblings(values), indices.as_tensor(axis))
    except NotDense as refusal:
        return refusal.retry("concat", values, axis)


_axis_inserter = functools.lru_cache(KEPT)(insert_axis)


def _pack(*parts: Array, axis: int) -> Array:
    if not (axis or parts[0].ndim or parts[0].dtype.hasobject):
        return np.array(parts)
    return np.concatenate([*map(_axis_inserter(axis), parts)], axis)


def _pack_shape(*parts: Operand, axis: int) -> Shape:
    shape = functools.reduce(shapes.merge, [part.shape for part in parts])
    if shape is None:
        return None
    position = normalize_axis(axis, len(shape) + 1)
    return (*shape[:position], len(parts), *shape[position:])


def _lower_pack(m: Builder, *parts: Term, axis: int) -> Term:
    shape = expanded(parts[0].shape, axis)
    return m.concat([m.reshape(part, shape) for part in parts], axis % len(shape))


Pack: Op = Op(
    "Pack",
    "values: N*T",
    "output: T",
    types={"T": dtypes.VALUES},
    attrs={"axis": 0},
    kernel=_pack,
    shape=_pack_shape,
    partial=followed(_pack, slice(None)),
    lower=_lower_pack,
    batch=batching.mapped(axes="axis"),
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
    try:
        parts = _siblings(list(values))
    except NotDense as refusal:
        return refusal.retry("stack", values, axis)
    if parts and parts[0]._shape is not None:
        indices.check_axis(axis, len(parts[0]._shape) + 1)
    return Pack(*parts, axis=axis)
