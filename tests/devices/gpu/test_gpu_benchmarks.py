"""The benchmark's work at its own sizes, which are too large to simulate: NVRTC must take it."""

import importlib
from unittest import mock

import pytest

import keenflow as tf
from benchmarks.gpu.rows import ROWS
from keenflow.jit.cuda import nvrtc


@pytest.mark.parametrize("key", [key for key, (_, row) in ROWS.items() if row.compiled])
def test_its_kernels_compile_for_hopper(key):
    module, row = ROWS[key]
    programs, function = importlib.import_module(f"benchmarks.engines.{module}"), tf.function

    def as_source(python_function):
        staged = function(python_function)
        return lambda *inputs: staged.experimental_get_compiler_ir(*inputs)(stage="cuda")

    with tf.device("CPU:0"), mock.patch.object(tf, "function", as_source):
        source = programs.build(tf, row.workload, "function").run()
    assert "__global__" in source and nvrtc.machine_code(source, "sm_90").startswith(b"\x7fELF")
