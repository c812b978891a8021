"""The code of a gather or a scatter: an elementwise kernel in which indices choose the rows."""

from keenflow.core.dtypes import DType
from keenflow.jit.cpu.emit import Index, Module, Value
from keenflow.jit.cpu.frame import (
    Code,
    Frame,
    Offsets,
    Setting,
    body_cycles,
    lanes_for,
    vector_count,
)
from keenflow.jit.cpu.vectors import Vector
from keenflow.jit.loops import Axis, Kernel

_CYCLES_PER_INDEX = 4


def emit_indexed(module: Module, kernel: Kernel, setting: Setting) -> Code:
    assert kernel.indexed is not None
    indices, moved, stride, count = kernel.indexed
    strides = zip(*(access.strides for access in kernel.accesses), strict=True)
    outer, rows, inner = map(Axis, kernel.shape, strides)
    chosen = Axis(count, tuple(stride if access in moved else 0 for access in kernel.accesses))
    lanes = lanes_for(module, kernel, inner.size)
    cycles = vector_count([outer, rows], inner, lanes) * body_cycles(kernel)
    frame = Frame(module, kernel, setting, cycles + outer.size * rows.size * _CYCLES_PER_INDEX)
    f = frame.f

    def row(offsets: Offsets) -> None:
        index = load_index(frame.address(0, offsets), indices.dtype)
        start, size = frame.moved(offsets, chosen, index), f.size(inner.size)

        def vector(column: Index, mask: Vector | None) -> None:
            at = frame.moved(start, inner, column)
            frame.store(frame.compute(at, inner, lanes, mask), at, inner, mask)

        # Unsigned, so that a negative index is out of range too.
        inside = f.compare("ult", index, f.size(count))
        f.branch(inside, lambda: frame.sweep(0, size, size, lanes, vector))

    if kernel.stores[0][1] in moved:
        # An index may come twice, so one thread takes them all, in order.
        f.repeat(*frame.share(1), 1, lambda _: frame.nest([rows, outer], frame.origin, row))
    else:
        few = isinstance(outer.size, int) and outer.size < 8
        frame.nest([rows, outer] if few else [outer, rows], frame.origin, row, shared=True)
    return frame.finish("indexed")


def load_index(pointer: Value, dtype: DType) -> Index:
    """The int32 or int64 at this address."""
    f = pointer.f
    if dtype.size == 8:
        return f.int(f"load i64, {pointer}")
    return f.int(f"sext i32 {f.name(f'load i32, {pointer}')} to i64")
