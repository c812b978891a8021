"""`tf.device` and `tf.config`: the settings of the thread's context, under TensorFlow's names."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from keenflow.core import errors
from keenflow.core.contexts import PlacementPolicy, current_context, device_scope
from keenflow.core.device_spec import HOST, DeviceSpec


class PhysicalDevice(NamedTuple):
    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    name: str
    device_type: str


class LogicalDeviceConfiguration(NamedTuple):
    """One of the logical devices that a physical one is split into. A CPU takes no settings."""

    memory_limit: float | None = None
    experimental_priority: int | None = None
    experimental_device_ordinal: int | None = None


_CPU = PhysicalDevice("/physical_device:CPU:0", "CPU")


class _DeviceScope:
    """Merged with the scope around it each time that it is entered."""

    def __init__(self, name: str | DeviceSpec | None) -> None:
        self._name = name
        self._entered: list[AbstractContextManager[None]] = []

    def __enter__(self) -> None:
        scope = device_scope(self._name)
        scope.__enter__()
        self._entered.append(scope)

    def __exit__(self, *exception: object) -> None:
        self._entered.pop().__exit__(None, None, None)


def device(device_name: Any) -> AbstractContextManager[None]:
    """Runs the ops inside on a device. A partial name is merged with the enclosing scope's."""
    if isinstance(device_name, LogicalDevice):
        device_name = device_name.name
    if callable(device_name):
        raise RuntimeError("tf.device takes a name, not a function.")
    return _DeviceScope(device_name)


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    found = [_CPU] if device_type in (None, "CPU") else []
    return found + list(_cards()) if device_type in (None, "GPU") else found


def _cards() -> dict[PhysicalDevice, Any]:
    from keenflow.devices.gpu import discovery

    return {PhysicalDevice(f"/physical_device:GPU:{x.number}", "GPU"): x for x in discovery.cards()}


def card_of(device: PhysicalDevice) -> Any:
    """None for the CPU."""
    if device != _CPU and device not in list(_cards()):
        raise ValueError(f"Unrecognized device: {device!r}")
    return None if device == _CPU else _cards()[device]


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The devices that ops can be placed on. Those of this process have short names."""
    return [
        LogicalDevice(_short(found.spec).to_string(), found.device_type)
        for found in current_context().devices()
        if device_type in (None, found.device_type)
    ]


def _short(spec: DeviceSpec) -> DeviceSpec:
    return spec._replace(job=None, replica=None, task=None) if spec[:3] == HOST[:3] else spec


def set_logical_device_configuration(
    device: PhysicalDevice, logical_devices: Sequence[LogicalDeviceConfiguration]
) -> None:
    """Splits the CPU into logical ones, or limits a GPU's memory to so many megabytes.

    The number of CPUs may grow at any time, but never shrink.
    """
    if (card := card_of(device)) is not None:
        _limit_memory(card, logical_devices)
        current_context()._resources[device] = list(logical_devices)
        return
    for configuration in logical_devices:
        for setting, value in configuration._asdict().items():
            if value is not None:
                raise ValueError(f"A logical CPU cannot have a {setting}.")
    context = current_context()
    try:
        context._devices.set_cpu_count(len(logical_devices))
    except errors.FailedPreconditionError as error:
        raise RuntimeError(error.message) from None
    context._resources[device] = list(logical_devices)


def _limit_memory(card: Any, logical_devices: Sequence[LogicalDeviceConfiguration]) -> None:
    if len(logical_devices) != 1 or logical_devices[0][1:] != (None, None):
        raise NotImplementedError("A GPU is one logical device, with no priority or ordinal.")
    megabytes = logical_devices[0].memory_limit
    if megabytes is None or megabytes <= 0:
        raise ValueError(f"A GPU's `memory_limit` must be above 0, not {megabytes}.")
    with card:
        card.limit_memory(int(megabytes * 2**20))


def get_logical_device_configuration(
    device: PhysicalDevice,
) -> list[LogicalDeviceConfiguration] | None:
    card_of(device)
    configured = current_context()._resources.get(device)
    return None if configured is None else list(configured)


def get_soft_device_placement() -> bool:
    return current_context().soft_placement


def set_soft_device_placement(enabled: bool) -> None:
    """Whether an op whose device is absent runs on the CPU instead of failing."""
    current_context().soft_placement = bool(enabled)


def get_device_policy() -> str:
    return current_context().policy.name.lower()


def set_device_policy(device_policy: str | None) -> None:
    """Sets this thread's policy for inputs that are on another device than their op."""
    policies = {policy.name.lower(): policy for policy in PlacementPolicy}
    if device_policy is not None and device_policy not in policies:
        raise ValueError(f"The device policy is one of {sorted(policies)}, not {device_policy!r}.")
    current_context().set_thread_policy(policies[device_policy or "silent"])
