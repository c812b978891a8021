"""A real card: CuPy for its memory, launches and graphs, and NVIDIA's bindings for cuBLAS.

Work goes to the legacy default stream, as that of CuPy and PyTorch does. A second stream serves
only to record graphs.
"""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import cupy
import numpy as np
from cuda.bindings import driver
from cupy.cuda import runtime
from cupy_backends.cuda.api.driver import CUDADriverError
from nvmath.bindings import cublas

from keenflow.core import dtypes, errors, loans
from keenflow.core.dtypes import DType
from keenflow.core.tensor import Array
from keenflow.devices.gpu.card import Card, Member, Memory, Work
from keenflow.jit.cuda import nvrtc
from keenflow.jit.cuda.blas import Gemm
from keenflow.jit.cuda.writer import THREADS

# What cuBLAS's manual advises for Hopper. While a graph is recorded, it must not allocate.
_WORKSPACE_BYTES = 32 << 20
# The numbers of `cudaDataType`.
_BLAS_TYPES = {dtypes.float32: 0, dtypes.float64: 1, dtypes.float16: 2, dtypes.bfloat16: 14}
# A product's factors, 1 and 0. They are float32 for the 16-bit floats too.
_FACTORS = {size: np.array([1, 0], f"f{size}") for size in (4, 8)}
_NCCL_MERGES = {"Add": "SUM", "Mul": "PROD", "Min": "MIN", "Max": "MAX", "Mean": "AVG"}
# The status with which each library says that it found no memory.
_NO_MEMORY = {runtime.CUDARuntimeError: 2, CUDADriverError: 2, cublas.cuBLASError: 3}

T = TypeVar("T")


def count() -> int:
    """It also tries the compiler, so that a card which could run nothing is not offered."""
    found: int = runtime.getDeviceCount()
    nvrtc.version()
    return found


