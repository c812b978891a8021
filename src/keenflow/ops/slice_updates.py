"""Replacing a block of a tensor, as XLA's DynamicUpdateSlice does."""

from typing import Any

from keenflow.core import dtypes, errors, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops import cast, comparison, creation, joining, measures, padding, piecewise


def dynamic_update_slice(input: Any, update: Any, indices: Any, name: str | None = None) -> Tensor:
    """`input` with `update` at `indices`, which are moved just enough for it to fit."""
    x = to_tensor(input)
    part = to_tensor(update, x.dtype)
    starts = cast.cast(to_tensor(indices), dtypes.int32)
    if x._shape is not None and part._shape is not None:
        sizes = zip(x._shape, part._shape, strict=False)
        if len(x._shape) != len(part._shape) or any(None not in n and n[0] < n[1] for n in sizes):
            raise errors.invalid(f"An update of shape {part.shape} does not fit in {x.shape}")
        if not shapes.compatible(starts._shape, (len(x._shape),)):
            raise errors.invalid(f"Indices of shape {starts.shape} do not index {x.shape}")
    room = measures.shape(x) - measures.shape(part)
    before = piecewise.minimum(piecewise.maximum(starts, 0), room)
    margins = joining.stack([before, room - before], axis=1)
    inside = padding.pad(creation.ones_like(part, dtypes.bool), margins)
    result: Any = comparison.where(inside, padding.pad(part, margins), x)
    result.set_shape(x.shape)
    return result
