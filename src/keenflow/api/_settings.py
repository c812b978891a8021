"""The settings and facts that programs ask TensorFlow for before they start their work."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from keenflow.api._configuration import PhysicalDevice, _check_known, list_physical_devices
from keenflow.core import nest, threads
from keenflow.core.contexts import current_context
from keenflow.function.polymorphic import function

# None of these can change a result: every op is deterministic, and there is no TensorFloat-32, no
# Grappler and no XLA. They are kept for the program to read back.
_kept: dict[str, Any] = {"deterministic": False, "tf32": True, "jit": "", "inter_op": 0}
_optimizer_options: dict[str, Any] = {}


def enable_op_determinism() -> None:
    _kept["deterministic"] = True


def is_deterministic() -> bool:
    return bool(_kept["deterministic"])


def enable_tensor_float_32_execution(enabled: bool) -> None:
    _kept["tf32"] = bool(enabled)


def tensor_float_32_execution_enabled() -> bool:
    return bool(_kept["tf32"])


def set_jit(enabled: bool | str) -> None:
    _kept["jit"] = "autoclustering" if enabled in (True, "autoclustering") else ""


def get_jit() -> str:
    return str(_kept["jit"])


def set_experimental_options(options: Mapping[str, Any]) -> None:
    if any(on and name.startswith("auto_mixed_precision") for name, on in options.items()):
        raise NotImplementedError("keenflow has no automatic mixed precision.")
    _optimizer_options.update(options)


def get_experimental_options() -> dict[str, Any]:
    return dict(_optimizer_options)


def set_inter_op_parallelism_threads(num_threads: int) -> None:
    """One op runs at a time, which is within any limit."""
    _kept["inter_op"] = threads.checked(num_threads)


def get_inter_op_parallelism_threads() -> int:
    return int(_kept["inter_op"])


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    return list_physical_devices(device_type)


def set_visible_devices(
    devices: PhysicalDevice | Sequence[PhysicalDevice], device_type: str | None = None
) -> None:
    """The CPU is always visible, since it is the only physical device."""
    chosen = [devices] if isinstance(devices, PhysicalDevice) else list(devices)
    for device in chosen:
        _check_known(device)
    if not chosen and device_type in (None, "CPU"):
        raise ValueError("The CPU cannot be hidden. To hide the GPUs, pass device_type='GPU'.")


def get_device_details(device: PhysicalDevice) -> dict[str, Any]:
    _check_known(device)
    return {}


def get_memory_growth(device: PhysicalDevice) -> None:
    _check_known(device)


def set_memory_growth(device: PhysicalDevice, enable: bool) -> None:
    _check_known(device)
    raise ValueError("Memory growth is a setting of GPUs, not of the CPU.")


def sync_devices() -> None:
    """Waits for the ops that are queued."""
    current_context().async_wait()


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: Any = None) -> bool:
    return bool(list_physical_devices("GPU"))


def gpu_device_name() -> str:
    return "/device:GPU:0" if is_gpu_available() else ""


def lacks_back_end() -> bool:
    """keenflow is built with none of CUDA, ROCm and XLA."""
    return False


def get_build_info() -> dict[str, Any]:
    return dict.fromkeys(("is_cuda_build", "is_rocm_build", "is_tensorrt_build"), False)


def xla_compile(computation: Callable[..., Any], inputs: Sequence[Any] | None = None) -> Any:
    """Runs `computation` compiled. A single result comes back in a list."""
    results = function(computation, jit_compile=True)(*(inputs or ()))
    if results is None:
        return []
    is_flat = isinstance(results, list | tuple) and not any(map(nest.is_nested, results))
    return list(results) if is_flat else results if nest.is_nested(results) else [results]


@contextmanager
def jit_scope(
    compile_ops: bool = True, separate_compiled_gradients: bool = False
) -> Iterator[None]:
    """A hint that changes nothing, since whole functions are compiled."""
    yield
