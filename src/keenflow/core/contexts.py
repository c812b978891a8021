"""An eager context: a set of devices and functions, and the settings by which ops run on them."""

import enum
import threading
import weakref
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from keenflow.core import errors
from keenflow.core.cancellation import CancellationManager
from keenflow.core.custom_devices import CustomDevice
from keenflow.core.device_set import DeviceSet
from keenflow.core.device_spec import ANYWHERE, DeviceSpec, as_spec
from keenflow.core.device_tensors import outside_scopes
from keenflow.core.devices import Device, checked_spec
from keenflow.core.executors import Executor
from keenflow.core.library import Definition, Library
from keenflow.core.locks import new_lock
from keenflow.core.state import changed, local, prefer_other_devices
from keenflow.core.tensor import Tensor

if TYPE_CHECKING:
    from keenflow.core.operation import Operation


class PlacementPolicy(enum.IntEnum):
    """What happens to an input that is not on its op's device."""

    EXPLICIT = 0
    WARN = 1
    SILENT = 2
    SILENT_FOR_INT32 = 3


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.policy: PlacementPolicy | None = None
        self.executor: Executor | None = None
        self.entered: list[AbstractContextManager[None]] = []


class Context:
    """Inside `with context:`, the thread's ops run in it. It is closed when it is dropped.

    With `soft_placement`, an op whose device is absent runs on CPU:0 of that task.
    """

    def __init__(
        self,
        *,
        cpu_count: int = 1,
        asynchronous: bool = False,
        policy: PlacementPolicy | int = PlacementPolicy.SILENT,
        soft_placement: bool = False,
    ) -> None:
        self.soft_placement = soft_placement
        self._policy = _as_policy(policy)
        self._devices = DeviceSet()
        self._devices.set_cpu_count(cpu_count)
        self._library = Library()
        self._executor = Executor(asynchronous)
        self._executors = weakref.WeakSet([self._executor])
        self._thread = _PerThread()
        self._lock = new_lock()
        self._open_steps = 0
        self._step_resources: list[Any] = []
        # What ops keep for the life of the context, on no particular device.
        self._resources: dict[Hashable, Any] = {}
        self._finalizer = weakref.finalize(self, self._devices.close)

    def __enter__(self) -> "Context":
        scope = self._scope()
        scope.__enter__()
        self._thread.entered.append(scope)
        return self

    def __exit__(self, *exception: object) -> None:
        self._thread.entered.pop().__exit__(None, None, None)

    def close(self) -> None:
        """Waits for queued ops, then closes the devices. Tensors on CPUs stay readable."""
        if self is _default:
            raise errors.invalid("The default context cannot be closed")
        try:
            self.async_wait()
        finally:
            self._finalizer()

    # Devices

    def devices(self) -> list[Device]:
        """The physical devices, CPU:0 first."""
        return self._devices.physical()

    def device_name(self, name: str) -> str:
        """The full name of the physical or custom device that a partial name means."""
        return self._devices.get(checked_spec(name), soft=False).name

    def add_device(self, device: Device) -> None:
        self._devices.add(device, device.name)

    def remove_device(self, name: str) -> None:
        """Closes a physical or custom device, and frees its name."""
        self._devices.remove(name)

    def register_custom_device(self, device: CustomDevice, name: str) -> None:
        """Adds a custom device under a full name. The context owns it, even if that fails."""
        if device.name:
            raise errors.AlreadyExistsError(
                None, None, f"The device is registered as {device.name}"
            )
        try:
            self._devices.add(device, name)
        except errors.OpError:
            device.close()
            raise

    def copy(self, tensor: Any, device: str) -> Tensor:
        """The tensor on another device, physical or custom. Gradients flow through the copy."""
        from keenflow.core.copying import copy_to  # It declares an op, and ops need contexts.

        return copy_to(self, tensor, self._devices.get(checked_spec(device), soft=False))

    def pack(self, tensors: Sequence[Tensor], device: str) -> Tensor:
        """One tensor on a custom device, made of several."""
        target = self._devices.get(checked_spec(device), soft=False)
        if not isinstance(target, CustomDevice):
            raise errors.invalid(f"Only a custom device packs tensors, and {device} is physical")
        with outside_scopes():
            return target.pack(tensors)

    @property
    def policy(self) -> PlacementPolicy:
        """The placement policy in force on this thread."""
        policy = self._thread.policy
        return self._policy if policy is None else policy

    def set_thread_policy(self, policy: PlacementPolicy | int | None) -> None:
        """Overrides the policy for this thread. None goes back to the context's own."""
        self._thread.policy = None if policy is None else _as_policy(policy)

    @contextmanager
    def policy_scope(self, policy: PlacementPolicy | int) -> Iterator[None]:
        previous = self._thread.policy
        self.set_thread_policy(policy)
        try:
            yield
        finally:
            self._thread.policy = previous

    # Executors

    @property
    def executor(self) -> Executor:
        """The executor of this thread's ops."""
        return self._thread.executor or self._executor

    def set_thread_executor(self, executor: Executor | None) -> None:
        """Gives this thread an executor of its own. None goes back to the context's."""
        self._thread.executor = executor
        with self._lock:
            self._executors.add(self.executor)
        if self is _default:
            local.state.is_async = self.executor.is_async
            local.state.refresh()

    @contextmanager
    def executor_scope(self, executor: Executor) -> Iterator[Executor]:
        """`set_thread_executor` for a block. Leaving it does not wait for queued ops."""
        previous = self._thread.executor
        self.set_thread_executor(executor)
        try:
            yield executor
        finally:
            self.set_thread_executor(previous)

    def async_wait(self) -> None:
        """Waits for the ops of all threads. It raises the first error, and clears them all."""
        with self._lock:
            executors = list(self._executors)
        failures = [executor._take_error() for executor in executors]
        for device in self.devices():
            try:
                device.wait()
            except errors.OpError as error:
                failures.append(error)
        for failure in filter(None, failures):
            raise errors.again(failure)

    # Steps

    def start_step(self) -> None:
        """Steps nest. The resources made in them, such as stacks, last until the outermost ends.

        Both ends wait for this thread's queued ops, so that each op is in the step that queued it.
        """
        self.executor._settle()
        with self._lock:
            self._open_steps += 1

    def end_step(self) -> None:
        self.executor._settle()
        self._leave_step()

    def _leave_step(self) -> None:
        with self._lock:
            if not self._open_steps:
                raise errors.FailedPreconditionError(None, None, "No step has been started")
            self._open_steps -= 1
            while self._step_resources and not self._open_steps:
                self._step_resources.pop().close()

    @contextmanager
    def step(self) -> Iterator[None]:
        self.start_step()
        try:
            yield
        except BaseException as failure:
            # A queued op may be waiting for one that the block never came to.
            if isinstance(failure, Exception) and not self.executor._may_block():
                self.executor._settle()
            raise
        else:
            self.executor._settle()
        finally:
            self._leave_step()

    def _close_with_step(self, resource: Any) -> None:
        """Outside a step, a resource lasts as long as its handle."""
        with self._lock:
            if self._open_steps:
                self._step_resources.append(resource)

    # Ops and functions

    def op(self, name: str, device: str = "") -> "Operation":
        """A builder for the op, or the function of this context, with that name."""
        from keenflow.core.operation import Operation  # It needs ops, and ops need contexts.

        return Operation(self, name, device)

    def add_function(self, function: Definition) -> None:
        """Makes a function callable as an op. Each addition needs its own removal."""
        from keenflow.core.op import all_ops

        if function.name in all_ops():
            raise errors.invalid(f"Cannot add the function {function.name!r}: an op has that name")
        self._library.add(function)

    def remove_function(self, name: str) -> None:
        self._library.remove(name)

    def has_function(self, name: str) -> bool:
        return self._library.find(name) is not None

    def get_function(self, name: str) -> Any:
        function = self._library.find(name)
        if function is None:
            raise errors.NotFoundError(None, None, f"No function named {name!r} is registered")
        return function

    def function_names(self) -> list[str]:
        return self._library.names()

    def add_parameter(self, dtype: Any, shape: Any = None) -> NoReturn:
        raise errors.invalid("An eager context has no parameters: only a tracing context does")

    def finalize(self, outputs: Sequence[Tensor]) -> NoReturn:
        raise errors.invalid("An eager context cannot be finalized: only a tracing context can")

    def _find_function(self, name: str) -> Definition | None:
        return self._library.find(name)

    def _scope(self) -> AbstractContextManager[None]:
        """Sends the thread's ops here, in sight of its tapes unless those belong to a trace."""
        state = local.state
        eager = None if self is _default else self
        if eager is state.eager and state.context is None:
            return changed()
        watcher = state.watcher if state.context is None else None
        return changed(context=None, watcher=watcher, eager=eager, device=ANYWHERE, on_host=True)