class CupyCard(Card):
    failures = tuple(_NO_MEMORY)

    def __init__(self, number: int) -> None:
        super().__init__(number)
        # No other library's stream may be given memory that our queued work still uses.
        self._pool = cupy.cuda.MemoryPool()
        self._stream = cupy.cuda.Stream.null
        self._outer_devices: list[int] = []
        self._blas_stream: Any = None

    def __enter__(self) -> None:
        outer = runtime.getDevice()
        if outer != self.number:
            runtime.setDevice(self.number)
        self.lock.acquire()
        self._outer_devices.append(outer)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        outer = self._outer_devices.pop()
        if _found_no_memory(error):
            error = MemoryError(error)
        try:
            super().__exit__(kind, error, traceback)
        finally:
            if outer != self.number:
                _return_to(outer)

    def _with_room(self, make: Callable[[], T]) -> T:
        """For what takes memory outside the pool, which keeps all that it has ever had."""
        try:
            return make()
        except self.failures as error:
            if not _found_no_memory(error):
                raise
        self._pool.free_all_blocks()
        return make()

    def details(self) -> dict[str, Any]:
        found = runtime.getDeviceProperties(self.number)
        return {
            "device_name": found["name"].decode(),
            "compute_capability": (found["major"], found["minor"]),
            "memory_bytes": found["totalGlobalMem"],
        }

    def allocate(self, size: int) -> Memory:
        memory: Memory = self._pool.malloc(size)
        return memory

    def limit_memory(self, size: int) -> None:
        self._pool.set_limit(size=size)

    def bytes_in_use(self) -> int:
        return int(self._pool.used_bytes())

    def upload(self, address: int, array: Array) -> None:
        copy = address, array.ctypes.data, array.nbytes, runtime.memcpyHostToDevice
        if loans.loan_of(array) is None:
            # From pageable memory, this returns only once it has read the array.
            runtime.memcpyAsync(*copy, 0)
        else:
            # Another library's may be pinned.
            runtime.memcpy(*copy)

    def download(self, address: int, array: Array) -> None:
        runtime.memcpy(array.ctypes.data, address, array.nbytes, runtime.memcpyDeviceToHost)

    def copy(self, target: int, source: int, size: int, owner: Card) -> None:
        if owner is self:
            runtime.memcpyAsync(target, source, size, runtime.memcpyDeviceToDevice, 0)
        else:
            # It takes its turn in the work of both cards.
            runtime.memcpyPeer(target, self.number, source, owner.number, size)

    @functools.cached_property
    def _architecture(self) -> str:
        return "sm_{}{}".format(*self.details()["compute_capability"])

    def load(self, source: str, names: Sequence[str]) -> Sequence[Any]:
        module, code = cupy.cuda.Module(), nvrtc.machine_code(source, self._architecture)
        self._with_room(lambda: module.load(code))
        return self._with_room(lambda: list(map(module.get_function, names)))

    def launcher(self, kernel: Any, blocks: int, shared_bytes: int, words: Array) -> Work:
        # CuPy passes one array element by value. Wrapped once, its address is not looked up again.
        arguments = (cupy.cuda.function.CNumpyArray(words.view(f"V{words.nbytes}")),)
        grid, block = (blocks,), (THREADS,)
        return lambda: kernel(grid, block, arguments, shared_bytes, self._stream)

    @functools.cached_property
    def _blas(self) -> tuple[int, Memory]:
        handle: int = self._with_room(cublas.create)
        cublas.set_math_mode(handle, cublas.Math.DISALLOW_REDUCED_PRECISION_REDUCTION)
        return handle, self.allocate(_WORKSPACE_BYTES)

    def multiply(self, gemm: Gemm, a: int, b: int, target: int, tf32: bool) -> None:
        """cuBLAS's matrices are column-major, so it is asked for `bᵀ @ aᵀ`."""
        handle, workspace = self._blas
        if self._blas_stream is not self._stream:
            cublas.set_stream(handle, self._stream.ptr)
            # A change of stream forgets it.
            cublas.set_workspace(handle, workspace.ptr, _WORKSPACE_BYTES)
            self._blas_stream = self._stream
        kinds, type = cublas.ComputeType, _BLAS_TYPES[gemm.dtype]
        compute = kinds.COMPUTE_64F if gemm.dtype is dtypes.float64 else kinds.COMPUTE_32F
        if tf32 and gemm.dtype is dtypes.float32:
            compute = kinds.COMPUTE_32F_FAST_TF32
        factors, (left, right) = _FACTORS[max(gemm.dtype.size, 4)], gemm.layouts
        one = factors.ctypes.data
        cublas.gemm_strided_batched_ex(
            handle,
            *(int(right.is_transposed), int(left.is_transposed)),
            *(gemm.columns, gemm.rows, gemm.depth),
            one,
            *(b, type, right.leading, right.between_matrices),
            *(a, type, left.leading, left.between_matrices),
            one + factors.itemsize,
            *(target, type, gemm.columns, gemm.rows * gemm.columns),
            gemm.batch,
            compute,
            cublas.GemmAlgo.DEFAULT,
        )

    @functools.cached_property
    def _recording_stream(self) -> Any:
        return cupy.cuda.Stream(non_blocking=True)

    def record(self, work: Work) -> Work:
        return self._with_room(lambda: self._record(work))

    def _record(self, work: Work) -> Work:
        default, stream = self._stream, self._recording_stream
        stream.begin_capture()
        try:
            self._stream = stream
            work()
        finally:
            self._stream = default
            graph = stream.end_capture()
        return functools.partial(graph.launch, default)

    def wait(self) -> None:
        self._stream.synchronize()

    def collect(
        self, kind: str, merge: str, members: Sequence[Member], count: int, dtype: DType
    ) -> None:
        from cupy.cuda import nccl  # It loads a library that one card has no use for.

        if not nccl.available:
            message = "Collectives among GPUs need NCCL: pip install 'keenflow[gpu]'"
            raise errors.FailedPreconditionError(None, None, message)
        type = getattr(nccl, f"NCCL_{dtype.name.upper()}")
        merging = [getattr(nccl, f"NCCL_{_NCCL_MERGES[merge]}")] if merge else []
        method = {"reduce": "allReduce", "gather": "allGather"}.get(kind, "reduceScatter")
        try:
            links = _links(nccl, tuple(member.card.number for member in members))
            nccl.groupStart()
            try:
                for link, (_, source, target) in zip(links, members, strict=True):
                    getattr(link, method)(source, target, count, type, *merging, 0)
            finally:
                nccl.groupEnd()
        except nccl.NcclError as error:
            raise errors.InternalError(None, None, f"NCCL failed: {error}") from error

    def export(self, memory: Memory, shape: Sequence[int], dtype: DType, **options: Any) -> Any:
        # CuPy makes the consumer's stream wait for its current one.
        with self._stream:
            pointer = memory.pointer if isinstance(memory, _Borrowed) else memory
            return cupy.ndarray(shape, dtype._numpy, pointer).__dlpack__(**options)

    def adopt(self, capsule: Any) -> Memory:
        return _Borrowed(cupy.from_dlpack(capsule).data, self.number)


class _Borrowed:
    """Its owner may give it to another stream, so our queued work must end before it goes back."""

    def __init__(self, pointer: Any, number: int) -> None:
        self.pointer, self.ptr = pointer, pointer.ptr
        weakref.finalize(self, _finish_with, pointer, number).atexit = False


def _finish_with(pointer: Any, number: int) -> None:
    outer = runtime.getDevice()
    runtime.setDevice(number)
    cupy.cuda.Stream.null.synchronize()
    _return_to(outer)


def _return_to(number: int) -> None:
    """Choosing a card makes a context on it, which would take memory on one that nobody uses."""
    *_, is_active = driver.cuDevicePrimaryCtxGetState(driver.cuDeviceGet(number)[1])
    if is_active:
        runtime.setDevice(number)


def _found_no_memory(error: Any) -> bool:
    return type(error) in _NO_MEMORY and error.status == _NO_MEMORY[type(error)]


@functools.cache
def _links(nccl: Any, numbers: tuple[int, ...]) -> list[Any]:
    links: list[Any] = nccl.NcclCommunicator.initAll(list(numbers))
    return links
