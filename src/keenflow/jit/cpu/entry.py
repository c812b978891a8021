"""A plan as one Python builtin: it checks its arrays, makes the results and runs the kernels.

The builtin takes the symbols' values as an int64 array if there are symbols, then the plan's
arguments. It returns a tuple of arrays, or None, with no variable changed, if an argument does
not fit, memory runs out or a check fails. With no variable changed either, it returns False if a
list needs more room and True if a hurried loop is given up, and raises if it is interrupted.
"""

import ctypes
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from keenflow.core.shapes import Size
from keenflow.jit.cpu import launch, llvm, runtime, sharing
from keenflow.jit.cpu.emit import Function, Index, Module, Value
from keenflow.jit.cpu.pauses import pauses
from keenflow.jit.extents import keys
from keenflow.jit.loops import Plan
from keenflow.jit.memory import ALIGNMENT

Native = Callable[..., Any]

# Below this, taking the GIL back could cost more than the whole run.
_RELEASE_GIL_FROM_CYCLES = 50_000
_LARGEST_STACK_ARENA = 16 << 10
_METH_FASTCALL = 0x80
_NAME = b"keenflow_entry"


def emit_module(plan: Plan, symbol_count: int, target: llvm.Target) -> str:
    module = Module(target)
    _Entry(module, plan, symbol_count).emit()
    return module.text()


