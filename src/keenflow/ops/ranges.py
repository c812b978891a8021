"""Numbers at equal steps."""

import math
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType, as_dtype
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, NotLowered, Term
from keenflow.core.op import Op, Operand, not_differentiable
from keenflow.core.shapes import Shape, Size
from keenflow.core.state import local
from keenflow.core.tensor import Array, Tensor, wrap
from keenflow.ops import cast, indices

__all__ = ["range"]

# A range this short needs no check that it fits in memory or in int32.
_SMALL = 1 << 20

# The result takes the last of these that any argument has.
_RANGE_DTYPES = (
    *(dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64),
    *(dtypes.uint16, dtypes.uint32, dtypes.uint64),
    *(dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64),
)


def _range_length(start: Size, limit: Size, delta: Size, dtype: DType) -> Size:
    if delta == 0:
        raise invalid("delta must not be zero")
    if not (start <= limit if delta > 0 else start >= limit):
        raise invalid(f"Steps of {delta} do not lead from start {start} to limit {limit}")
    if dtype.is_integer:
        return -((start - limit) // delta)
    # In the range's own precision, since rounding decides the last element.
    start, limit, delta = map(dtype.as_numpy_dtype, (start, limit, delta))
    with np.errstate(all="ignore"):
        steps = abs(float((limit - start) / delta))
    if not steps < 2**63:
        raise invalid(f"Steps of {delta} from {start} to {limit} are too many")
    return math.ceil(steps)


def _range_bounds(*operands: Operand) -> list[Size]:
    names = ("start", "limit", "delta")
    return [indices.single(operand, name) for operand, name in zip(operands, names, strict=True)]


def _range(start: Array, limit: Array, delta: Array) -> Array:
    if start.ndim > 1 or limit.ndim > 1 or delta.ndim > 1:
        raise ValueError
    length = _range_length(start.item(), limit.item(), delta.item(), as_dtype(start.dtype))
    indices.check_room((length,), 8)
    result: Array = np.arange(length).astype(start.dtype, copy=False)
    result *= delta
    result += start
    return result


def _range_shape(start: Operand, limit: Operand, delta: Operand) -> Shape:
    first, last, step = _range_bounds(start, limit, delta)
    if first is None or last is None or step is None:
        return (None,)
    return (_range_length(first, last, step, start.dtype),)


def _range_partial(start: Operand, limit: Operand, delta: Operand) -> Array | None:
    (length,) = _range_shape(start, limit, delta) or (None,)
    if length is None or length > 64 or not start.dtype.is_integer:
        return None
    first, _, step = _range_bounds(start, limit, delta)
    return indices.settled(first + step * np.arange(length, dtype=object), start.dtype)


def _lower_range(m: Builder, start: Term, limit: Term, delta: Term) -> Term:
    if not start.dtype.is_integer:
        raise NotLowered
    (first,), (last,), (step,) = m.ints(start), m.ints(limit), m.ints(delta)
    steps = m.iota((_range_length(first, last, step, start.dtype),), 0, start.dtype)
    return (
        steps
        if type(first) is type(step) is int and (first, step) == (0, 1)
        else start + steps * delta
    )


Range = Op(
    "Range",
    "start: Tidx, limit: Tidx, delta: Tidx",
    "output: Tidx",
    types={"Tidx": frozenset(_RANGE_DTYPES)},
    kernel=_range,
    shape=_range_shape,
    partial=_range_partial,
    lower=_lower_range,
    gradient=not_differentiable,
)


def range(
    start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str = "range"
) -> Tensor:
    """From `start` up to but without `limit`, by `delta`. One argument alone is the limit."""
    if limit is None:
        start, limit = 0, start
    if dtype is not None:
        dtype = as_dtype(dtype)
    elif (
        type(start) is type(limit) is type(delta) is int
        and 0 <= start <= limit < _SMALL
        and 0 < delta < _SMALL
        and local.state.plain
    ):
        return wrap(np.arange(start, limit, delta, dtype=np.int32), dtypes.int32)
    bounds = [x if isinstance(x, Tensor) else to_tensor(x, dtype) for x in (start, limit, delta)]
    if dtype is None:
        given = [x._dtype for x in bounds]
        refused = [each for each in given if each not in Range.types["Tidx"]]
        dtype = refused[0] if refused else max(given, key=_RANGE_DTYPES.index)
    return Range(*[x if x._dtype is dtype else cast.cast(x, dtype) for x in bounds])