def _as_policy(policy: PlacementPolicy | int) -> PlacementPolicy:
    try:
        return PlacementPolicy(policy)
    except ValueError:
        raise errors.invalid(f"There is no placement policy {policy!r}") from None


_default = Context(soft_placement=True)
_default._devices.on_preference = prefer_other_devices


def default_context() -> Context:
    """The context in which `tf.*` runs unless the thread has entered another."""
    return _default


def current_context() -> Context:
    return local.state.eager or _default


class Running(NamedTuple):
    context: Context
    device: Device
    cancellation: CancellationManager | None


def running() -> Running:
    """For an op's kernel: where it runs, and the manager that may cancel it."""
    kernel = local.state.kernel
    if kernel is None:
        return Running(_default, _default._devices.host, None)
    return Running(kernel.context, kernel.device, kernel.cancellation)


def device_scope(name: str | DeviceSpec | None) -> AbstractContextManager[None]:
    """Merges `name` into the thread's device scope. None clears the scope."""
    state = local.state
    if name is None:
        return changed(device=ANYWHERE, inner_device=ANYWHERE, on_host=True)
    spec = as_spec(name)
    merged = state.device.make_merged_spec(spec)
    context = state.eager or _default
    devices = context._devices
    try:
        on_host = devices.get(merged, context.soft_placement) is devices.host
    except errors.InvalidArgumentError:
        on_host = False
    inner = state.inner_device.make_merged_spec(spec)
    return changed(device=merged, inner_device=inner, on_host=on_host)
