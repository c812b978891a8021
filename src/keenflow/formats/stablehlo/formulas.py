"""The primitives that take several StableHLO instructions."""

from typing import TYPE_CHECKING, Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.dtypes import DType
from keenflow.formats.stablehlo.instructions import Instruction

if TYPE_CHECKING:
    from keenflow.formats.stablehlo.builder import HloBuilder

_BITS = {2: dtypes.uint16, 4: dtypes.uint32, 8: dtypes.uint64}


def truncate(m: "HloBuilder", x: Any, dtype: DType) -> Instruction:
    """StableHLO leaves a float out of range open, so this spells out what x86 gives."""
    if dtype.size < 4 or dtype is dtypes.uint32:
        wider = dtypes.int32 if dtype.size < 4 else dtypes.int64
        return m.convert(truncate(m, x, wider), dtype)
    limit = 2 ** (8 * dtype.size - 1)
    if dtype is dtypes.uint64:
        high = x >= limit
        low = m.convert(truncate(m, m.select(high, x - limit, x), dtypes.int64), dtype)
        return m.select(high, low ^ limit, low)
    return m.select(m.abs(x) < float(limit), m.convert(x, dtype), -limit)


def power(m: "HloBuilder", x: Any, y: Any) -> Instruction:
    dtype = (x if isinstance(x, Instruction) else y).dtype
    exponents = y.constant if isinstance(y, Instruction) else y
    if dtype.is_floating or (exponents is not None and np.all(exponents < 64)):
        return m.apply("pow", x, y)
    # XLA's integer `power` reads only six bits of the exponent, so square and multiply.
    base: Any
    rest: Any
    base, rest = (v if isinstance(v, Instruction) else m.literal(v, dtype) for v in (x, y))
    total: Any = 1
    for _ in range(8 * dtype.size):
        total = m.select(m.equal(rest & 1, 0), total, base * total)
        base, rest = base * base, rest / 2
    return total


def gaussian(m: "HloBuilder", x: Any) -> Any:
    # The exponential would magnify the rounding of a square, and that of `short` is exact.
    size: Any = m.minimum(m.abs(x), 28)
    short: Any = m.round(size * 256) * (1 / 256)
    return m.exp((short - size) * (short + size)) * m.exp(-short * short)


def copysign(m: "HloBuilder", magnitude: Any, sign: Any) -> Instruction:
    dtype = (magnitude if isinstance(magnitude, Instruction) else sign).dtype
    template, top = "bitcast_convert {0} : {signature}", 1 << (8 * dtype.size - 1)
    terms = (x if type(x) is Instruction else m.literal(x, dtype) for x in (magnitude, sign))
    size_bits, sign_bits = (m.emit(template, _BITS[dtype.size], x.shape, x) for x in terms)
    joined = (size_bits & (top - 1)) | (sign_bits & top)
    return m.emit(template, dtype, joined.shape, joined)
