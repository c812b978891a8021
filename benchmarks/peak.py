"""Measures the machine's peak rates, on every core at once."""

import ctypes
import functools
import os
import time
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np

_CHAINS = 12
_TURNS = 5_000_000
_TRIES = 20


def _program(lanes):
    vector, chains = f"<{lanes} x float>", range(_CHAINS)
    fma, stores = f"@llvm.fmuladd.v{lanes}f32", [f"store volatile {vector} %b{n}" for n in chains]
    return "\n".join(
        [
            f"declare {vector} {fma}({vector}, {vector}, {vector})",
            f'define void @spin(ptr %p, i64 %turns) "min-legal-vector-width"="{32 * lanes}" {{',
            "entry:",
            *(f"%x{n} = load volatile {vector}, ptr %p, align 1" for n in chains),
            f"%y = load volatile {vector}, ptr %p, align 1",
            "br label %loop\nloop:\n%turn = phi i64 [0, %entry], [%next, %loop]",
            *(f"%a{n} = phi {vector} [%x{n}, %entry], [%b{n}, %loop]" for n in chains),
            *(
                f"%b{n} = call {vector} {fma}({vector} %y, {vector} %y, {vector} %a{n})"
                for n in chains
            ),
            "%next = add i64 %turn, 1\n%more = icmp slt i64 %next, %turns",
            "br i1 %more, label %loop, label %done\ndone:",
            *(f"{store}, ptr %p, align 1" for store in stores),
            "ret void\n}",
        ]
    )


@functools.cache
def flops():
    """Operations per second, in independent float32 multiply-adds, in the best of some tries."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features, cores = llvm.get_host_cpu_features(), len(os.sched_getaffinity(0))
    lanes = 16 if features.get("avx512f") else 8 if features.get("avx") else 4
    target = llvm.Target.from_default_triple()
    machine = target.create_target_machine(llvm.get_host_cpu_name(), features.flatten(), jit=True)
    with (
        llvm.create_mcjit_compiler(llvm.parse_assembly(_program(lanes)), machine) as engine,
        ThreadPoolExecutor(cores) as pool,
    ):
        prototype = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
        spin = prototype(engine.get_function_address("spin"))
        seconds = []
        for _ in range(_TRIES):
            start = time.perf_counter()
            list(pool.map(lambda _: spin(ctypes.create_string_buffer(64), _TURNS), range(cores)))
            seconds.append(time.perf_counter() - start)
    return 2 * lanes * _CHAINS * _TURNS * cores / min(seconds)


@functools.cache
def bandwidth(size):
    """Bytes per second in reading one array of that size again and again, at best."""
    cores = len(os.sched_getaffinity(0))
    parts, seconds = np.array_split(np.ones(size // 4, np.int32), cores), []
    with ThreadPoolExecutor(cores) as pool:
        for _ in range(_TRIES):
            start = time.perf_counter()
            list(pool.map(lambda part: [part.max() for _ in range(_TRIES)], parts))
            seconds.append(time.perf_counter() - start)
    return size * _TRIES / min(seconds)
