"""Two cards in host memory, behind stand-ins for the calls of CuPy, cuBLAS and NCCL that are used.

Every kernel goes through the real NVRTC, and then runs as host code. The memory is reached only by
address, starts as junk, and has guard bytes on both sides.
"""

import ctypes
import functools
import threading
import weakref
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import cupy
import ml_dtypes
import numpy as np
from cuda.bindings import driver
from nvmath.bindings import cublas

from keenflow.core import dlpack
from keenflow.devices.gpu import cupy_card
from keenflow.jit.cuda import nvrtc
from tests.devices.gpu import host_code

CARDS, MEMORY_BYTES = 2, 1 << 30
_GUARD, _JUNK = 256, 0xA5
_BLAS_TYPES = {0: np.float32, 1: np.float64, 2: np.float16, 14: ml_dtypes.bfloat16}
_NCCL_TYPES = {"INT32": "i4", "INT64": "i8", "FLOAT16": "f2", "FLOAT32": "f4", "FLOAT64": "f8"}
_NCCL_MERGES = {"SUM": np.sum, "PROD": np.prod, "MIN": np.min, "MAX": np.max, "AVG": np.mean}

# What has been asked of the cards: "launch", "graph", "gemm", "upload", "download" and so on.
events = Counter()
overruns = []
# The cards that have a context.
active = set()
_thread = threading.local()
_blocks = weakref.WeakValueDictionary()
_streams = weakref.WeakValueDictionary()
_sources = {}


def _current():
    return getattr(_thread, "device", 0)


def _choose(number):
    _thread.device = number
    active.add(number)


def _array(address, count, dtype):
    size = count * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype)


class _Memory:
    def __init__(self, pool, size):
        raw = np.full(size + 2 * _GUARD, _JUNK, np.uint8)
        self.ptr, self.size, self.device = raw.ctypes.data + _GUARD, size, _current()
        _blocks[self.ptr] = self
        active.add(self.device)
        pool.used += size
        weakref.finalize(self, self._free, pool, raw)

    @staticmethod
    def _free(pool, raw):
        pool.used -= raw.size - 2 * _GUARD
        if (raw[:_GUARD] != _JUNK).any() or (raw[-_GUARD:] != _JUNK).any():
            overruns.append(raw.size - 2 * _GUARD)
        raw[:] = _JUNK


def _check_on(device, address, size):
    candidates = [_blocks[address]] if address in _blocks else list(_blocks.values())
    inside = [x for x in candidates if x.ptr <= address and address + size <= x.ptr + x.size]
    assert not size or [x.device for x in inside] == [device], f"{address:#x} is not on {device}"


class MemoryPool:
    def __init__(self):
        self.used, self.limit = 0, MEMORY_BYTES

    def malloc(self, size):
        if self.used + size > self.limit:
            raise cupy.cuda.memory.OutOfMemoryError(size, self.used, self.limit)
        return _Memory(self, size)

    def set_limit(self, size=None):
        self.limit = size

    def free_all_blocks(self):
        events["release"] += 1

    def used_bytes(self):
        return self.used


class Graph:
    def __init__(self, work):
        self._work = work

    def launch(self, stream=None):
        events["graph"] += 1
        for each in self._work:
            each()


class Stream:
    def __init__(self, non_blocking=False):
        self.ptr, self._recorded = id(self) * non_blocking, None
        _streams[self.ptr] = self

    def _send(self, kind, work):
        if self._recorded is None:
            assert not self.ptr, "work on a second stream would not wait for the first one's"
            events[kind] += 1
            work()
        else:
            self._recorded.append(work)

    def begin_capture(self):
        assert self.ptr
        self._recorded = []

    def end_capture(self):
        events["record"] += 1
        work, self._recorded = self._recorded, None
        return Graph(work)

    def synchronize(self):
        events["wait"] += 1

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass


Stream.null = Stream()


class Module:
    def load(self, cubin):
        events["compile"] += 1
        self._kernels, self._device = _sources[cubin], _current()

    def get_function(self, name):
        def launch(grid, block, arguments, shared_bytes, stream):
            assert block == (256,) and shared_bytes <= 46 << 10 and _current() == self._device
            (words,) = arguments
            stream._send("launch", functools.partial(self._kernels[name], *grid, words.tobytes()))

        return launch


@functools.cache
def _machine_code(source, architecture):
    cubin = nvrtc.machine_code(source, architecture)
    _sources[cubin] = host_code.kernels_of(source)
    return cubin


def _copy(target, source, size, kind, stream=0):
    runtime = cupy.cuda.runtime
    assert stream == 0 and all(x._recorded is None for x in _streams.values())
    if kind != runtime.memcpyDeviceToHost:
        _check_on(_current(), target, size)
    if kind != runtime.memcpyHostToDevice:
        _check_on(_current(), source, size)
    names = {runtime.memcpyHostToDevice: "upload", runtime.memcpyDeviceToHost: "download"}
    events[names.get(kind, "copy")] += 1
    ctypes.memmove(target, source, size)


def _copy_between(target, target_device, source, source_device, size):
    _check_on(target_device, target, size)
    _check_on(source_device, source, size)
    events["peer"] += 1
    ctypes.memmove(target, source, size)


def _matrices(address, type, leading, between, count, rows, columns):
    """Column-major, as cuBLAS's manual has them."""
    assert leading >= max(1, rows)
    dtype = np.dtype(_BLAS_TYPES[type])
    reach = (count - 1) * between + (columns - 1) * leading + rows
    _check_on(_current(), address, reach * dtype.itemsize)
    strides = [step * dtype.itemsize for step in (between, 1, leading)]
    return np.ndarray(
        (count, rows, columns), dtype, _array(address, reach, dtype).view("B"), 0, strides
    )


