"""The code of an elementwise kernel."""

from keenflow.jit.cpu.emit import Index, Module
from keenflow.jit.cpu.frame import (
    Code,
    Frame,
    Offsets,
    Setting,
    body_cycles,
    densest,
    interleaved_lanes,
    lanes_for,
    unit_axis,
    vector_count,
)
from keenflow.jit.cpu.vectors import Vector
from keenflow.jit.loops import Axis, Kernel, merge_axes


def emit_elementwise(module: Module, kernel: Kernel, setting: Setting) -> Code:
    strides = zip(*(access.strides for access in kernel.accesses), strict=True)
    outer = merge_axes(list(map(Axis, kernel.shape, strides))) or [unit_axis(len(kernel.accesses))]
    inner = outer.pop(densest(outer))
    cycles = vector_count(outer, inner, lanes_for(module, kernel, inner.size)) * body_cycles(kernel)
    lanes = interleaved_lanes(module, kernel, inner.size)
    frame = Frame(module, kernel, setting, cycles)

    def row(offsets: Offsets) -> None:
        def vector(index: Index, mask: Vector | None) -> None:
            at = frame.moved(offsets, inner, index)
            frame.store(frame.compute(at, inner, lanes, mask), at, inner, mask)

        size = frame.f.size(inner.size)
        start, stop = (0, size) if outer else frame.share(size, lanes)
        frame.sweep(start, stop, size, lanes, vector)

    frame.nest(outer, frame.origin, row, shared=True)
    return frame.finish("elementwise")
