"""The samplers of `random_ops.py` in the language of `core/lowering.py`.

Each computes a vector for every place within a block, and joins those vectors last.
"""

import math
from collections.abc import Callable, Sequence

from keenflow.core import dtypes
from keenflow.core.dtypes import DType
from keenflow.core.lowering import Builder, NotLowered, Term
from keenflow.core.shapes import Size
from keenflow.ops.philox import BLOCKS_PER_ELEMENT, Place, lower_block

# The least number whose logarithm the Box-Muller transform takes.
LEAST_UNIFORM = 1e-7
TRUNCATION = 2
# With this many blocks, fewer than one in 10**9 groups is left short. The kernel then takes over.
_TRIES = {dtypes.float32: 3, dtypes.float64: 5}

# Takes the numbers of the blocks, and gives the elements that each block makes.
Sampler = Callable[[Builder, Place, Term, DType], Sequence[Term]]


def per_block(dtype: DType) -> int:
    """An element of a 64-bit dtype takes two words, and any other takes one."""
    return 2 if dtype.size == 8 else 4


def drawn(m: Builder, sampler: Sampler, place: Place, sizes: Sequence[Size], dtype: DType) -> Term:
    if dtype.size < 4:
        raise NotLowered
    count, width = math.prod(sizes), per_block(dtype)
    if count == 0:
        return m.broadcast(m.literal(0, dtype), sizes)
    blocks = (count + width - 1) // width
    columns = sampler(m, place, m.iota([blocks], 0, dtypes.uint64), dtype)
    if place.is_ordered:
        joined = m.concat([m.reshape(column, (blocks, 1)) for column in columns], 1)
    else:
        joined = m.concat(columns, 0)
    return m.reshape(m.slice(m.reshape(joined, [blocks * width]), [0], [count], [1]), sizes)


def uniform(m: Builder, place: Place, blocks: Term, dtype: DType) -> list[Term]:
    def fraction(word: Term, bits: int) -> Term:
        # Processors convert only signed 32-bit integers in one step.
        return m.cast(m.cast(word, dtypes.int32) & 2**bits - 1, dtype) * 2.0**-bits

    words = lower_block(m, place, blocks)
    if dtype is dtypes.float32:
        return [fraction(word, 23) for word in words]
    return [
        fraction(high, 20) + (fraction(low / 2**16, 16) + fraction(low, 16) * 2.0**-16) * 2.0**-20
        for high, low in (words[:2], words[2:])
    ]


def normal(m: Builder, place: Place, blocks: Term, dtype: DType) -> list[Term]:
    units = uniform(m, place, blocks, dtype)
    numbers: list[Term] = []
    for first, second in zip(units[0::2], units[1::2], strict=True):
        radius = m.sqrt(-2 * m.log(m.maximum(first, LEAST_UNIFORM)))
        angle = m.cast(m.cast(second, dtypes.float64) * (2 * math.pi), dtype)
        numbers += m.sin(angle) * radius, m.cos(angle) * radius
    return numbers


def truncated_normal(m: Builder, place: Place, groups: Term, dtype: DType) -> list[Term]:
    width, tries = per_block(dtype), _TRIES[dtype]
    (count,) = groups.shape
    turns = m.iota([tries, count], 0, dtypes.uint64)
    drawn_by_turn = normal(m, place, groups * (BLOCKS_PER_ELEMENT * width // 4) + turns, dtype)
    kept, found = [m.literal(0, dtype)] * width, m.literal(0, dtypes.int32)
    for turn in range(tries):
        for column in drawn_by_turn:
            candidate = m.reshape(m.slice(column, [turn, 0], [1, count], [1, 1]), [count])
            kept = [m.select(m.equal(found, at), candidate, x) for at, x in enumerate(kept)]
            found += m.cast(m.abs(candidate) < TRUNCATION, dtypes.int32)
    m.check(found >= width)
    return kept


def integers(m: Builder, place: Place, blocks: Term, dtype: DType) -> list[Term]:
    words = lower_block(m, place, blocks)
    if dtype.size == 8:
        words = [low | high * 2**32 for low, high in (words[:2], words[2:])]
    return [m.cast(word, dtype) for word in words]


def between(m: Builder, place: Place, sizes: Sequence[Size], low: Term, high: Term) -> Term:
    if math.prod(sizes) != 0:
        m.check(low < high)
    unsigned = dtypes.uint64 if low.dtype.size == 8 else dtypes.uint32
    bits = drawn(m, integers, place, sizes, unsigned)
    return m.cast(m.rem(bits, m.cast(high - low, unsigned)), low.dtype) + low


SAMPLERS: dict[str, Sampler] = {"uniform": uniform, "normal": normal, "truncated": truncated_normal}
