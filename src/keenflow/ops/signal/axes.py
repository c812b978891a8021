"""Lengthens and cuts one axis of a tensor whose rank a trace may not know."""

from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops import batching, creation, joining
from keenflow.ops.measures import size_of
from keenflow.ops.piecewise import not_negative


def as_count(value: Any, name: str) -> Any:
    """A scalar argument as an int if it is known, else as an int32 tensor."""
    if type(value) is int:
        return value
    tensor = to_tensor(value, hint=dtypes.int32)
    if tensor._shape not in (None, ()) or not tensor._dtype.is_integer:
        raise ValueError(f"`{name}` must be an integer scalar, not {value!r}")
    known = None if tensor._known is None else tensor._known.item()
    return batching.as_dtype(tensor, dtypes.int32) if known is None else int(known)


def around(x: Tensor, axis: int) -> tuple[Any, Any]:
    """The sizes before an axis, and those after it."""
    sizes = batching.sizes_of(x)
    return sizes[:axis], () if axis == -1 else sizes[axis + 1 :]


def lengthened(x: Tensor, axis: int, length: Any, value: Any = 0) -> Tensor:
    """`x` with `value` appended along an axis, if that is shorter than `length`."""
    missing = not_negative(length - size_of(x, axis))
    if type(missing) is int and not missing:
        return x
    before, after = around(x, axis)
    filler = creation.fill(batching.joined(before, [missing], after), to_tensor(value, x._dtype))
    return joining.concat([x, filler], axis)


def resized(x: Tensor, axis: int, length: Any) -> Tensor:
    """`x`, cut or lengthened with zeros along an axis that is counted from the end."""
    before, after = around(x, axis)
    cut = lengthened(x, axis, length)[(..., slice(length), *[slice(None)] * (-1 - axis))]
    # A trace cannot tell the length from the slice alone.
    return (
        cut if type(size_of(cut, axis)) is int else batching.reshaped(cut, before, [length], after)
    )
