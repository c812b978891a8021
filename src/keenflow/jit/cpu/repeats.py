"""Emits a kernel's function once for all the kernels that differ only in where their arrays lie.

A module would drop the equal texts anyway, but writing them is most of the time that a long graph
takes to compile.
"""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from keenflow.jit.cpu import vectors
from keenflow.jit.cpu.emit import Module
from keenflow.jit.cpu.frame import Code, Setting
from keenflow.jit.extents import Extent, key, keys
from keenflow.jit.loops import Access, Buffer, Kernel

Emit = Callable[[Module, Kernel, Setting], Code]


class Repeats:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._codes: dict[Hashable, Code] = {}

    def code(self, emit: Emit, kernel: Kernel, setting: Setting) -> Code:
        is_passed = [setting.passes_numbers and _is_number(step) for step in kernel.body]
        body = [x[:2] if passed else x for x, passed in zip(kernel.body, is_passed, strict=True)]
        streamed = [access in setting.streamed for access in kernel.accesses]
        fields = vars(kernel) | {"body": body, "scratch": None}
        identity = _Likeness().of([fields, streamed, setting._replace(streamed=frozenset())])
        code = self._codes.get(identity)
        if code is None:
            code = self._codes[identity] = emit(self._module, kernel, setting)
        if not code.numbers:
            return code
        f, steps = code.numbers[0].f, filter(_is_number, kernel.body)
        return code._replace(numbers=[vectors.scalar(f, x.detail, x.dtype) for x in steps])


def _is_number(step: Any) -> bool:
    return isinstance(step.detail, np.floating)


class _Likeness:
    """Describes the parts of one kernel. Accesses and buffers go by their order of appearance."""

    def __init__(self) -> None:
        self._numbers: dict[Access | Buffer, int] = {}

    def of(self, part: Any) -> Any:
        if isinstance(part, tuple | list):
            return tuple(map(self.of, part))
        if isinstance(part, Access | Buffer):
            if part in self._numbers:
                return (self._numbers[part],)
            self._numbers[part] = len(self._numbers)
            if isinstance(part, Buffer):
                return part.dtype, keys(part.shape)
            # The offset into a buffer is part of the address that the kernel is given.
            start = self.of(part.buffer) if part.buffer else key(part.offset)
            return part.buffer is None, start, part.dtype, keys(part.strides)
        if isinstance(part, Kernel):
            return self.of(vars(part))
        if isinstance(part, dict):
            return self.of([item for item in part.items() if item[1] is not None])
        if isinstance(part, np.generic):
            return part.tobytes()
        return ("size", part.terms) if isinstance(part, Extent) else part
