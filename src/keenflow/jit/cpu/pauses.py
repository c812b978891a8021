"""Where a long run of kernels lets Python handle signals, besides the ends of its loops' turns."""

from collections.abc import Mapping, Sequence

from keenflow.core.shapes import Size
from keenflow.jit.cpu.frame import Code
from keenflow.jit.extents import hint
from keenflow.jit.loops import Kernel, Plan

# A tenth of a second or two. Each pause may cost 5 ms, if another thread wants the GIL.
_CYCLES_BETWEEN_PAUSES = 500_000_000


def pauses(plan: Plan, codes: Mapping[Kernel, Code]) -> dict[Kernel, Size]:
    """The kernels before which to pause, each with the cycles since the pause before.

    Once the call or a turn has written a variable, it runs on, so that no update is half done.
    """
    found: dict[Kernel, Size] = {}
    arguments = set(plan.arguments)

    def writes(kernel: Kernel) -> bool:
        members = kernel.band.kernels if kernel.band else [kernel]
        stored = [access.buffer for member in members for _, access in member.stores]
        return any(buffer and buffer.outermost in arguments for buffer in stored)

    def visit(kernels: Sequence[Kernel], spent: Size, has_written: bool) -> tuple[Size, bool]:
        for kernel in kernels:
            if kernel.control and kernel.control.repeats:
                has_written |= visit(kernel.control.blocks[0], 0, False)[1]
            elif kernel.control:
                ends = [visit(block, spent, has_written) for block in kernel.control.blocks]
                spent = max((cycles for cycles, _ in ends), key=hint)
                has_written = any(written for _, written in ends)
            elif kernel in codes and not has_written:
                if hint(spent) >= _CYCLES_BETWEEN_PAUSES:
                    found[kernel], spent = spent, 0
                spent += codes[kernel].cycles
                has_written = writes(kernel)
        return spent, has_written

    visit(plan.kernels, 0, False)
    return found
