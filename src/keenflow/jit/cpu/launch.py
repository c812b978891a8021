"""The code that runs a plan's kernels in order, with its checks, loops and branches.

A launcher is `i1 launch(state, arena, symbols, threads)`, and returns false to end the call. The
state is a table of words: those named below, then the address of each argument and result.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from keenflow.core.shapes import Size
from keenflow.jit.cpu.emit import Function, Index, Module, Value
from keenflow.jit.cpu.frame import GRAIN, Code, is_shared
from keenflow.jit.cpu.indexed import load_index
from keenflow.jit.loops import Buffer, Control, Kernel

# What the call returns if it ends early; Python's state of the thread; the cycles that loops have
# taken since they last let Python run; and how often hurried loops have let it.
ANSWER, THREAD, SPENT, POLLS, FIRST_ADDRESS = range(5)

# LLVM's time grows faster than the length of a function.
_KERNELS_PER_LAUNCHER = 32
# Some hundredths of a second. Another thread may keep the GIL from us for 5 ms.
_CYCLES_BETWEEN_POLLS = 100_000_000
_POLLS_IN_A_HURRY = 30
_CYCLES_PER_LAUNCH = 10
# A turn's small arrays are in this core's cache, and the next turn needs the results there.
_GRAIN_IN_A_LOOP = 4 * GRAIN


class Launchers:
    """`places` says which word of the state has the address of each argument and result."""

    def __init__(
        self,
        module: Module,
        codes: Mapping[Kernel, Code],
        places: Mapping[Buffer, int],
        symbol_count: int,
        threads: Index,
        pauses: Mapping[Kernel, Size],
    ) -> None:
        self.module = module
        self.codes = codes
        self.places = places
        self.symbol_count = symbol_count
        self.threads = threads
        self.pauses = pauses

    def run(
        self,
        kernels: Sequence[Kernel],
        arguments: Sequence[Any],
        end: str,
        loops: Sequence[Control] = (),
    ) -> None:
        """Calls launchers with these arguments, and leaves for the label `end` if one fails.

        `loops` are those that the kernels are in.
        """
        f = arguments[0].f
        for start in range(0, len(kernels), _KERNELS_PER_LAUNCHER):
            name = _Launcher(self, loops).emit(kernels[start : start + _KERNELS_PER_LAUNCHER])
            f.leave_unless(f.call("i1", name, *arguments), end)

    def cycles(self, kernels: Sequence[Kernel]) -> Size:
        """Of one pass through them. A loop among them counts its own turns."""
        total = _CYCLES_PER_LAUNCH * (1 + len(kernels))
        for kernel in kernels:
            if kernel in self.codes:
                total += self.codes[kernel].cycles
            elif kernel.control and not kernel.control.repeats:
                total += sum(map(self.cycles, kernel.control.blocks))
        return total


class _Launcher:
    def __init__(self, shared: Launchers, loops: Sequence[Control]) -> None:
        self.shared = shared
        self.loops = loops
        self.f = f = Function(shared.module, "i1", "ptr", "ptr", "ptr", "i64")
        self.state, self.arena, self.symbols, passed_threads = f.parameters
        self.threads = shared.threads if isinstance(shared.threads, int) else passed_threads
        f.load_symbols(self.symbols, shared.symbol_count)
        self.failed = f.label()

    def emit(self, kernels: Sequence[Kernel]) -> str:
        f, codes = self.f, self.shared.codes
        words = [len(k.accesses) + len(codes[k].numbers) for k in kernels if k in codes]
        table = f.stack(16 + 8 * max(words, default=0))
        f.store_word(self.symbols, table, 0)
        for kernel in kernels:
            if kernel.verdict and kernel.wants_room:
                self._answer_unless(self._flag(kernel.verdict), python_object(f, "kf_false"))
            elif kernel.verdict:
                f.leave_unless(self._flag(kernel.verdict), self.failed)
            elif kernel.control:
                (self._loop if kernel.control.repeats else self._choose)(kernel.control)
            else:
                if kernel in self.shared.pauses:
                    self._pause(self.shared.pauses[kernel])
                self._launch(kernel, codes[kernel], table)
        f.do("ret i1 true")
        f.start(self.failed)
        f.do("ret i1 false")
        return f.module.define(f, "launch")

    def _flag(self, buffer: Buffer) -> Value:
        flag: Value = self.f.value("i1", f"load i1, {self._address(buffer)}")
        return flag

    def _address(self, buffer: Buffer, offset: Index = 0) -> Value:
        f, places = self.f, self.shared.places
        if buffer.within is not None:
            base, index, stride, count = buffer.within
            row = load_index(self._address(index), index.dtype)
            row = f.most(f.least(row, f.size(count) - 1), 0)
            return self._address(base, row * (f.size(stride) * buffer.dtype.size) + offset)
        if buffer in places:
            return f.advance(f.load_word("ptr", self.state, places[buffer]), offset)
        return f.advance(self.arena, f.size(buffer.offset) + offset)

    def _launch(self, kernel: Kernel, code: Code, table: Value) -> None:
        f = self.f
        for index, access in enumerate(kernel.accesses, 1):
            if access.buffer is not None:
                offset = f.size(access.offset) * access.dtype.size
                f.store_word(self._address(access.buffer, offset), table, index)
        for index, number in enumerate(code.numbers, 1 + len(kernel.accesses)):
            f.store_word(number, table, index)
        if kernel.scratch:
            word = 1 + len(kernel.accesses) + len(code.numbers)
            f.store_word(self._address(kernel.scratch), table, word)
        grain = _GRAIN_IN_A_LOOP if self.loops else GRAIN
        parts = f.least(f.size(code.cycles) // grain, self.threads)
        if is_shared(code.cycles) and f.compare("slt", 1, parts) is not False:
            f.call("void", "kf_share", f.constant("ptr", code.function), table, parts)
        else:
            f.call("void", code.function, table, 0, 1)

    def _choose(self, control: Control) -> None:
        f = self.f
        index = load_index(self._address(control.selector), control.selector.dtype)
        labels, end = [f.label() for _ in control.blocks], f.label()
        cases = " ".join(f"i64 {n}, label %{label}" for n, label in enumerate(labels[:-1]))
        f.do(f"switch {index}, label %{labels[-1]} [{cases}]")
        for label, block in zip(labels, control.blocks, strict=True):
            f.start(label)
            self.shared.run(block, f.parameters, self.failed, self.loops)
            f.do(f"br label %{end}")
        f.start(end)

    def _loop(self, control: Control) -> None:
        f, (block,) = self.f, control.blocks
        loops = [*self.loops, control]
        top, end = f.label(), f.label()
        f.do(f"br label %{top}")
        f.start(top)
        f.leave_unless(self._flag(control.selector), end)
        self.shared.run(block, f.parameters, self.failed, loops)
        spent = self._count(SPENT, f.size(self.shared.cycles(block)))
        f.leave_unless(f.compare("sle", _CYCLES_BETWEEN_POLLS, spent), top)
        f.store_word(0, self.state, SPENT)
        self._answer_unless(self._poll(), f.constant("ptr", "null"))
        if any(loop.hurried for loop in loops):
            in_time = f.compare("slt", self._count(POLLS, 1), _POLLS_IN_A_HURRY)
            self._answer_unless(in_time, python_object(f, "kf_true"))
        f.do(f"br label %{top}")
        f.start(end)

    def _pause(self, cycles: Size) -> None:
        """With sizes far below those that were foreseen, the call may not have left the GIL."""
        f = self.f
        is_long = f.compare("sle", _CYCLES_BETWEEN_POLLS, f.size(cycles))
        f.branch(is_long, lambda: self._answer_unless(self._poll(), f.constant("ptr", "null")))

    def _count(self, word: int, more: Index) -> Index:
        total = self.f.load_word("i64", self.state, word) + more
        self.f.store_word(total, self.state, word)
        return total

    def _answer_unless(self, condition: Value, answer: Value) -> None:
        self.f.branch(
            condition, lambda: None, lambda: self.f.store_word(answer, self.state, ANSWER)
        )
        self.f.leave_unless(condition, self.failed)

    def _poll(self) -> Value:
        """Lets Python handle signals and look for a cancellation. False if that raised."""
        f = self.f
        f.call("void", "PyEval_RestoreThread", f.load_word("ptr", self.state, THREAD))
        result = f.call("ptr", "PyObject_CallNoArgs", python_object(f, "kf_poll"))
        f.call("void", "Py_DecRef", result)
        f.call("ptr", "PyEval_SaveThread")
        passed: Value = f.value("i1", f"icmp ne {result}, null")
        return passed


def python_object(f: Function, name: str) -> Value:
    """One of the objects that `runtime.load` names."""
    return f.constant("ptr", f.module.declare(name, f"@{name} = external global i8"))
