"""The ops that take a regular part of a tensor, and the one that puts such a part back."""

import builtins
import functools
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from keenflow.core import dtypes
from keenflow.core.convert import dtype_among, to_tensor
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, NotLowered, Term
from keenflow.core.op import Forward, Op, Operand
from keenflow.core.shapes import Shape, Size, compatible, show
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import batching, broadcasting, cast, creation, indices, measures, place_lowerings
from keenflow.ops.indices import Gradients, followed, int_attribute

__all__ = ["slice", "strided_slice"]

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
_BOUND_DTYPES = dtypes.INDICES | {dtypes.int16}

# A bound that a trace does not know. None is taken: as in a Python slice, it means "to the end".
_UNKNOWN: Any = object()
_WHOLE = builtins.slice(None)


def _decode(
    begin: Sequence[Size],
    end: Sequence[Size],
    strides: Sequence[Size],
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> tuple[Any, ...]:
    """The Python subscript that the bounds and the masks stand for, with exactly one ellipsis."""
    if not len(begin) == len(end) == len(strides):
        raise invalid(
            f"begin, end and strides must be of one length: {show(begin)}, {show(end)} and "
            f"{show(strides)}"
        )
    if ellipsis_mask & (ellipsis_mask - 1):
        raise invalid("A subscript may have only one ellipsis")
    entries: list[Any] = []
    for position, bounds in enumerate(zip(begin, end, strides, strict=True)):
        start, stop, step = [_UNKNOWN if bound is None else bound for bound in bounds]
        bit = 1 << position
        if ellipsis_mask & bit:
            entries.append(...)
        elif new_axis_mask & bit:
            entries.append(None)
        elif step is not _UNKNOWN and step == 0:
            raise invalid(f"strides[{position}] must not be zero")
        elif shrink_axis_mask & bit:
            if step is not _UNKNOWN and step < 0:
                raise invalid(f"strides[{position}] is {step}, but must be positive for an index")
            entries.append(start)
        else:
            start, stop = None if begin_mask & bit else start, None if end_mask & bit else stop
            entries.append(builtins.slice(start, stop, step))
    return (*entries, ...) if not ellipsis_mask % (1 << len(entries)) else tuple(entries)


class _Window(NamedTuple):
    """What a subscript takes from each axis, and the shape that it gives the result."""

    starts: list[Size]
    counts: list[Size]
    steps: list[int]
    shape: list[Size]


def _window(shape: Sequence[Size], entries: Sequence[Any]) -> _Window:
    named = sum(entry is not None and entry is not ... for entry in entries)
    if named > len(shape):
        raise invalid(f"{named} indices are too many for a tensor of shape {show(shape)}")
    window = _Window([], [], [], [])
    for written in entries:
        for entry in [_WHOLE] * (len(shape) - named) if written is ... else [written]:
            if entry is None:
                window.shape.append(1)
                continue
            axis = len(window.starts)
            if type(entry) is builtins.slice:
                start, count, step = _span(shape[axis], entry)
                window.shape.append(count)
            else:
                start, count, step = _place(shape[axis], entry, axis), 1, 1
            window.starts.append(start)
            window.counts.append(count)
            window.steps.append(step)
    return window


def _place(size: Size, index: Size, axis: int) -> Size:
    if size is None or index is _UNKNOWN:
        return None
    place = index + size if index < 0 else index
    if place < 0 or place >= size:
        raise invalid(f"Index {index} is out of bounds for axis {axis}, of size {size}")
    return place


def _span(size: Size, entry: builtins.slice) -> tuple[Size, Size, int]:
    """`slice.indices`, as a start, a count and a step, for a size that may be symbolic."""
    if size is None or any(bound is _UNKNOWN for bound in (entry.start, entry.stop, entry.step)):
        return None, None, 1
    step = 1 if entry.step is None else int(entry.step)
    if entry.start is None and entry.stop is None and step == 1:
        return 0, size, 1
    lowest, highest = (0, size) if step > 0 else (-1, size - 1)

    def clamp(bound: Size, default: Size) -> Size:
        if bound is None:
            return default
        if bound < 0:
            return lowest if bound + size < lowest else bound + size
        return highest if bound > highest else bound

    start = clamp(entry.start, lowest if step > 0 else highest)
    stop = clamp(entry.stop, highest if step > 0 else lowest)
    distance = stop - start if step > 0 else start - stop
    if distance <= 0:
        return 0, 0, 1
    return start, distance if abs(step) == 1 else (distance - 1) // abs(step) + 1, step


_decoded = functools.lru_cache(indices.KEPT)(_decode)


def subscript(bounds: Sequence[Array], masks: dict[str, int]) -> tuple[Any, ...]:
    begin, end, strides = bounds
    if not begin.ndim == end.ndim == strides.ndim == 1:
        raise ValueError
    return _decoded((*begin.tolist(),), (*end.tolist(),), (*strides.tolist(),), **masks)


def sliced_shape(shape: Shape, bounds: Sequence[Operand], masks: dict[str, int]) -> Shape:
    begin, end, strides = map(indices.vector, bounds, ("begin", "end", "strides"))
    if begin is None or end is None or strides is None:
        return None
    entries = _decode(begin, end, strides, **masks)
    return None if shape is None else tuple(_window(shape, entries).shape)


def _lowered_window(
    m: Builder, shape: Sequence[Size], bounds: Sequence[Term], masks: dict[str, int]
) -> tuple[_Window, dict[int, Term]]:
    """The window keeps each axis whose index is data. Those indices, checked, come by its axes."""
    try:
        begin, end = map(m.ints, bounds[:2])
    except NotLowered:
        begin, end = map(m.entries, bounds[:2])
    entries = _decode(begin, end, m.ints(bounds[2]), **masks)
    spans = [entry for entry in entries if type(entry) is builtins.slice]
    if any(_is_term(bound) for span in spans for bound in (span.start, span.stop)):
        raise NotLowered
    window = _window(shape, [_WHOLE if _is_term(entry) else entry for entry in entries])
    kept = [x for x in entries if x is None or x is ... or type(x) is builtins.slice or _is_term(x)]
    chosen, skipped = {}, 0
    for place, entry in enumerate(kept):
        if entry is ...:
            skipped = len(window.shape) - len(kept)
        elif _is_term(entry):
            index, size = place_lowerings.widened(m, entry), window.shape[place + skipped]
            index = m.select(index >= 0, index, index + size)
            chosen[place + skipped] = place_lowerings.checked(m, index, size)
    return window, chosen


def _is_term(entry: Any) -> bool:
    return hasattr(entry, "shape") and not hasattr(entry, "__index__")


def _whole_batch(**entries: Any) -> batching.Rule:
    """The batch rule that puts a `:` before the subscript."""
    rule = batching.mapped(prepend={"begin": 0, "end": 0, "strides": 1, **entries})

    def batch_rule(batch: batching.Batch) -> Any:
        masks = {name: mask << 1 | (name in _MASKS[:2]) for name, mask in batch.attrs.items()}
        return rule(batch._replace(attrs=masks))

    return batch_rule


# StridedSlice


def _strided_slice(x: Array, *bounds: Array, **masks: int) -> Array:
    part: Array = x[subscript(bounds, masks)]
    return part


def _lower_strided_slice(m: Builder, x: Term, *bounds: Term, **masks: int) -> Term:
    (starts, counts, steps, shape), chosen = _lowered_window(m, x.shape, bounds, masks)
    part = m.reshape(m.slice(x, starts, counts, steps), shape)
    for axis, index in reversed(chosen.items()):
        part = m.gather(part, axis, index)
    return part


def _scatter_back(
    forward: Forward, bounds: Sequence[Tensor], upstream: Tensor, **masks: int
) -> Tensor:
    """Zeros in the shape of the op's first input, with `upstream` within `bounds`."""
    shape = indices.as_tensor(broadcasting.input_shape(forward, 0))
    arguments = [shape, *bounds]
    if shape._dtype is not bounds[0]._dtype:
        arguments = [cast.cast(argument, dtypes.int64) for argument in arguments]
    return StridedSliceGrad(*arguments, upstream, **masks)


def _strided_slice_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    return [_scatter_back(forward, forward.inputs[1:], upstream, **forward.attrs), None, None, None]


StridedSlice = Op(
    "StridedSlice",
    "input: T, begin: Index, end: Index, strides: Index",
    "output: T",
    types={"T": dtypes.PLAIN, "Index": _BOUND_DTYPES},
    attrs=dict.fromkeys(_MASKS, 0),
    kernel=_strided_slice,
    specialize=lambda *bounds, **masks: itemgetter(subscript(bounds, masks)),
    shape=lambda x, *bounds, **masks: sliced_shape(x.shape, bounds, masks),
    partial=followed(_strided_slice),
    lower=_lower_strided_slice,
    saves="begin end strides",
    gradient=_strided_slice_gradient,
    batch=_whole_batch(),
)


def _bound_tensors(*values: Any) -> list[Tensor]:
    """Tensors for inputs that share an index dtype: that of a tensor among them, or the widest."""
    dtype = dtype_among(values)
    tensors = [indices.as_tensor(value) for value in values]
    if dtype is None and any(tensor._dtype is dtypes.int64 for tensor in tensors):
        dtype = dtypes.int64
    return [
        tensor if dtype in (None, tensor._dtype) else to_tensor(value, hint=dtype)
        for tensor, value in zip(tensors, values, strict=True)
    ]


def strided_slice(
    input_: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
    name: str | None = None,
) -> Tensor:
    """`input_[begin[0]:end[0]:strides[0], ...]`. Bit `i` of a mask changes entry `i`.

    In their order, the masks leave out its start, leave out its end, or make it `...`, `None` or
    the index `begin[i]`. With a variable as `var`, the result's `assign` writes to its slice.
    """
    if strides is None:
        bounds = _bound_tensors(begin, end)
        bounds.append(creation.ones_like(bounds[0]))
    else:
        bounds = _bound_tensors(begin, end, strides)
    masks = map(
        int_attribute,
        (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask),
        _MASKS,
    )
    attrs = dict(zip(_MASKS, masks, strict=True))
    part: Tensor = StridedSlice(to_tensor(input_), *bounds, **attrs)
    if var is not None:
        part._sliced_from = var, lambda: (bounds, attrs)
    return part


# StridedSliceGrad


def _strided_slice_grad(shape: Array, *arrays: Array, **masks: int) -> Array:
    *bounds, part = arrays
    if shape.ndim != 1:
        raise ValueError
    result = indices.zeros(shape.tolist(), part.dtype)
    place = result[subscript(bounds, masks)]
    if place.shape != part.shape:
        raise ValueError
    place[...] = part
    return result


def _strided_slice_grad_shape(shape: Operand, *operands: Operand, **masks: int) -> Shape:
    *bounds, part = operands
    result = indices.as_shape(indices.vector(shape, "shape"))
    expected = sliced_shape(result, bounds, masks)
    if not compatible(expected, part.shape):
        raise invalid(f"dy has shape {show(part.shape)}, but the slice has {show(expected)}")
    return result


def _lower_strided_slice_grad(m: Builder, shape: Term, *terms: Term, **masks: int) -> Term:
    *bounds, part = terms
    sizes = m.ints(shape)
    (starts, counts, steps, kept), chosen = _lowered_window(m, sizes, bounds, masks)
    if chosen and part.shape != tuple(n for axis, n in enumerate(kept) if axis not in chosen):
        raise NotLowered
    for axis, index in chosen.items():
        wider = (*part.shape[:axis], kept[axis], *part.shape[axis:])
        part = m.put(m.broadcast(m.literal(0, part.dtype), wider), axis, index, part)
    part = m.reshape(part, counts)
    is_whole = chosen and counts == sizes and all(step == 1 for step in steps)
    return part if is_whole else m.embed(part, sizes, starts, steps)


StridedSliceGrad = Op(
    "StridedSliceGrad",
    "shape: Index, begin: Index, end: Index, strides: Index, dy: T",
    "output: T",
    types={"T": dtypes.PLAIN, "Index": dtypes.INDICES},
    attrs=dict.fromkeys(_MASKS, 0),
    kernel=_strided_slice_grad,
    shape=_strided_slice_grad_shape,
    lower=_lower_strided_slice_grad,
    batch=_whole_batch(shape=batching.SIZE),
    saves="begin end strides",
    gradient=lambda forward, upstream, needs: [
        *(None, None, None, None),
        StridedSlice(upstream, *forward.inputs[1:4], **forward.attrs),
    ],
)


# Slice


def _counts(shape: Sequence[Size], starts: Sequence[Size], sizes: Sequence[Size]) -> list[Size]:
    """`sizes` with each -1 worked out, as far as `shape` allows."""
    if not len(shape) == len(starts) == len(sizes):
        raise _misfit(shape, starts, sizes)
    counts = []
    for extent, start, size in zip(shape, starts, sizes, strict=True):
        left = None if extent is None or start is None else extent - start
        count = left if size is not None and size == -1 else size
        if any(number is not None and number < 0 for number in (start, left, count)):
            raise _misfit(shape, starts, sizes)
        if left is not None and count is not None and count > left:
            raise _misfit(shape, starts, sizes)
        counts.append(count)
    return counts


def _misfit(shape: Sequence[Size], starts: Sequence[Size], sizes: Sequence[Size]) -> Exception:
    return invalid(f"begin {show(starts)} and size {show(sizes)} do not fit shape {show(shape)}")


def _slice(x: Array, begin: Array, size: Array) -> Array:
    if not begin.ndim == size.ndim == 1:
        raise ValueError
    return x[_spans(x.shape, tuple(begin.tolist()), tuple(size.tolist()))]


@functools.lru_cache(indices.KEPT)
def _spans(shape: tuple[int, ...], starts: tuple[int, ...], sizes: tuple[int, ...]) -> Any:
    counts = _counts(shape, starts, sizes)
    return *[builtins.slice(at, at + count) for at, count in zip(starts, counts, strict=True)], ...


def _slice_shape(x: Operand, begin: Operand, size: Operand) -> Shape:
    given = (x.shape, indices.vector(begin, "begin"), indices.vector(size, "size"))
    rank = next((len(sizes) for sizes in given if sizes is not None), None)
    if rank is None:
        return None
    return tuple(_counts(*[(None,) * rank if sizes is None else sizes for sizes in given]))


def _lower_slice(m: Builder, x: Term, begin: Term, size: Term) -> Term:
    starts = m.ints(begin)
    return m.slice(x, starts, _counts(x.shape, starts, m.ints(size)), [1] * len(starts))


def _slice_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    begin = forward.inputs[1]
    bounds = (begin, begin + measures.shape(upstream, begin._dtype), creation.ones_like(begin))
    return [_scatter_back(forward, bounds, upstream), None, None]


Slice = Op(
    "Slice",
    "input: T, begin: Index, size: Index",
    "output: T",
    types={"T": dtypes.PLAIN, "Index": dtypes.INDICES},
    kernel=_slice,
    shape=_slice_shape,
    partial=followed(_slice),
    lower=_lower_slice,
    saves="begin",
    gradient=_slice_gradient,
    batch=batching.mapped(prepend={"begin": 0, "size": -1}),
)


def slice(input_: Any, begin: Any, size: Any, name: str | None = None) -> Tensor:
    """`size[i]` elements from `begin[i]` along each axis `i`. A size of -1 reaches the end."""
    return Slice(to_tensor(input_), *_bound_tensors(begin, size))