class _Entry:
    def __init__(self, module: Module, plan: Plan, symbol_count: int) -> None:
        self.plan = plan
        self.symbol_count = symbol_count
        self.f = f = Function(module, "ptr", "ptr", "ptr", "i64")
        self.codes = sharing.emit_kernels(module, plan, symbol_count)
        self.symbols = f.constant("ptr", "null")
        buffers = (*plan.arguments, *plan.results)
        self.places = {buffer: n for n, buffer in enumerate(buffers, launch.FIRST_ADDRESS)}
        self.state = f.stack(8 * (launch.FIRST_ADDRESS + len(buffers)))

    def emit(self) -> None:
        f = self.f
        decline, abandon = f.label(), f.label()
        f.store_word(launch.python_object(f, "kf_none"), self.state, launch.ANSWER)
        self._take_arguments(decline)
        results = self._require(f.call("ptr", "PyTuple_New", len(self.plan.results)), decline)
        self._make_results(results, abandon)
        arena, block = self._take_arena(abandon)
        passed = self._run(arena)
        if block is not None:
            f.call("void", "kf_return_arena", block)
        f.leave_unless(passed, abandon)
        f.do(f"ret {results}")

        f.start(abandon)
        f.call("void", "Py_DecRef", results)
        f.do(f"br label %{decline}")
        f.start(decline)
        answer = f.load_word("ptr", self.state, launch.ANSWER)
        f.branch(f.value("i1", f"icmp ne {answer}, null"), lambda: f.call("void", "PyErr_Clear"))
        f.call("void", "Py_IncRef", answer)
        f.do(f"ret {answer}")
        f.module.define(f, _NAME.decode(), exported=True)

    def _require(self, pointer: Value, otherwise: str) -> Value:
        self.f.leave_unless(self.f.value("i1", f"icmp ne {pointer}, null"), otherwise)
        return pointer

    def _layouts(self, layouts: Sequence[Sequence[Size]]) -> Callable[[Index], Value]:
        """Writes each distinct list of words once. Returns what finds the nth list.

        Arrays are then handled in a loop: LLVM's time grows faster than the length of a function.
        """
        f = self.f
        words: list[Size] = []
        found: dict[Hashable, int] = {}
        starts = []
        for layout in layouts:
            starts.append(found.setdefault(keys(layout), len(words)))
            if starts[-1] == len(words):
                words += layout
        table = f.stack(8 * len(words))
        for index, word in enumerate(words):
            f.store_word(f.size(word), table, index)
        if len(found) <= 1:
            return lambda index: table
        listed = f.constant("ptr", f.module.words(starts))
        return lambda index: f.advance(table, 8 * f.load_word("i64", listed, index))

    def _take_arguments(self, decline: str) -> None:
        f, buffers, first = self.f, self.plan.arguments, int(self.symbol_count > 0)
        _, objects, count = f.parameters

        def elements(index: Index, layout: Value) -> Value:
            array = f.load_word("ptr", objects, index)
            return self._require(f.call("ptr", "kf_elements", array, layout), decline)

        f.leave_unless(f.compare("eq", count, first + len(buffers)), decline)
        if self.symbol_count:
            self.symbols = elements(0, self._layouts([(8, 1, self.symbol_count)])(0))
            f.load_symbols(self.symbols, self.symbol_count)
        layout = self._layouts([(x.dtype._numpy.itemsize, len(x.shape), *x.shape) for x in buffers])

        def take(index: Index) -> None:
            address = elements(first + index, layout(index))
            f.store_word(address, self.state, launch.FIRST_ADDRESS + index)

        f.repeat(0, len(buffers), 1, take)

    def _make_results(self, results: Value, abandon: str) -> None:
        f, buffers = self.f, self.plan.results
        first = launch.FIRST_ADDRESS + len(self.plan.arguments)
        layout = self._layouts([(x.dtype._numpy.num, len(x.shape), *x.shape) for x in buffers])

        def make(index: Index) -> None:
            address = f.call("ptr", "kf_result", results, index, layout(index))
            f.store_word(self._require(address, abandon), self.state, first + index)

        f.repeat(0, len(buffers), 1, make)

    def _take_arena(self, abandon: str) -> tuple[Value, Value | None]:
        """The arena, and the block to give back if it is not on the stack."""
        f, size = self.f, self.plan.arena_bytes
        if isinstance(size, int) and size <= _LARGEST_STACK_ARENA:
            return f.stack(size), None
        block = self._require(f.call("ptr", "kf_take_arena", f.size(size)), abandon)
        padding = ALIGNMENT - f.int(f"ptrtoint {block} to i64") % ALIGNMENT
        return f.advance(block, padding), block

    def _run(self, arena: Value) -> Value:
        """Runs the kernels, and says whether they came to their end."""
        f = self.f
        cycles = f.size(sum(code.cycles for code in self.codes.values()))
        threads = sharing.threads_for(f, self.codes.values(), self.plan.has_loops)
        if f.compare("slt", 1, threads) is not False:
            f.call("void", "kf_start_workers", threads)
        long = self.plan.has_loops or f.compare("sle", _RELEASE_GIL_FROM_CYCLES, cycles)
        null = f.constant("ptr", "null")
        (thread,) = f.branch(long, lambda: [f.call("ptr", "PyEval_SaveThread")], lambda: [null])
        paused = pauses(self.plan, self.codes)
        if self.plan.has_loops or paused:
            for word, value in ((launch.THREAD, thread), (launch.SPENT, 0), (launch.POLLS, 0)):
                f.store_word(value, self.state, word)
        passed, end = f.stack(1), f.label()
        f.do(f"store i1 false, {passed}")
        launchers = launch.Launchers(
            f.module, self.codes, self.places, self.symbol_count, threads, paused
        )
        launchers.run(self.plan.kernels, (self.state, arena, self.symbols, threads), end)
        f.do(f"store i1 true, {passed}")
        f.do(f"br label %{end}")
        f.start(end)
        f.branch(long, lambda: f.call("void", "PyEval_RestoreThread", thread))
        verdict: Value = f.value("i1", f"load i1, {passed}")
        return verdict


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_builtin = runtime.python_function(
    "PyCFunction_NewEx", ctypes.py_object, ctypes.c_char_p, ctypes.py_object, ctypes.c_void_p
)


def load(ir: str, target: llvm.Target) -> tuple[Native, bool]:
    """The module's entry as a builtin that owns its code, and whether that came from the cache."""
    with llvm.lock:
        runtime.load()
        library = llvm.Library(ir, target)
        address = library.address(_NAME.decode())
    # The builtin reads this as it dies. By then the cycle collector may have freed the memory of a
    # ctypes object, but never that of bytes.
    definition = bytes(_MethodDef(_NAME, address, _METH_FASTCALL, None))
    native: Native = _new_builtin(definition, (definition, library), None)
    return native, library.from_cache
