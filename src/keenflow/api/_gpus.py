"""The settings of `tf.config` and `tf.test` that concern GPUs."""

import importlib.util
from collections.abc import Sequence
from typing import Any

from keenflow.api._configuration import PhysicalDevice, card_of, list_physical_devices
from keenflow.core.contexts import current_context, default_context
from keenflow.devices.gpu import discovery

# Memory is always taken as it is needed. This is kept for the program to read back.
_growth: dict[PhysicalDevice, bool] = {}


def _visible() -> list[Any]:
    return [device for device in default_context().devices() if hasattr(device, "card")]


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    cards = [None, *(device.card for device in _visible())]
    return [x for x in list_physical_devices(device_type) if card_of(x) in cards]


def set_visible_devices(
    devices: PhysicalDevice | Sequence[PhysicalDevice], device_type: str | None = None
) -> None:
    """The CPU is always visible. Tensors on a GPU that is hidden can still be read."""
    chosen = [devices] if isinstance(devices, PhysicalDevice) else list(devices)
    cards = [card for card in map(card_of, chosen) if card is not None]
    if len(cards) == len(chosen) and (device_type == "CPU" or not (device_type or cards)):
        raise ValueError("The CPU cannot be hidden. To hide the GPUs, pass device_type='GPU'.")
    if device_type in (None, "GPU") and cards != [device.card for device in _visible()]:
        for device in _visible():
            default_context().remove_device(device.name)
        for device in discovery.devices_of(cards):
            default_context().add_device(device)


def get_device_details(device: PhysicalDevice) -> dict[str, Any]:
    card = card_of(device)
    return {key: card.details()[key] for key in ("device_name", "compute_capability") if card}


def get_memory_growth(device: PhysicalDevice) -> bool | None:
    card_of(device)
    return _growth.get(device)


def set_memory_growth(device: PhysicalDevice, enable: bool) -> None:
    if card_of(device) is None:
        raise ValueError("Memory growth is a setting of GPUs, not of the CPU.")
    _growth[device] = enable


def get_memory_usage(device: str) -> int:
    """The bytes of a GPU that tensors, variables and recorded steps hold."""
    context = current_context()
    card = getattr(context._devices.find_named(device), "card", None)
    if card is None:
        raise ValueError(f"{device!r} is not the name of a GPU.")
    with card:
        return int(card.bytes_in_use())


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: Any = None) -> bool:
    least = tuple(min_cuda_compute_capability or ())
    return any(device.card.details()["compute_capability"] >= least for device in _visible())


def gpu_device_name() -> str:
    return "/device:GPU:0" if _visible() else ""


def has_cuda() -> bool:
    """Whether the extra `gpu` is installed."""
    return importlib.util.find_spec("cupy") is not None


def lacks_back_end() -> bool:
    """keenflow has neither ROCm nor XLA."""
    return False


def get_build_info() -> dict[str, Any]:
    return {"is_cuda_build": has_cuda(), "is_rocm_build": False, "is_tensorrt_build": False}
