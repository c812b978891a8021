"""Ops that cut a tensor into several along one axis."""

import numbers
from collections.abc import Sequence
from typing import Any

from keenflow.core import dtypes, shapes
from keenflow.core.composite_tensors import overloaded
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.kernels import name_op
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import REQUIRED, Forward, Op, Operand
from keenflow.core.shapes import Shape, Size, normalize_axis, show
from keenflow.core.state import local
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import batching, broadcasting, creation, indices, joining
from keenflow.ops.indices import Gradients, followed, int_attribute

__all__ = ["split", "unstack"]

# Each piece is a Python object, so a count beyond this is a mistake that would exhaust memory.
_MAX_PIECES = 1 << 24


def _check_count(op: Op, count: int, least: int) -> None:
    if not least <= count <= _MAX_PIECES:
        message = f"The number of pieces must be in [{least}, {_MAX_PIECES}], but is {count}"
        error = name_op(invalid(message), op)
        raise error if local.state.context is None else ValueError(error.message)


def _cut(x: Array, axis: int, lengths: Sequence[int]) -> list[Array]:
    skipped = (slice(None),) * axis
    pieces, start = [], 0
    for length in lengths:
        pieces.append(x[(*skipped, slice(start, start + length))])
        start += length
    return pieces


def _with_length(shape: Sequence[Size], axis: int, length: Size) -> tuple[Size, ...]:
    return (*shape[:axis], length, *shape[axis + 1 :])


def _lower_cut(m: Builder, x: Term, axis: int, lengths: Sequence[Size]) -> list[Term]:
    rank = len(x.shape)
    pieces, start = [], 0
    for length in lengths:
        starts = _with_length((0,) * rank, axis, start)
        pieces.append(m.slice(x, starts, _with_length(x.shape, axis, length), (1,) * rank))
        start = start + length
    return pieces


def _zeros_for_unused(upstream: Sequence[Tensor | None]) -> Sequence[Tensor | None]:
    """The gradients of pieces of one shape."""
    if all(gradient is not None for gradient in upstream):
        return upstream
    zeros = creation.zeros_like(next(gradient for gradient in upstream if gradient is not None))
    return [zeros if gradient is None else gradient for gradient in upstream]


# Unpack


def _unpacked_axis(shape: tuple[Size, ...], num: int, axis: int) -> int:
    axis = normalize_axis(axis, len(shape))
    if shape[axis] is not None and shape[axis] != num:
        raise invalid(f"Axis {axis} of shape {show(shape)} must have size {num}")
    return axis


def _unpack(x: Array, num: int, axis: int) -> list[Array]:
    skipped: Any = (slice(None),) * _unpacked_axis(x.shape, num, axis)
    return [x[(*skipped, index, ...)] for index in range(num)]


def _unpack_shape(x: Operand, num: int, axis: int) -> list[Shape]:
    if x.shape is None:
        return [None] * num
    axis = _unpacked_axis(x.shape, num, axis)
    return [x.shape[:axis] + x.shape[axis + 1 :]] * num


def _lower_unpack(m: Builder, x: Term, num: int, axis: int) -> list[Term]:
    axis %= len(x.shape)
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    return [m.reshape(piece, shape) for piece in _lower_cut(m, x, axis, [1] * num)]


Unpack: Op = Op(
    "Unpack",
    "value: T",
    "output: num*T",
    types={"T": dtypes.VALUES},
    attrs={"num": REQUIRED, "axis": 0},
    kernel=_unpack,
    shape=_unpack_shape,
    partial=followed(_unpack),
    lower=_lower_unpack,
    batch=batching.mapped(axes="axis"),
    gradient=lambda forward, upstream, needs: [
        joining.Pack(*_zeros_for_unused(upstream), axis=forward.attrs["axis"])
    ],
)


def unstack(value: Any, num: Any = None, axis: Any = 0, name: str = "unstack") -> list[Tensor]:
    """The slices of `value` along `axis`, without that axis. `num` is their number."""
    x = to_tensor(value)
    axis = int_attribute(axis, "axis")
    if num is None and x._shape is not None:
        indices.check_axis(axis, len(x._shape))
        num = x._shape[axis]
    if num is None:
        raise ValueError(f"Cannot infer the argument `num` from the shape {show(x._shape)}")
    count = int_attribute(num, "num")
    _check_count(Unpack, count, 0)
    return list(Unpack(x, num=count, axis=axis))


# Split and SplitV


