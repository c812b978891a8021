"""The devices of one context, and which of them a name means."""

from collections.abc import Callable, Sequence

from keenflow.core import errors
from keenflow.core.custom_devices import CustomDevice
from keenflow.core.device_spec import HOST, DeviceSpec
from keenflow.core.devices import CpuDevice, Device, checked_spec, full_spec
from keenflow.core.locks import new_lock

MAX_CPUS = 4096


class DeviceSet:
    """CPU:0 comes first, and a partial name means the first device that it matches.

    Preferred devices are matched before the others. `on_preference` hears whether there is one.
    """

    def __init__(self) -> None:
        self.on_preference: Callable[[bool], None] = lambda is_so: None
        self._discover: Callable[[], Sequence[Device]] | None = None
        self.host = CpuDevice(HOST.to_string())
        # Replaced whole on each change, so that readers need no lock.
        self._devices: dict[DeviceSpec, Device | CustomDevice] = {HOST: self.host}
        self._found: dict[DeviceSpec, Device | CustomDevice | None] = {}
        self._named: dict[str, Device | CustomDevice | None] = {}
        self._lock = new_lock()
        self.is_closed = False

    def expect(self, discover: Callable[[], Sequence[Device]]) -> None:
        """`discover` gives preferred devices. It is called only when they first matter."""
        with self._lock:
            self._discover = discover
            self._replace(self._devices)

    def _settle(self) -> None:
        with self._lock:
            if self._discover is not None:
                found = {device.spec: device for device in self._discover()}
                self._discover = None
                self._replace(self._devices | found)

    def physical(self) -> list[Device]:
        self._settle()
        return [device for device in self._devices.values() if isinstance(device, Device)]

    def add(self, device: Device | CustomDevice, name: str) -> None:
        spec = full_spec(name)
        with self._lock:
            if spec in self._devices:
                raise errors.AlreadyExistsError(None, None, f"A device named {name} exists")
            device.name = spec.to_string()
            self._replace({**self._devices, spec: device})

    def remove(self, name: str) -> None:
        spec = full_spec(name)
        with self._lock:
            device = self._devices.get(spec)
            if device is None or device is self.host:
                raise errors.invalid(f"Cannot remove the device {name}: it is absent or the host")
            self._replace({key: x for key, x in self._devices.items() if key != spec})
        device.close()

    def set_cpu_count(self, count: int) -> None:
        if not 1 <= count <= MAX_CPUS:
            raise errors.invalid(f"A context has from 1 to {MAX_CPUS} CPUs, not {count}")
        with self._lock:
            if HOST._replace(device_index=count) in self._devices:
                raise errors.FailedPreconditionError(
                    None, None, f"Cannot go back to {count} CPUs: more are in use already"
                )
            specs = [HOST._replace(device_index=index) for index in range(count)]
            cpus = {x: self._devices.get(x) or CpuDevice(x.to_string()) for x in specs}
            self._replace(cpus | self._devices)

    def close(self) -> None:
        with self._lock:
            devices, self.is_closed = self._devices, True
            self._replace({HOST: self.host})
        for device in reversed(devices.values()):
            device.close()

    def find(self, spec: DeviceSpec) -> Device | CustomDevice | None:
        found = self._found
        try:
            return found[spec]
        except KeyError:
            if self._discover is not None and spec.device_type != "CPU":
                self._settle()
            devices = self._devices
            matching = (device for name, device in devices.items() if spec.matches(name))
            found[spec] = devices.get(spec) or max(matching, key=_is_preferred, default=None)
        return found[spec]

    def find_named(self, name: str) -> Device | CustomDevice | None:
        named = self._named
        try:
            return named[name]
        except KeyError:
            return named.setdefault(name, self.find(checked_spec(name)))

    def get(self, spec: DeviceSpec, soft: bool) -> Device | CustomDevice:
        """With `soft`, an absent device gives way to CPU:0 of the same task."""
        device = self.find(spec)
        if device is None and soft:
            device = self.find(spec._replace(device_type="CPU", device_index=0))
        if device is None:
            names = ", ".join(device.name for device in self.physical())
            raise errors.invalid(
                f"Could not satisfy the device specification {spec.to_string()!r}: there is no "
                f"such device. The devices are: {names}"
            )
        return device

    def _replace(self, devices: dict[DeviceSpec, Device | CustomDevice]) -> None:
        self._devices = devices
        self._found = {}
        self._named = {}
        self.on_preference(bool(self._discover) or any(map(_is_preferred, devices.values())))


def _is_preferred(device: Device | CustomDevice) -> bool:
    return isinstance(device, Device) and device.is_preferred
