"""What the kernels of sliding windows share: finding a pixel by its number."""

from collections.abc import Sequence

from keenflow.core.shapes import Size
from keenflow.jit.cpu.emit import Function, Index, Value, text_of, typed
from keenflow.jit.cpu.frame import Frame, Offsets
from keenflow.jit.cpu.vectors import Vector, first_lanes
from keenflow.jit.loops import Axis, Kernel


def divided(f: Function, index: Index, size: Index) -> tuple[Index, Index]:
    """The quotient and the remainder of an index that is not negative."""
    if isinstance(size, int) and (isinstance(index, int) or size == 1):
        return divmod(index, size) if size > 1 else (index, 0)
    quotient = f.int(f"udiv {typed(index)}, {text_of(size)}")
    return quotient, index - quotient * size


def unravel(f: Function, index: Index, sizes: Sequence[Size]) -> list[Index]:
    """The coordinates of the element that has this place in row-major order."""
    coordinates = []
    for size in reversed(sizes[1:]):
        index, coordinate = divided(f, index, f.size(size))
        coordinates.append(coordinate)
    return [index, *reversed(coordinates)][: len(sizes)]


def located(frame: Frame, axes: Sequence[Axis], index: Index) -> Offsets:
    """The offsets at one step of a nest of loops."""
    offsets, sizes = frame.origin, [axis.size for axis in axes]
    for axis, coordinate in zip(axes, unravel(frame.f, index, sizes), strict=True):
        offsets = frame.moved(offsets, axis, coordinate)
    return offsets


def result_axes(kernel: Kernel) -> list[Axis]:
    """The axes of the kernel's shape. The sweep's operands do not move along them."""
    assert kernel.sweep is not None
    still = [(0,) * len(kernel.shape)] * len(kernel.sweep.operands)
    strides = [*still, *(access.strides for access in kernel.element_accesses)]
    return list(map(Axis, kernel.shape, zip(*strides, strict=True)))


def below(f: Function, position: Index, size: Index) -> Value:
    """Whether `0 <= position < size`."""
    found: Value = f.value("i1", f"icmp ult {typed(position)}, {text_of(size)}")
    return found


def mask_of(f: Function, left: int, lanes: int) -> Vector | None:
    """The lanes to use when `left` elements remain, or None for all."""
    return first_lanes(f, left, lanes) if left < lanes else None
