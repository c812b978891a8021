"""Reorders a tensor along its axes: backwards, or rotated."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.attributes import Attr
from keenflow.core.composite_tensors import overloaded
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Forward, Op, Operand
from keenflow.core.shapes import Shape, Size, normalize_axis, show
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import batching, indices
from keenflow.ops.indices import Gradients, followed, int_attribute
from keenflow.ops.padding import along

__all__ = ["reverse", "reverse_sequence", "roll"]


def _reversal(name: str, inputs: str, **rules: Any) -> Op:
    """Declares an op that is its own inverse, and so its own gradient."""

    def gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
        return [op(upstream, forward.inputs[1], **forward.attrs), None]

    op = Op(name, inputs, "output: T", gradient=gradient, **rules)
    return op


# ReverseV2 and Reverse


def _distinct(axes: Sequence[Size], rank: int) -> list[int]:
    found = [normalize_axis(int(axis), rank) for axis in axes if axis is not None]
    if len(set(found)) < len(found):
        raise invalid(f"An axis is given more than once: {show(axes)}")
    return found


def _reverse(x: Array, axis: Array) -> Array:
    if axis.ndim != 1:
        raise ValueError
    return np.flip(x, tuple(_distinct(axis.tolist(), x.ndim))) if x.ndim else x


def _reverse_shape(x: Operand, axis: Operand) -> Shape:
    axes = indices.vector(axis, "axis")
    if axes and x.shape:
        _distinct(axes, len(x.shape))
    return x.shape


def _lower_reverse(m: Builder, x: Term, axis: Term) -> Term:
    for each in _distinct(m.ints(axis), len(x.shape)) if x.shape else ():
        if x.shape[each] != 0:
            x = along(m, x, each, x.shape[each] - 1, x.shape[each], -1)
    return x


ReverseV2 = _reversal(
    "ReverseV2",
    "tensor: T, axis: Tidx",
    types={"T": dtypes.PLAIN, "Tidx": dtypes.INDICES},
    kernel=_reverse,
    shape=_reverse_shape,
    partial=followed(_reverse),
    lower=_lower_reverse,
    saves="axis",
    batch=batching.mapped(axes="axis"),
)


def _flagged_shape(x: Any, dims: Any) -> Shape:
    if not shapes.compatible(dims.shape, (None if x.shape is None else len(x.shape),)):
        raise invalid(f"dims, of shape {show(dims.shape)}, needs one flag for each axis")
    rank = (dims.shape or (None,))[0]
    return shapes.merge(x.shape, None if rank is None else (None,) * rank)


def _reverse_flagged(x: Array, dims: Array) -> Array:
    _flagged_shape(x, dims)
    return _reverse(x, np.flatnonzero(dims))


Reverse = _reversal(
    "Reverse",
    "tensor: T, dims: bool",
    types={"T": dtypes.PLAIN},
    kernel=_reverse_flagged,
    shape=_flagged_shape,
    saves="dims",
)


@overloaded
def reverse(tensor: Any, axis: Any, name: str | None = None) -> Tensor:
    """`tensor` backwards along each of the axes in the vector `axis`."""
    return ReverseV2(to_tensor(tensor), indices.as_tensor(axis))


# ReverseSequence


def _sequence_shape(x: Any, lengths: Any, seq_dim: int, batch_dim: int) -> Shape:
    indices.require_vector(lengths.shape, "seq_lengths")
    if x.shape is None:
        return None
    if seq_dim == batch_dim or not all(0 <= axis < len(x.shape) for axis in (seq_dim, batch_dim)):
        raise invalid(
            f"seq_dim = {seq_dim} and batch_dim = {batch_dim} must be two axes of {show(x.shape)}"
        )
    (count,) = shapes.merge((x.shape[batch_dim],), lengths.shape) or (None,)
    return (*x.shape[:batch_dim], count, *x.shape[batch_dim + 1 :])


def _reverse_sequence(x: Array, lengths: Array, seq_dim: int, batch_dim: int) -> Array:
    _sequence_shape(x, lengths, seq_dim, batch_dim)
    longest = x.shape[seq_dim]
    if lengths.size and not 0 <= lengths.min() <= lengths.max() <= longest:
        raise invalid(f"seq_lengths must be in the range [0, {longest}]")
    steps, ends = np.arange(longest), lengths[:, None]
    sources = np.where(steps < ends, ends - 1 - steps, steps)
    rows = np.moveaxis(x, (batch_dim, seq_dim), (0, 1))
    return np.moveaxis(rows[np.arange(len(rows))[:, None], sources], (0, 1), (batch_dim, seq_dim))


ReverseSequence = _reversal(
    "ReverseSequence",
    "input: T, seq_lengths: Tlen",
    types={"T": dtypes.PLAIN, "Tlen": dtypes.INDICES},
    attrs={"seq_dim": Attr("int"), "batch_dim": 0},
    kernel=_reverse_sequence,
    shape=_sequence_shape,
    saves="seq_lengths",
    batch=batching.mapped("input", axes="seq_dim batch_dim"),
)


def reverse_sequence(
    input: Any,
    seq_lengths: Any,
    seq_axis: Any = None,
    batch_axis: Any = None,
    name: str | None = None,
) -> Tensor:
    """Reverses the first `seq_lengths[i]` steps of each sequence `i`."""
    return ReverseSequence(
        input,
        seq_lengths,
        seq_dim=int_attribute(seq_axis, "seq_axis"),
        batch_dim=int_attribute(batch_axis or 0, "batch_axis"),
    )


# Roll


def _roll_shape(x: Any, shift: Any, axis: Any) -> Shape:
    if x.shape == ():
        raise invalid("A scalar cannot be rolled")
    if len(shift.shape or axis.shape or ()) > 1 or not shapes.compatible(shift.shape, axis.shape):
        raise invalid(
            f"shift {show(shift.shape)} and axis {show(axis.shape)} must be two scalars, or two "
            "vectors of one length"
        )
    shape: Shape = x.shape
    return shape


def _roll(x: Array, shift: Array, axis: Array) -> Array:
    _roll_shape(x, shift, axis)
    axes = [normalize_axis(each, x.ndim) for each in axis.ravel().tolist()]
    return np.roll(x, shift.ravel().tolist(), axes) if axes else x


def _lower_roll(m: Builder, x: Term, shift: Term, axis: Term) -> Term:
    for distance, each in zip(m.ints(shift), m.ints(axis), strict=True):
        each = normalize_axis(int(each), len(x.shape))
        size = x.shape[each]
        if size != 0 and (moved := int(distance) % int(size)):
            parts = along(m, x, each, size - moved, moved), along(m, x, each, 0, size - moved)
            x = m.concat(parts, each)
    return x


Roll: Op = Op(
    "Roll",
    "input: T, shift: Tshift, axis: Taxis",
    "output: T",
    types={"T": dtypes.PLAIN, "Tshift": dtypes.INDICES, "Taxis": dtypes.INDICES},
    kernel=_roll,
    shape=_roll_shape,
    lower=_lower_roll,
    saves="shift axis",
    gradient=lambda forward, upstream, needs: [
        Roll(upstream, -forward.inputs[1], forward.inputs[2]),
        *(None, None),
    ],
    batch=batching.mapped("input", axes="axis"),
)


def roll(input: Any, shift: Any, axis: Any, name: str | None = None) -> Tensor:
    """Moves the elements `shift` places along `axis`. Those that pass the end start over."""
    return Roll(to_tensor(input), indices.as_tensor(shift), indices.as_tensor(axis))