def _gemm(handle, flips_a, flips_b, m, n, k, alpha, *rest):
    a, b, (beta, *c), (count, compute, _) = rest[:4], rest[4:8], rest[8:13], rest[13:]
    wide = np.float64 if compute == cublas.ComputeType.COMPUTE_64F else np.float32
    assert (_array(alpha, 1, wide), _array(beta, 1, wide)) == (1, 0) and handle.workspace
    events["tf32"] += compute == cublas.ComputeType.COMPUTE_32F_FAST_TF32

    def operand(given, flips, rows, columns):
        if flips:
            return _matrices(*given, count, columns, rows).swapaxes(1, 2).astype(wide)
        return _matrices(*given, count, rows, columns).astype(wide)

    def multiply():
        with np.errstate(all="ignore"):
            _matrices(*c, count, m, n)[...] = operand(a, flips_a, m, k) @ operand(b, flips_b, k, n)

    _streams[handle.stream]._send("gemm", multiply)


class NcclCommunicator:
    """A call takes effect at the end of its group, once every member has made it."""

    _calls = ()

    @staticmethod
    def initAll(devices):
        assert len(set(devices)) == len(devices)
        return [NcclCommunicator() for _ in devices]

    def allReduce(self, source, target, count, type, merge, stream):
        self._join(source, count, type, target, lambda rows, rank: merge(rows, 0))

    def reduceScatter(self, source, target, count, type, merge, stream):
        def own(rows, rank):
            return merge(rows, 0).reshape(len(rows), -1)[rank]

        self._join(source, count * CARDS, type, target, own)

    def allGather(self, source, target, count, type, stream):
        self._join(source, count, type, target, lambda rows, rank: rows.ravel())

    def _join(self, source, count, type, target, result):
        NcclCommunicator._calls += ((_array(source, count, type), target, result),)


def _end_group():
    calls, NcclCommunicator._calls = NcclCommunicator._calls, ()
    events["nccl"] += 1
    rows = np.stack([row for row, _, _ in calls])
    for rank, (_, target, result) in enumerate(calls):
        own = result(rows, rank)
        _array(target, own.size, rows.dtype)[...] = own


class ndarray:
    def __init__(self, shape, dtype, memptr):
        self.data, self.shape, self.dtype = memptr, shape, dtype

    def __dlpack_device__(self):
        return 2, self.data.device

    def __dlpack__(self, *, stream=None, max_version=None):
        elements = (ctypes.c_char * self.data.size).from_address(self.data.ptr)
        elements.owner = self.data
        capsule = np.ndarray(self.shape, self.dtype, elements).__dlpack__(max_version=max_version)
        struct, _ = dlpack._open(capsule)
        struct.device_type, struct.device_id = self.__dlpack_device__()
        return capsule


def _from_dlpack(capsule):
    struct, _ = dlpack._open(capsule)
    assert (struct.device_type, struct.device_id) == (2, _current())
    return ndarray(tuple(struct.shape[: struct.ndim]), None, _blocks[struct.data])


RUNTIME = {
    "getDevice": _current,
    "setDevice": _choose,
    "getDeviceCount": lambda: CARDS,
    "getDeviceProperties": lambda number: {
        "name": b"simulated",
        "major": 9,
        "minor": 0,
        "totalGlobalMem": MEMORY_BYTES,
    },
    "memcpy": _copy,
    "memcpyAsync": _copy,
    "memcpyPeer": _copy_between,
}
DRIVER = {
    "cuDeviceGet": lambda number: (0, number),
    "cuDevicePrimaryCtxGetState": lambda number: (0, 0, number in active),
}
BLAS = {
    "set_math_mode": lambda handle, mode: None,
    "set_stream": lambda handle, stream: vars(handle).update(stream=stream, workspace=None),
    "set_workspace": lambda handle, address, size: vars(handle).update(workspace=address),
    "gemm_strided_batched_ex": _gemm,
}
NCCL = {
    "available": True,
    "NcclError": RuntimeError,
    "NcclCommunicator": NcclCommunicator,
    "groupStart": lambda: None,
    "groupEnd": _end_group,
    **{f"NCCL_{name}": x for name, x in (_NCCL_TYPES | _NCCL_MERGES).items()},
}


@contextmanager
def installed():
    """But for NCCL's, each stand-in replaces a name that must exist in the real library."""
    nccl = type("nccl", (), {name: staticmethod(x) for name, x in NCCL.items()})
    with (
        mock.patch.multiple(cupy.cuda.runtime, **RUNTIME),
        mock.patch.multiple(driver, **DRIVER),
        mock.patch.multiple(cublas, **BLAS),
        mock.patch.object(cublas, "create", lambda: SimpleNamespace(stream=0, workspace=None)),
        mock.patch.multiple(cupy.cuda, MemoryPool=MemoryPool, Stream=Stream, Module=Module),
        mock.patch.multiple(cupy.cuda.function, CNumpyArray=lambda array: array),
        mock.patch.multiple(cupy, ndarray=ndarray, from_dlpack=_from_dlpack),
        mock.patch.object(cupy.cuda, "nccl", nccl, create=True),
        mock.patch.object(cupy_card, "nvrtc", mock.Mock(wraps=nvrtc, machine_code=_machine_code)),
    ):
        yield
