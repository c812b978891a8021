"""Loads the native support that all compiled functions share: `pool.ll` and `objects.ll`."""

import ctypes
import functools
import os
from importlib import resources
from string import Template
from typing import Any

import numpy as np

from keenflow.core import threads
from keenflow.core.contexts import running
from keenflow.jit.cpu import llvm

_MOST_THREADS = 64
# About a fifth of a millisecond: long enough to span the Python between two training steps.
_SPINS = 10_000
_GRACE_SPINS = 500
_SLOT_BYTES = 256
_LARGEST_SPARE_ARENA = 1 << 30
# The place of PyArray_New in NumPy's table of C functions.
_ARRAY_NEW = 93

_EXPORTS = (
    "kf_share",
    "kf_start_workers",
    "kf_elements",
    "kf_result",
    "kf_take_arena",
    "kf_return_arena",
)
_PYTHON_API = (
    "PyErr_Clear",
    "PyEval_RestoreThread",
    "PyEval_SaveThread",
    "PyMem_RawFree",
    "PyMem_RawMalloc",
    "PyObject_CallNoArgs",
    "PyThread_acquire_lock",
    "PyThread_allocate_lock",
    "PyThread_release_lock",
    "PyThread_start_new_thread",
    "PyTuple_New",
    "PyTuple_SetItem",
    "Py_DecRef",
    "Py_IncRef",
)


@functools.cache
def thread_count() -> int:
    return min(threads.fixed_count(), _MOST_THREADS)


def python_function(name: str, returns: Any, *parameters: Any) -> Any:
    """A function of Python's C API, without touching the prototypes that others share."""
    return ctypes.PYFUNCTYPE(returns, *parameters)((name, ctypes.pythonapi))


def _poll() -> None:
    """Long runs call this. Being Python code, it also lets the handlers of signals run."""
    if (cancellation := running().cancellation) is not None:
        cancellation.check()


def _numpy_function(index: int) -> int:
    pointer = ctypes.POINTER(ctypes.c_size_t)
    unwrap = python_function("PyCapsule_GetPointer", pointer, ctypes.py_object, ctypes.c_char_p)
    return int(unwrap(np._core._multiarray_umath._ARRAY_API, None)[index])  # type: ignore[attr-defined]


@functools.cache
def load() -> None:
    """The caller holds `llvm.lock`."""
    target = llvm.host()
    settings = {
        "workers": _MOST_THREADS - 1,
        "spins": _SPINS,
        "grace": _GRACE_SPINS,
        "pause": "call void @llvm.x86.sse2.pause()" if target.is_x86 else "",
        "head": object.__basicsize__,
        "type": object.__basicsize__ - 8,
        "largest_spare": _LARGEST_SPARE_ARENA,
    }
    folder = resources.files(__package__)
    text = "\n".join((folder / name).read_text() for name in ("pool.ll", "objects.ll"))
    named = {"none": None, "false": False, "true": True, "ndarray": np.ndarray, "poll": _poll}
    objects = {f"kf_{name}": id(value) for name, value in named.items()}
    llvm.define_symbols({**objects, "kf_PyArray_New": _numpy_function(_ARRAY_NEW)})
    llvm.define_symbols(llvm.python_api(*_PYTHON_API))
    library = llvm.Library(Template(text).substitute(settings), target)
    llvm.define_symbols({name: library.address(name) for name in _EXPORTS})
    pool, pool_bytes = library.address("kf_pool"), 128 + _SLOT_BYTES * (_MOST_THREADS - 1)
    library.keep_forever()
    # A child has none of the workers. With the pool blank, it starts its own when it needs them.
    os.register_at_fork(after_in_child=lambda: ctypes.memset(pool, 0, pool_bytes))