def _equal_lengths(size: Size, count: int) -> list[Size]:
    if count < 1 or (size is not None and size % count != 0):
        raise invalid(f"An axis of size {size} cannot be split evenly into {count} pieces")
    return [None if size is None else size // count] * count


def _given_lengths(size: Size, lengths: Sequence[Size]) -> list[Size]:
    """`lengths` with its -1 worked out, as far as `size` allows."""
    free = [i for i, length in enumerate(lengths) if length is not None and length < 0]
    if len(free) > 1 or (free and lengths[free[0]] != -1):
        raise invalid(f"Sizes must not be negative, but for a single -1: {show(lengths)}")
    result: list[Size] = [None if i in free else length for i, length in enumerate(lengths)]
    if size is not None and shapes.is_known(tuple(lengths)):
        left = size - sum(length for length in result if length is not None)
        if left < 0 if free else left != 0:
            raise invalid(f"The sizes {show(lengths)} do not add up to the axis's size {size}")
        if free:
            result[free[0]] = left
    return result


def _split(axis: Array, x: Array, num_split: int) -> list[Array]:
    indices.require_scalar(axis.shape, "split_dim")
    position = normalize_axis(axis.item(), x.ndim)
    return _cut(x, position, _equal_lengths(x.shape[position], num_split))


def _split_v(x: Array, lengths: Array, axis: Array, num_split: int) -> list[Array]:
    if lengths.shape != (num_split,) or axis.ndim > 1:
        raise ValueError
    position = normalize_axis(axis.item(), x.ndim)
    return _cut(x, position, _given_lengths(x.shape[position], lengths.tolist()))


def _piece_shapes(x: Operand, axis: Operand, count: int, lengths: Any) -> list[Shape]:
    position = indices.single(axis, "split_dim")
    if x.shape is None:
        return [None] * count
    if position is None:
        return [(None,) * len(x.shape)] * count
    position = normalize_axis(int(position), len(x.shape))
    return [_with_length(x.shape, position, length) for length in lengths(x.shape[position])]


def _split_shape(axis: Operand, x: Operand, num_split: int) -> list[Shape]:
    indices.require_scalar(axis.shape, "split_dim")
    return _piece_shapes(x, axis, num_split, lambda size: _equal_lengths(size, num_split))


def _split_v_shape(x: Operand, sizes: Operand, axis: Operand, num_split: int) -> list[Shape]:
    if not shapes.compatible(sizes.shape, (num_split,)):
        raise invalid(f"size_splits must have shape [{num_split}], not {show(sizes.shape)}")
    lengths = indices.flat(sizes) or [None] * num_split
    return _piece_shapes(x, axis, num_split, lambda size: _given_lengths(size, lengths))


def _lower_split(m: Builder, axis: Term, x: Term, num_split: int) -> list[Term]:
    position = int(m.ints(axis)[0]) % len(x.shape)
    return _lower_cut(m, x, position, _equal_lengths(x.shape[position], num_split))


def _lower_split_v(m: Builder, x: Term, sizes: Term, axis: Term, num_split: int) -> list[Term]:
    position = int(m.ints(axis)[0]) % len(x.shape)
    return _lower_cut(m, x, position, _given_lengths(x.shape[position], m.ints(sizes)))


def _split_gradient(forward: Forward, upstream: Any, needs: Sequence[bool]) -> Gradients:
    return [None, joining.concat(_zeros_for_unused(upstream), forward.inputs[0])]


def _split_v_gradient(forward: Forward, upstream: Any, needs: Sequence[bool]) -> Gradients:
    _, sizes, axis = forward.inputs
    used = [gradient for gradient in upstream if gradient is not None]
    if len(used) < len(upstream):
        whole = creation.zeros(broadcasting.input_shape(forward, 0), used[0]._dtype)
        zeros = SplitV(whole, sizes, axis, **forward.attrs)
        upstream = [zero if g is None else g for g, zero in zip(upstream, zeros, strict=True)]
    return [upstream[0] if len(upstream) == 1 else joining.concat(upstream, axis), None, None]


Split = Op(
    "Split",
    "split_dim: int32, value: T",
    "output: num_split*T",
    types={"T": dtypes.PLAIN},
    attrs={"num_split": REQUIRED},
    kernel=_split,
    shape=_split_shape,
    partial=followed(_split, slice(1, 2)),
    lower=_lower_split,
    saves="split_dim",
    gradient=_split_gradient,
    batch=batching.mapped(axes="split_dim"),
    keywords={"split_dim": "axis"},
)

SplitV = Op(
    "SplitV",
    "value: T, size_splits: Tlen, split_dim: int32",
    "output: num_split*T",
    types={"T": dtypes.PLAIN, "Tlen": dtypes.INDICES | {dtypes.int8}},
    attrs={"num_split": REQUIRED},
    kernel=_split_v,
    shape=_split_v_shape,
    partial=followed(_split_v),
    lower=_lower_split_v,
    saves="size_splits split_dim",
    gradient=_split_v_gradient,
    batch=batching.mapped("value", axes="split_dim"),
    keywords={"split_dim": "axis"},
)


@overloaded
def split(
    value: Any, num_or_size_splits: Any, axis: Any = 0, num: Any = None, name: str = "split"
) -> list[Tensor]:
    """`value` cut along `axis`: into so many equal pieces, or into pieces of the given sizes.

    One size may be -1: whatever is left. `num` is the number of sizes, if a trace cannot tell it.
    """
    position = indices.cached(axis) if type(axis) is int else to_tensor(axis, dtypes.int32)
    if isinstance(num_or_size_splits, numbers.Integral):
        count = int(num_or_size_splits)
        _check_count(Split, count, 1)
        return list(Split(position, to_tensor(value), num_split=count))
    sizes = indices.as_tensor(num_or_size_splits)
    if sizes._shape == ():
        raise ValueError(f"num_or_size_splits must be an int or a vector: {num_or_size_splits!r}")
    if num is None and sizes._shape is not None:
        num = sizes._shape[0]
    if num is None:
        raise ValueError(f"Cannot infer the argument `num` from the shape {show(sizes._shape)}")
    count = int_attribute(num, "num")
    _check_count(SplitV, count, 1)
    return list(SplitV(to_tensor(value), sizes, position, num_split=count))
