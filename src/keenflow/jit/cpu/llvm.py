"""The one place that talks to LLVM: what the host can do, and IR to loaded machine code."""

import ctypes
import functools
import os
import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm

from keenflow.core.version import VERSION
from keenflow.jit import cache

_TRIPLE: str = llvm.get_process_triple()

lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child must not inherit LLVM in the middle of another thread's compilation.
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release)
    os.register_at_fork(after_in_child=lock._at_fork_reinit)  # type: ignore[attr-defined]


class Target(NamedTuple):
    """The processor that code is made for."""

    cpu: str
    features: str

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def is_x86(self) -> bool:
        return _TRIPLE.startswith("x86")

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has("avx512f") else 32 if self.has("avx") else 16

    @property
    def registers(self) -> int:
        return 16 if self.is_x86 and not self.has("avx512f") else 32

    @property
    def has_fma(self) -> bool:
        return self.has("fma") or not self.is_x86


@functools.cache
def host() -> Target:
    return Target(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def _new_machine(cpu: str = "", features: str = "") -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple = llvm.Target.from_triple(_TRIPLE)
    return triple.create_target_machine(cpu, features, opt=2, jit=True)


_machine = functools.cache(_new_machine)
# LLVM destroys its own context at exit, before the destructors of a C++ host free their functions.
_lasting_context = llvm.create_context()


def _translate(ir: str, target: Target, assembly: bool) -> Any:
    # The IR is already vectorised and in SSA form, so no optimisation pipeline runs on it.
    # A context of its own takes the module's constants and types with it when it goes.
    with lock, llvm.create_context() as context, llvm.parse_assembly(ir, context) as module:
        machine = _machine(*target)
        module.triple = machine.triple
        module.data_layout = str(machine.target_data)
        module.verify()
        return machine.emit_assembly(module) if assembly else machine.emit_object(module)


def assembly(ir: str, target: Target) -> str:
    return str(_translate(ir, target, assembly=True))


def define_symbols(addresses: Mapping[str, int]) -> None:
    """Makes functions and data of this process known to all code that is loaded later."""
    for name, address in addresses.items():
        llvm.add_symbol(name, address)


def python_api(*names: str) -> dict[str, int]:
    return {name: ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, name)) for name in names}


class Library:
    """Loaded machine code. It is freed with this object."""

    def __init__(self, ir: str, target: Target) -> None:
        versions = (VERSION, llvmlite.__version__, str(llvm.llvm_version_info))
        key = cache.key_of(ir, *target, _TRIPLE, *versions)
        code = cache.load(key)
        self.from_cache = code is not None
        if code is None:
            code = _translate(ir, target, assembly=False)
            cache.store(key, code)
        with lock:
            empty = llvm.parse_assembly("", _lasting_context)
            self._engine = llvm.create_mcjit_compiler(empty, _new_machine())
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()

    def address(self, name: str) -> int:
        return int(self._engine.get_global_value_address(name))

    def keep_forever(self) -> None:
        """For code that threads may still be running while the interpreter shuts down."""
        self._engine.detach()
