"""A plan as one Python builtin: it checks its arrays, makes the results and runs the kernels.

The builtin takes the symbols' values as an int64 array if there are symbols, then the plan's
arguments. It returns a tuple of arrays, or None, with no variable changed, if an argument does
not fit, memory runs out or a check fails.
"""

import ctypes
from collections.abc import Callable, Mapping, Sequence

from keenflow.core import dtypes
from keenflow.core.tensor import Array
from keenflow.jit.cpu import llvm, runtime, sharing
from keenflow.jit.cpu.emit import Function, Index, Module, Value
from keenflow.jit.cpu.frame import GRAIN, Code, is_shared
from keenflow.jit.loops import Buffer, Kernel, Plan
from keenflow.jit.memory import ALIGNMENT

Native = Callable[..., tuple[Array, ...] | None]

# Below this, taking the GIL back could cost more than the whole run.
_RELEASE_GIL_FROM_CYCLES = 50_000
_LARGEST_STACK_ARENA = 16 << 10
# LLVM's time grows faster than the length of a function.
_KERNELS_PER_LAUNCHER = 32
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
        self.places = {buffer: n for n, buffer in enumerate((*plan.arguments, *plan.results))}
        self.addresses = f.stack(8 * len(self.places))
        ranks = [len(buffer.shape) for buffer in (*plan.arguments, *plan.results)]
        self.layout = f.stack(8 * (2 + max([1, *ranks])))

    def emit(self) -> None:
        f = self.f
        decline, abandon = f.label(), f.label()
        self._take_arguments(decline)
        results = self._require(f.call("ptr", "PyTuple_New", len(self.plan.results)), decline)
        for index, buffer in enumerate(self.plan.results):
            layout = self._layout(buffer.dtype._numpy.num, buffer)
            elements = f.call("ptr", "kf_result", results, index, layout)
            f.store_word(self._require(elements, abandon), self.addresses, self.places[buffer])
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
        none = f.constant("ptr", f.module.declare("kf_none", "@kf_none = external global i8"))
        f.call("void", "PyErr_Clear")
        f.call("void", "Py_IncRef", none)
        f.do(f"ret {none}")
        f.module.define(f, _NAME.decode(), exported=True)

    def _require(self, pointer: Value, otherwise: str) -> Value:
        self.f.leave_unless(self.f.value("i1", f"icmp ne {pointer}, null"), otherwise)
        return pointer

    def _layout(self, first: int, buffer: Buffer) -> Value:
        for index, word in enumerate((first, len(buffer.shape), *buffer.shape)):
            self.f.store_word(self.f.size(word), self.layout, index)
        return self.layout

    def _take_arguments(self, decline: str) -> None:
        f = self.f
        _, objects, count = f.parameters
        symbols = [Buffer(dtypes.int64, (self.symbol_count,))] if self.symbol_count else []
        buffers = symbols + self.plan.arguments
        f.leave_unless(f.compare("eq", count, len(buffers)), decline)
        for index, buffer in enumerate(buffers):
            array = f.load_word("ptr", objects, index)
            elements = f.call("ptr", "kf_elements", array, self._layout(buffer.dtype.size, buffer))
            self._require(elements, decline)
            if buffer in symbols:
                f.load_symbols(elements, self.symbol_count)
                self.symbols = elements
            else:
                f.store_word(elements, self.addresses, self.places[buffer])

    def _take_arena(self, abandon: str) -> tuple[Value, Value | None]:
        """The arena, and the block to give back if it is not on the stack."""
        f, size = self.f, self.plan.arena_bytes
        if isinstance(size, int) and size <= _LARGEST_STACK_ARENA:
            return f.stack(size), None
        block = self._require(f.call("ptr", "kf_take_arena", f.size(size)), abandon)
        padding = ALIGNMENT - f.int(f"ptrtoint {block} to i64") % ALIGNMENT
        return f.advance(block, padding), block

    def _run(self, arena: Value) -> Value:
        """Runs the kernels, and says whether all checks passed."""
        f, kernels = self.f, self.plan.kernels
        cycles = f.size(sum(code.cycles for code in self.codes.values()))
        threads = sharing.threads_for(f, self.codes.values())
        if f.compare("slt", 1, threads) is not False:
            f.call("void", "kf_start_workers", threads)
        long = f.compare("sle", _RELEASE_GIL_FROM_CYCLES, cycles)
        null = f.constant("ptr", "null")
        (thread,) = f.branch(long, lambda: [f.call("ptr", "PyEval_SaveThread")], lambda: [null])
        passed, end = f.stack(1), f.label()
        f.do(f"store i1 false, {passed}")
        for start in range(0, len(kernels), _KERNELS_PER_LAUNCHER):
            launcher = _Launcher(f.module, self.places, self.symbol_count, threads)
            name = launcher.emit(kernels[start : start + _KERNELS_PER_LAUNCHER], self.codes)
            f.leave_unless(f.call("i1", name, self.addresses, arena, self.symbols, threads), end)
        f.do(f"store i1 true, {passed}")
        f.do(f"br label %{end}")
        f.start(end)
        f.branch(long, lambda: f.call("void", "PyEval_RestoreThread", thread))
        verdict: Value = f.value("i1", f"load i1, {passed}")
        return verdict


class _Launcher:
    """The function `i1 launch(addresses, arena, symbols, threads)`, false once a check fails.

    `places` says where among the addresses each argument and result is.
    """

    def __init__(
        self, module: Module, places: Mapping[Buffer, int], symbol_count: int, threads: Index
    ) -> None:
        self.places = places
        self.f = f = Function(module, "i1", "ptr", "ptr", "ptr", "i64")
        self.addresses, self.arena, self.symbols, passed_threads = f.parameters
        self.threads = threads if isinstance(threads, int) else passed_threads
        f.load_symbols(self.symbols, symbol_count)

    def emit(self, kernels: Sequence[Kernel], codes: Mapping[Kernel, Code]) -> str:
        f, failed = self.f, self.f.label()
        words = [len(k.accesses) + len(codes[k].numbers) for k in kernels if k.verdict is None]
        table = f.stack(8 + 8 * max(words, default=0))
        f.store_word(self.symbols, table, 0)
        for kernel in kernels:
            if kernel.verdict is None:
                self._launch(kernel, codes[kernel], table)
            else:
                f.leave_unless(f.value("i1", f"load i1, {self._address(kernel.verdict)}"), failed)
        f.do("ret i1 true")
        f.start(failed)
        f.do("ret i1 false")
        return f.module.define(f, "launch")

    def _address(self, buffer: Buffer, offset: Index = 0) -> Value:
        f = self.f
        if buffer in self.places:
            return f.advance(f.load_word("ptr", self.addresses, self.places[buffer]), offset)
        return f.advance(self.arena, f.size(buffer.offset) + offset)

    def _launch(self, kernel: Kernel, code: Code, table: Value) -> None:
        f = self.f
        for index, access in enumerate(kernel.accesses, 1):
            if access.buffer is not None:
                offset = f.size(access.offset) * access.dtype.size
                f.store_word(self._address(access.buffer, offset), table, index)
        for index, number in enumerate(code.numbers, 1 + len(kernel.accesses)):
            f.store_word(number, table, index)
        parts = f.least(f.size(code.cycles) // GRAIN, self.threads)
        if is_shared(code.cycles) and f.compare("slt", 1, parts) is not False:
            f.call("void", "kf_share", f.constant("ptr", code.function), table, parts)
        else:
            f.call("void", code.function, table, 0, 1)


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
