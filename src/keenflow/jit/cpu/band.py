"""The code of a band: for each block of rows, a call of each of its kernels."""

import math
from collections.abc import Sequence

from keenflow.jit.cpu.elementwise import emit_elementwise
from keenflow.jit.cpu.emit import Index, Module
from keenflow.jit.cpu.frame import Code, Frame, Setting
from keenflow.jit.cpu.reduction import emit_reduction
from keenflow.jit.loops import Axis, Kernel


def emit_band(module: Module, kernel: Kernel, setting: Setting) -> Code:
    assert kernel.band is not None
    members, moves = kernel.band
    alone = Setting(setting.symbol_count)
    codes = [
        (emit_reduction if x.reduction else emit_elementwise)(module, x, alone) for x in members
    ]
    blocks = math.prod(kernel.shape)
    frame = Frame(module, kernel, setting, blocks * sum(code.cycles for code in codes))
    f, positions = frame.f, {access: place for place, access in enumerate(moves)}
    private = dict.fromkeys(x.buffer for each in members for x in each.accesses if x not in moves)
    addresses = {buffer: frame.scratch(buffer.bytes) for buffer in private if buffer}
    table = f.stack(8 + 8 * max(len(member.accesses) for member in members))
    f.store_word(frame.symbols, table, 0)
    strides = zip(*(access.strides for access in kernel.accesses), strict=True)
    axes: Sequence[Axis] = list(map(Axis, kernel.shape, strides))

    def block(index: Index) -> None:
        offsets = frame.at_step(frame.origin, axes, index)
        for member, code in zip(members, codes, strict=True):
            for word, access in enumerate(member.accesses, 1):
                assert access.buffer is not None
                own = addresses.get(access.buffer)
                f.store_word(own or frame.address(positions[access], offsets), table, word)
            f.call("void", code.function, table, 0, 1)

    f.repeat(*frame.share(f.size(blocks)), 1, block)
    return frame.finish("band")
