"""Strided windows, read and written. StableHLO has only rising ones, so others are reversed."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from keenflow.core.shapes import Size
from keenflow.formats.stablehlo import syntax
from keenflow.formats.stablehlo.instructions import Instruction, is_fixed
from keenflow.jit.extents import same

if TYPE_CHECKING:
    from keenflow.formats.stablehlo.builder import HloBuilder


def take(
    m: "HloBuilder",
    x: Instruction,
    starts: Sequence[Size],
    sizes: Sequence[Size],
    steps: Sequence[int],
) -> Instruction:
    if any(same(size, 0) for size in sizes):
        return m.broadcast(m.literal(0, x.dtype), sizes)
    if not sizes:
        return x
    lows, ends, strides = _ascending(starts, sizes, steps)
    if is_fixed(lows, ends):
        bounds = list(zip(lows, ends, strides, strict=True))
        ranges = ", ".join(":".join(map(str, bound)) for bound in bounds)
        part = m.emit(f"slice {{0}} [{ranges}] : {{signature}}", x.dtype, sizes, x)
        part.follows(lambda known: known[tuple(itertools.starmap(slice, bounds))], x)
    else:
        template = "real_dynamic_slice {0}, {1}, {2}, {3} : {signature}"
        part = m.emit(template, x.dtype, sizes, x, *map(m.sizes, (lows, ends, strides)))
    return _reversed(m, part, steps)


def embed(
    m: "HloBuilder",
    x: Instruction,
    shape: Sequence[Size],
    starts: Sequence[Size],
    steps: Sequence[int],
) -> Instruction:
    zero = m.literal(0, x.dtype)
    if any(same(size, 0) for size in x.shape):
        return m.broadcast(zero, shape)
    if not shape:
        return x
    lows, ends, strides = _ascending(starts, x.shape, steps)
    highs = [size - end for size, end in zip(shape, ends, strict=True)]
    padding = lows, highs, [stride - 1 for stride in strides]
    x = _reversed(m, x, steps)
    if is_fixed(*padding):
        widths = "low = {}, high = {}, interior = {}".format(*map(syntax.integers, padding))
        return m.emit(f"pad {{0}}, {{1}}, {widths} : {{signature}}", x.dtype, shape, x, zero)
    template = "dynamic_pad {0}, {1}, {2}, {3}, {4} : {signature}"
    return m.emit(template, x.dtype, shape, x, zero, *map(m.sizes, padding))


def _reversed(m: "HloBuilder", x: Instruction, steps: Sequence[int]) -> Instruction:
    axes = tuple(axis for axis, step in enumerate(steps) if step < 0)
    if not axes:
        return x
    template = f"reverse {{0}}, dims = {syntax.integers(axes)} : {{type}}"
    return m.emit(template, x.dtype, x.shape, x).follows(lambda k: np.flip(k, axes), x)


def _ascending(
    starts: Sequence[Size], sizes: Sequence[Size], steps: Sequence[int]
) -> tuple[list[Size], list[Size], list[int]]:
    """The first index, the end and the stride of the same elements in rising order."""
    lows, ends, strides = [], [], []
    for start, size, step in zip(starts, sizes, map(int, steps), strict=True):
        # Of an unknown size, the comparison makes the module assert that there is an element.
        stride = abs(step) if abs(step) > 1 and size > 0 and not same(size, 1) else 1
        span = (size - 1) * stride
        lows.append(start - span if step < 0 else start)
        ends.append(lows[-1] + span + 1)
        strides.append(stride)
    return lows, ends, strides
