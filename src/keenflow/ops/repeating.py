"""Repetitions, coordinate grids and masks, written in other ops."""

from typing import Any

from keenflow.core import dtypes, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops import batching, creation, indices, joining, measures, piecewise, ranges, reduce
from keenflow.ops.bins import DenseBincount
from keenflow.ops.cast import cast
from keenflow.ops.cumulative import cumsum
from keenflow.ops.gathering import gather
from keenflow.ops.movement import broadcast_to, expand_dims, reshape

__all__ = ["meshgrid", "parallel_stack", "repeat", "sequence_mask"]


def repeat(input: Any, repeats: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """Each slice along `axis`, or each element, `repeats` times: one number, or one for each."""
    x, counts = to_tensor(input), cast(indices.as_tensor(repeats), dtypes.int32)
    if axis is None or x._shape == ():
        x, axis = reshape(x, (-1,)), axis or 0
    axis = indices.int_attribute(axis, "axis")
    if len(counts._shape or ()) > 1:
        raise ValueError(f"`repeats` must be a scalar or a vector, not of shape {counts.shape}")
    if x._shape is not None:
        indices.check_axis(axis, len(x._shape))
        axis %= len(x._shape)
    elif axis < 0:
        raise ValueError(f"`axis` = {axis} may be negative only if the input's rank is known")
    sizes = measures.shape(x)
    before, length, after = sizes[:axis], sizes[axis], sizes[axis + 1 :]
    if shapes.element_count(counts._shape) == 1:
        count = reshape(counts, ())
        copies = broadcast_to(
            expand_dims(x, axis + 1), batching.joined(before, [length, count], after)
        )
        return batching.reshaped(copies, before, [length * count], after)
    if x._shape is not None and not shapes.compatible(counts._shape, (x._shape[axis],)):
        raise ValueError(f"`repeats` of shape {counts.shape} does not fit axis {axis} of {x.shape}")
    sources = _repeated_places(broadcast_to(counts, [length]))
    # With a leading axis the gradient is a tensor, and not slices.
    return gather(x[None], sources, axis=axis + 1)[0]


def _repeated_places(counts: Tensor) -> Tensor:
    """Each place `i`, `counts[i]` times. It goes up by one wherever a run ends."""
    counts = piecewise.maximum(counts, 0)
    unweighted = creation.zeros((0,), dtypes.int32)
    return cumsum(DenseBincount(cumsum(counts), reduce.reduce_sum(counts), unweighted))


def meshgrid(*args: Any, **kwargs: Any) -> list[Tensor]:
    """For each vector, its values at every point of the grid that all of them span.

    With `indexing="xy"`, the default, the first two axes are exchanged; with `"ij"` they are not.
    """
    for keyword in kwargs.keys() - {"indexing", "name"}:
        raise TypeError(f"meshgrid has no keyword argument {keyword!r}")
    indexing = kwargs.get("indexing", "xy")
    if indexing not in ("xy", "ij"):
        raise ValueError(f"`indexing` must be 'xy' or 'ij', not {indexing!r}")
    vectors = [to_tensor(x) for x in args]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    sizes = [measures.size(vectors[axis]) for axis in axes]
    return [
        broadcast_to(reshape(x, [-1 if each == axis else 1 for each in range(len(axes))]), sizes)
        for x, axis in zip(vectors, axes, strict=True)
    ]


def sequence_mask(
    lengths: Any, maxlen: Any = None, dtype: Any = dtypes.bool, name: str | None = None
) -> Tensor:
    """For each length, a row of `maxlen` flags of which that many, the first, are set."""
    ends = to_tensor(lengths)
    longest = piecewise.maximum(reduce.reduce_max(ends), 0) if maxlen is None else to_tensor(maxlen)
    if longest._shape:
        raise ValueError(f"`maxlen` must be a scalar, not of shape {longest.shape}")
    if longest._dtype.is_integer and longest._dtype not in dtypes.INDICES:
        longest = cast(longest, dtypes.int64)
    mask = ranges.range(longest) < cast(expand_dims(ends, -1), longest._dtype)
    return cast(mask, dtype)


def parallel_stack(values: Any, name: str = "parallel_stack") -> Tensor:
    """`stack` along a new first axis."""
    return joining.stack(values)
