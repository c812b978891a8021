"""Surrounds a tensor with a constant, or with its own mirror image."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.attributes import Attr
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Forward, Op, Operand
from keenflow.core.shapes import Shape, Size, compatible, show
from keenflow.core.tensor import Array, Tensor, TensorLike
from keenflow.ops import batching, broadcasting, cast, comparison, creation, indices, reduce
from keenflow.ops.indices import Gradients
from keenflow.ops.measures import shape as shape_of
from keenflow.ops.slice_ops import Slice

__all__ = ["pad"]

Margins = list[tuple[Size, Size]]

_TYPES = {"T": dtypes.PLAIN, "Tpaddings": dtypes.INDICES}
_BATCH = batching.mapped("input", prepend={"paddings": [0, 0]})
# How many elements at the edge a mirror image leaves out.
_SKIPPED = {"REFLECT": 1, "SYMMETRIC": 0}


def paired(flat: Sequence[Size]) -> Margins:
    return list(zip(flat[::2], flat[1::2], strict=True))


def margins_of(paddings: Any, rank: int | None, name: str = "paddings") -> Margins | None:
    """The pairs in an operand or an array, checked. None if their number is unknown."""
    if not compatible(paddings.shape, (rank, 2)):
        raise invalid(f"{name} must have shape {show((rank, 2))}, not {show(paddings.shape)}")
    flat = paddings.ravel().tolist() if type(paddings) is np.ndarray else indices.flat(paddings)
    if flat is None:
        return None if rank is None else [(None, None)] * rank
    if any(size is not None and size < 0 for size in flat):
        raise invalid(f"{name} must not be negative: {show(flat)}")
    return paired(flat)


def grown(shape: Sequence[Size], margins: Margins, sign: int = 1) -> tuple[Size, ...]:
    return tuple(
        None if size is None or before is None or after is None else size + sign * (before + after)
        for size, (before, after) in zip(shape, margins, strict=True)
    )


def _padded_shape(x: Operand, paddings: Operand, *value: Operand, sign: int = 1) -> Shape:
    for operand in value:
        indices.require_scalar(operand.shape, "constant_values")
    margins = margins_of(paddings, None if x.shape is None else len(x.shape))
    if margins is None:
        return None
    return indices.as_shape(grown(x.shape or (None,) * len(margins), margins, sign))


def inside(shape: Sequence[int], margins: Margins) -> list[slice]:
    return [slice(at, at + size) for size, (at, _) in zip(shape, margins, strict=True)]


def framed(x: Array, margins: Margins, value: Any = None) -> Array:
    """`x` inside margins of `value`, or of zeros. Each element is written once."""
    shape = grown(x.shape, margins)
    if shape == x.shape:
        return x
    indices.check_room(shape, x.itemsize)
    if value is None:
        value = b"" if x.dtype.hasobject else 0
    result, spans = np.empty(shape, x.dtype), inside(x.shape, margins)
    result[tuple(spans)] = x
    for axis, span in enumerate(spans):
        result[(*spans[:axis], slice(span.start))] = value
        result[(*spans[:axis], slice(span.stop, None))] = value
    return result


# Pad and PadV2


def _pad(x: Array, paddings: Array, value: Array | None = None) -> Array:
    if value is not None:
        indices.require_scalar(value.shape, "constant_values")
    return framed(x, margins_of(paddings, x.ndim) or [], value)


def lower_frame(m: Builder, x: Term, margins: Margins) -> Term:
    return m.embed(x, grown(x.shape, margins), [at for at, _ in margins], [1] * len(margins))


def _lower_pad(m: Builder, x: Term, paddings: Term, value: Term | None = None) -> Term:
    margins = paired(m.ints(paddings))
    if value is None:
        return lower_frame(m, x, margins)
    result = lower_frame(m, x, margins)
    for axis, (size, (before, after)) in enumerate(zip(x.shape, margins, strict=True)):
        if before != 0 or after != 0:
            place = m.iota(result.shape, axis, dtypes.int64)
            low, high = (m.literal(at, dtypes.int64) for at in (before, before + size))
            result = m.select((place >= low) & (place < high), result, value)
    return result


def _pad_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    paddings = forward.inputs[1]
    sizes = cast.cast(indices.as_tensor(broadcasting.input_shape(forward, 0)), paddings._dtype)
    inner = Slice(upstream, paddings[:, 0], sizes)
    gradients: Gradients = [inner, None, None][: len(needs)]
    if len(needs) == 3 and needs[2]:
        is_inside = Pad(creation.ones(shape_of(inner), dtypes.bool), paddings)
        gradients[2] = reduce.reduce_sum(comparison.where(is_inside, 0, upstream))
    return gradients


def _constant_pad(name: str, inputs: str) -> Op:
    return Op(
        name,
        inputs,
        "output: T",
        types=_TYPES,
        kernel=_pad,
        shape=_padded_shape,
        lower=_lower_pad,
        saves="paddings",
        gradient=_pad_gradient,
        batch=_BATCH,
    )


Pad = _constant_pad("Pad", "input: T, paddings: Tpaddings")
PadV2 = _constant_pad("PadV2", "input: T, paddings: Tpaddings, constant_values: T")


# MirrorPad and its transpose


def _check_mirror(shape: Sequence[Size], margins: Margins, mode: str) -> None:
    if mode not in _SKIPPED:
        raise invalid(f"mode must be 'REFLECT' or 'SYMMETRIC', not {mode!r}")
    for size, pair in zip(shape, margins, strict=True):
        for margin in pair:
            if size is not None and margin is not None and 0 < margin > size - _SKIPPED[mode]:
                raise invalid(f"A {mode} padding of {margin} is too wide for a size of {size}")


def _mirror_shape(x: Operand, paddings: Operand, mode: str, sign: int = 1) -> Shape:
    result = _padded_shape(x, paddings, sign=sign)
    inner = x.shape if sign > 0 else result
    if inner is not None:
        _check_mirror(inner, margins_of(paddings, len(inner)) or [], mode)
    return result


def _images(size: Size, before: Size, after: Size, mode: str) -> list[tuple[Size, Size, Size]]:
    """For each margin: where it starts, where its source starts once padded, and its width."""
    skipped, end = _SKIPPED[mode], before + size
    both = [(0, before + skipped, before), (end, end - skipped - after, after)]
    return [image for image in both if image[2] != 0]


def _mirror_pad(x: Array, paddings: Array, mode: str) -> Array:
    margins = margins_of(paddings, x.ndim) or []
    _check_mirror(x.shape, margins, mode)
    result = framed(x, margins)
    for axis, (size, pair) in enumerate(zip(x.shape, margins, strict=True)):
        view = result.swapaxes(0, axis)
        for at, source, width in _images(size, *pair, mode):
            view[at : at + width] = view[source : source + width][::-1]
    return result


def _mirror_pad_grad(x: Array, paddings: Array, mode: str) -> Array:
    margins = margins_of(paddings, x.ndim) or []
    shape = indices.as_shape(grown(x.shape, margins, -1)) or ()
    _check_mirror(shape, margins, mode)
    result = x.copy()
    for axis, (size, pair) in enumerate(zip(shape, margins, strict=True)):
        view = result.swapaxes(0, axis)
        for at, source, width in _images(size, *pair, mode):
            view[source : source + width] += view[at : at + width][::-1]
    return result[tuple(inside(shape, margins))]


def along(m: Builder, x: Term, axis: int, start: Size, count: Size, step: int = 1) -> Term:
    """A slice of one axis."""
    starts, sizes, steps = [0] * len(x.shape), list(x.shape), [1] * len(x.shape)
    starts[axis], sizes[axis], steps[axis] = start, count, step
    return m.slice(x, starts, sizes, steps)


def _lower_mirror_pad(m: Builder, x: Term, paddings: Term, mode: str) -> Term:
    for axis, (before, after) in enumerate(paired(m.ints(paddings))):
        parts = [x]
        if before != 0:
            parts.insert(0, along(m, x, axis, before - 1 + _SKIPPED[mode], before, -1))
        if after != 0:
            parts.append(along(m, x, axis, x.shape[axis] - 1 - _SKIPPED[mode], after, -1))
        x = m.concat(parts, axis) if len(parts) > 1 else x
    return x


def _lower_mirror_pad_grad(m: Builder, x: Term, paddings: Term, mode: str) -> Term:
    for axis, (before, after) in enumerate(paired(m.ints(paddings))):
        size = x.shape[axis] - before - after
        total = along(m, x, axis, before, size)
        for at, source, width in _images(size, before, after, mode):
            starts = [source - before if each == axis else 0 for each in range(len(x.shape))]
            image = along(m, x, axis, at + width - 1, width, -1)
            total = total + m.embed(image, total.shape, starts, [1] * len(starts))
        x = total
    return x


def _mirror(name: str, dtypes_of_input: Any, sign: int, **rules: Any) -> Op:
    def gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
        transposed = MirrorPadGrad if sign > 0 else MirrorPad
        return [transposed(upstream, forward.inputs[1], **forward.attrs), None]

    return Op(
        name,
        "input: T, paddings: Tpaddings",
        "output: T",
        types={**_TYPES, "T": dtypes_of_input},
        attrs={"mode": Attr("string")},
        shape=lambda x, paddings, mode: _mirror_shape(x, paddings, mode, sign),
        saves="paddings",
        gradient=gradient,
        batch=_BATCH,
        **rules,
    )


MirrorPad: Op = _mirror("MirrorPad", dtypes.PLAIN, 1, kernel=_mirror_pad, lower=_lower_mirror_pad)
MirrorPadGrad: Op = _mirror(
    "MirrorPadGrad", dtypes.NUMBERS, -1, kernel=_mirror_pad_grad, lower=_lower_mirror_pad_grad
)


def pad(
    tensor: Any,
    paddings: Any,
    mode: str = "CONSTANT",
    constant_values: Any = 0,
    name: str | None = None,
) -> Tensor:
    """`tensor` with `paddings[i]`, a pair, more elements before and after it along axis `i`."""
    x, mode = to_tensor(tensor), mode.upper()
    if mode in _SKIPPED:
        return MirrorPad(x, paddings, mode=mode)
    if mode != "CONSTANT":
        raise ValueError(f"`mode` must be 'CONSTANT', 'REFLECT' or 'SYMMETRIC', not {mode!r}")
    is_plain = not isinstance(constant_values, TensorLike) and np.ndim(constant_values) == 0
    if is_plain and constant_values == 0:
        return Pad(x, paddings)
    return PadV2(x, paddings, constant_values)
