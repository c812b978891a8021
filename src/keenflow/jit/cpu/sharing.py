"""How a call's kernels use the threads.

The cost that matters is moving data between cores. Above all, overwriting memory that another core
has read can be fifty times as slow as overwriting one's own, where the cores are on separate dies.
"""

from collections.abc import Collection
from typing import Any

from keenflow.jit.cpu import runtime
from keenflow.jit.cpu.band import emit_band
from keenflow.jit.cpu.convolution import emit_convolution
from keenflow.jit.cpu.elementwise import emit_elementwise
from keenflow.jit.cpu.emit import Function, Index, Module
from keenflow.jit.cpu.filter_gradient import emit_filter_gradient
from keenflow.jit.cpu.frame import GRAIN, Code, Setting
from keenflow.jit.cpu.indexed import emit_indexed
from keenflow.jit.cpu.matmul import emit_matmul
from keenflow.jit.cpu.reduction import emit_reduction
from keenflow.jit.cpu.repeats import Repeats
from keenflow.jit.cpu.stencil import emit_stencil
from keenflow.jit.cpu.winograd import emit_winograd
from keenflow.jit.extents import hint, key, same
from keenflow.jit.loops import Access, Buffer, Kernel, Plan, nested
from keenflow.jit.memory import ALIGNMENT, reserve_scratch

# The least work for each thread, in a whole call and in its average shared kernel.
_CYCLES_PER_CALL = 150_000
_CYCLES_PER_KERNEL = 20_000
_SCATTERED_FROM_BYTES = 24 << 10
_STREAMED_FROM_BYTES = 64 << 10
# A plan this long is an unrolled loop, whose turns often differ only in their constants.
_NUMBERS_PASSED_FROM_KERNELS = 256
_NUMBERS_PASSED_FROM_STEPS = 2048
_SWEEPS = {
    "convolve": emit_convolution,
    "winograd": emit_winograd,
    "correlate": emit_filter_gradient,
    "correlate_each": emit_filter_gradient,
}


def threads_for(f: Function, codes: Collection[Code], repeated: bool) -> Index:
    """How many threads the call is worth. With loops, its longest kernel may run many times."""
    count = sum(hint(code.cycles) >= 2 * GRAIN for code in codes)
    cycles = f.size(sum(code.cycles for code in codes))
    share = max(_CYCLES_PER_CALL, count * _CYCLES_PER_KERNEL)
    wanted = cycles // share
    if repeated and codes:
        longest = max((code.cycles for code in codes), key=hint)
        wanted = f.most(wanted, f.size(longest) // _CYCLES_PER_KERNEL)
    return f.least(wanted, runtime.thread_count())


def emit_kernels(module: Module, plan: Plan, symbol_count: int) -> dict[Kernel, Code]:
    kernels = [kernel for kernel in nested(plan.kernels) if kernel.stores or kernel.band]
    streams = module.target.is_x86 and runtime.thread_count() > 1
    contended = _contended_stores(kernels) if streams else set()
    scattered: set[Buffer] = set()
    codes, repeats = {}, Repeats(module)
    unrolled = len(kernels) >= _NUMBERS_PASSED_FROM_KERNELS
    unrolled |= sum(len(kernel.body) for kernel in kernels) >= _NUMBERS_PASSED_FROM_STEPS
    for kernel in kernels:
        large = {
            buffer
            for access in kernel.accesses
            if (buffer := access.buffer) and hint(buffer.bytes) >= _SCATTERED_FROM_BYTES
        }
        follows = not large.isdisjoint(scattered) and 4 * _steps(kernel) >= _SCATTERED_FROM_BYTES
        streamed = frozenset(
            store
            for _, store in kernel.stores
            if store in contended and store.buffer not in plan.results and _on_lines(store, kernel)
        )
        emit = emit_reduction if kernel.reduction else emit_elementwise
        emit = emit_indexed if kernel.indexed else emit
        emit = emit_band if kernel.band else emit
        emit = emit_matmul if kernel.product else emit
        emit = _SWEEPS.get(kernel.sweep.rule, emit_stencil) if kernel.sweep else emit
        setting = Setting(symbol_count, follows, streamed, unrolled)
        codes[kernel] = repeats.code(emit, kernel, setting)
        if hint(codes[kernel].cycles) >= 2 * GRAIN:
            scattered |= large
    if most := max((code.scratch for code in codes.values()), default=0):
        scratch = reserve_scratch(plan, most)
        for kernel, code in codes.items():
            kernel.scratch = scratch if code.scratch else None
    return codes


def _steps(kernel: Kernel) -> int:
    return hint(kernel.elements * (kernel.depth if kernel.product or kernel.sweep else 1))


def _contended_stores(kernels: list[Kernel]) -> set[Access]:
    """The stores to memory that several threads have read since it was last written."""

    def place(buffer: Any) -> Any:
        return buffer if buffer.offset is None else key(buffer.offset)

    read_by_all: set[Any] = set()
    contended = set()
    # Twice, since what one call reads the next one overwrites.
    for kernel in kernels * 2:
        for _, store in kernel.stores:
            if place(store.buffer) in read_by_all:
                contended.add(store)
                read_by_all.remove(place(store.buffer))
        if kernel.product and len(kernel.shape) == 2 and _steps(kernel) >= 16 * _CYCLES_PER_CALL:
            # Threads divide the rows: each reads all of `b`, and across a transposed `a`.
            a, b, _ = kernel.product
            operands = [b, a] if same(a.strides[0], 1) else [b]
            buffers = [x.buffer for x in operands if x.buffer]
            read_by_all |= {place(x) for x in buffers if hint(x.bytes) >= _STREAMED_FROM_BYTES}
    return contended


def _on_lines(store: Access, kernel: Kernel) -> bool:
    """Whether the store fills rows that start on cache lines, in an arena or a variable."""
    if kernel.indexed or (store.buffer and store.buffer.within):
        return False
    if kernel.reduction or not store.strides or not same(store.strides[-1], 1):
        return False
    starts = [size * store.dtype.size for size in (store.offset, *store.strides[:-1])]
    if kernel.sweep and kernel.sweep.rule == "convolve":
        # Each group's channels are a row of their own.
        starts.append(kernel.shape[-1] // kernel.sweep.shapes[1][0] * store.dtype.size)
    return store.dtype.size >= 4 and all(same(start % ALIGNMENT, 0) for start in starts)
