"""Dilates any sliding op, by moving the elements that its taps skip into the batch."""

from collections.abc import Callable
from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops import batching, blocks, indices, measures
from keenflow.ops.joining import stack


def with_space_to_batch(
    input: Any,
    dilation_rate: Any,
    padding: Any,
    op: Callable[..., Tensor],
    filter_shape: Any = None,
    spatial_dims: Any = None,
    data_format: str | None = None,
) -> Tensor:
    """`op(input, number of spatial axes, padding)`, as if its taps were `dilation_rate` apart."""
    x, rates = to_tensor(input), indices.known(to_tensor(dilation_rate, dtypes.int32))
    if not rates or min(rates) < 1:
        raise ValueError(f"`dilation_rate` must be positive constants, not {dilation_rate!r}.")
    first = 2 if (data_format or "").startswith("NC") else 1
    axes = list(range(first, first + len(rates)) if spatial_dims is None else spatial_dims)
    if len(axes) != len(rates) or axes != sorted(set(axes)) or axes[0] < 1:
        raise ValueError(f"`spatial_dims` must be a rising axis for each rate, not {axes}.")
    x.shape.with_rank_at_least(axes[-1] + 1)
    if max(rates) == 1:
        return op(x, len(rates), padding)

    block, base = [1] * axes[-1], [[0, 0]] * axes[-1]
    for number, (axis, rate) in enumerate(zip(axes, rates, strict=True)):
        block[axis - 1] = rate
        if padding == "SAME" and filter_shape is not None:
            total = (filter_shape[number] - 1) * rate
            base[axis - 1] = [total // 2, total - total // 2]
        elif isinstance(padding, list | tuple):
            base[axis - 1] = list(padding[axis])
        elif padding != "VALID":
            raise ValueError(
                f"`padding` must be 'VALID', a list, or 'SAME' with a `filter_shape`: {padding!r}."
            )
    found = measures.shape(x)
    sizes = [
        found[axis] if x._shape is None or x._shape[axis] is None else x._shape[axis]
        for axis in range(1, axes[-1] + 1)
    ]
    extra = [
        -(size + sum(pair)) % rate for size, pair, rate in zip(sizes, base, block, strict=True)
    ]
    paddings = [[before, after + more] for (before, after), more in zip(base, extra, strict=True)]
    parts = op(blocks.SpaceToBatchND(x, block, _matrix(paddings)), len(rates), "VALID")
    y: Tensor = blocks.BatchToSpaceND(parts, block, _matrix([[0, more] for more in extra]))
    return y


def _matrix(rows: list[list[Any]]) -> Tensor:
    return stack([batching.joined(row) for row in rows])
