"""Physical devices: they hold tensors, run ops, and compile functions."""

import abc
import os
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from keenflow.core import errors
from keenflow.core.device_spec import DeviceSpec, as_spec
from keenflow.core.dtypes import DType
from keenflow.core.kernels import run_kernel
from keenflow.core.state import local
from keenflow.core.tensor import Array, EagerTensor, Tensor

if TYPE_CHECKING:
    from keenflow.core.cancellation import CancellationManager
    from keenflow.core.contexts import Context
    from keenflow.core.device_tensors import DeviceTensor
    from keenflow.core.op import Op

# What TensorFlow reports for a CPU. It is no limit.
_CPU_MEMORY_BYTES = 256 << 20


class Kernel(NamedTuple):
    """One run of an op or a function on a physical device."""

    op: "Op"
    attrs: Mapping[str, Any]
    input_dtypes: Sequence[DType]
    output_dtypes: Sequence[DType]
    context: "Context"
    device: "Device"
    cancellation: "CancellationManager | None"

    @property
    def name(self) -> str:
        return self.op.name

    def run_on_host(self, arrays: Sequence[Array]) -> list[Array]:
        """Computes the outputs in this process, from NumPy arrays."""
        state = local.state
        outer, state.kernel = state.kernel, self
        try:
            return run_kernel(self.op, arrays, self.attrs, self.input_dtypes, self.output_dtypes)
        finally:
            state.kernel = outer


Compiled = Callable[[Kernel, Sequence[Any]], Sequence[Any]]


def full_spec(name: str | DeviceSpec) -> DeviceSpec:
    """The parts of a name that must have them all."""
    spec = checked_spec(name)
    if None in spec:
        raise errors.invalid(
            f"A device needs a full name, such as /job:localhost/replica:0/task:0/device:CPU:0, "
            f"not {name!r}"
        )
    return spec


def checked_spec(name: str | DeviceSpec) -> DeviceSpec:
    try:
        return as_spec(name)
    except ValueError as failure:
        raise errors.invalid(str(failure)) from None


class Device(abc.ABC):
    """The interface of a physical device. What a buffer is, is the device's own affair.

    Buffers are immutable, and freed when the last reference goes. `incarnation` differs between
    two devices that have had the same name. Any thread may call any method.
    """

    # True if its buffers are NumPy arrays in this process.
    is_host = False
    # True if ops that ask for no type of device go to it, rather than to the CPU.
    is_preferred = False
    # DLPack's name for its memory. Only one that has this is asked to `_lend` and `_borrow`.
    _dlpack_device: tuple[int, int] | None = None

    def __init__(self, name: str, memory_bytes: int = 0) -> None:
        self.spec = full_spec(name)
        self.name = self.spec.to_string()
        self.device_type = str(self.spec.device_type)
        self.memory_bytes = memory_bytes
        self.incarnation = int.from_bytes(os.urandom(8)) or 1
        self.resources: dict[Hashable, Any] = {}
        self._compiled: weakref.WeakKeyDictionary[Op, Compiled | None] = weakref.WeakKeyDictionary()

    @abc.abstractmethod
    def from_host(self, array: Array, dtype: DType) -> Any:
        """A buffer with the elements of `array`, which nobody will write to."""

    @abc.abstractmethod
    def to_host(self, buffer: Any) -> Array:
        """The elements of a buffer."""

    @abc.abstractmethod
    def execute(self, kernel: Kernel, buffers: Sequence[Any]) -> Sequence[Any]:
        """Runs an op on this device's buffers, and returns one buffer for each output."""

    def shape(self, buffer: Any) -> tuple[int, ...]:
        return self.to_host(buffer).shape

    def receive(self, source: "Device", buffer: Any, dtype: DType) -> Any:
        """A copy of another device's buffer. By default it passes through the host."""
        return self.from_host(source.to_host(buffer), dtype)

    def supports(self, kernel: Kernel) -> bool:
        """If False, soft placement runs the op on the task's CPU:0 instead."""
        return True

    def compile(self, kernel: Kernel) -> Compiled | None:
        """What runs a function in place of `execute`, or None to be sent its ops one by one.

        It is asked once for each function. The result must not keep `kernel` alive.
        """
        return None

    def wait(self) -> None:  # noqa: B027
        """Returns once the work that `execute` has only started is done."""

    def close(self) -> None:
        """Called once, when the device leaves its context."""
        self.resources.clear()

    def _shortcut(
        self, op: "Op", inputs: Sequence[Tensor], attrs: Mapping[str, Any]
    ) -> Sequence[Tensor] | None:
        """Runs an op at once, with no `Kernel`. None leaves it, and any error, to `execute`."""
        return None

    def _lend(self, tensor: "DeviceTensor", copy: bool | None, **options: Any) -> Any:
        """A DLPack capsule of one of its tensors. The options are `stream` and `max_version`."""
        raise NotImplementedError

    def _borrow(self, capsule: Any, shape: tuple[int, ...], dtype: DType) -> EagerTensor:
        """A tensor on the memory of a capsule, which is compact and on this device."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


class CpuDevice(Device):
    """A logical CPU. All of them share the process's memory and cores."""

    is_host = True

    def __init__(self, name: str) -> None:
        super().__init__(name, _CPU_MEMORY_BYTES)

    def from_host(self, array: Array, dtype: DType) -> Array:
        return array

    def to_host(self, buffer: Array) -> Array:
        return buffer

    def execute(self, kernel: Kernel, buffers: Sequence[Array]) -> list[Array]:
        return kernel.run_on_host(buffers)

    def compile(self, kernel: Kernel) -> Compiled:
        return Kernel.run_on_host
