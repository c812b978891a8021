"""A custom device that runs each op once on each of several devices."""

import itertools
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from keenflow.core import dtypes, errors, nest
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Tensor, is_tensor
from keenflow.core.tensor_shape import TensorShape
from keenflow.devices.fanout import Fanout, Run
from keenflow.function.modes import executing_eagerly
from keenflow.ops.creation import constant, convert_to_tensor
from keenflow.runtime import (
    CustomDevice,
    DeviceSpec,
    OpCall,
    Operation,
    current_context,
    device_scope,
)

__all__ = ["ParallelDevice"]

# Below these, handing work to threads and back costs more than it saves.
_FEWEST_ELEMENTS = 1 << 18
_FEWEST_SECONDS = 300e-6
_FUNCTIONS_TIMED = 256
_numbers = itertools.count()

# For each component, the outputs of one op.
_Outputs = Sequence[Sequence[Tensor]]


class _Deferred:
    """The components of an output whose op has been started. `shape` is trusted if it is set."""

    def __init__(self, run: Run, place: int) -> None:
        self.run, self.place = run, place
        self.shape: Shape = None


class _PerThread(threading.local):
    scope: Any = None
    # While `start` runs: where `execute` leaves the run that it has begun.
    started: list[Run] | None = None


class ParallelDevice(CustomDevice):
    """Inside `with device:`, each tensor has one component on each of `components`."""

    def __init__(self, components: Sequence[str], *, name: str | None = None) -> None:
        """Without a full `name`, it takes the next free `CUSTOM:n`."""
        if isinstance(components, str) or not components:
            raise errors.invalid(f"A parallel device needs a list of devices, not {components!r}")
        context = current_context()
        self.components = tuple(context.device_name(getattr(x, "name", x)) for x in components)
        hosts = {device.name for device in context.devices() if device.is_host}
        self._is_local = hosts.issuperset(self.components)
        self._fanout = Fanout(self.components)
        self._thread = _PerThread()
        self._has_started = False
        self._seconds: dict[str, float] = {}
        if name is not None:
            context.register_custom_device(self, name)
        while not self.name:
            name = f"/job:localhost/replica:0/task:0/device:CUSTOM:{next(_numbers)}"
            try:
                context.register_custom_device(self, name)
            except errors.AlreadyExistsError:
                pass

    def __enter__(self) -> "ParallelDevice":
        _require_eager("Entering")
        if self._thread.scope is not None:
            raise AssertionError("This thread is inside the parallel device already.")
        self._thread.scope = device_scope(self.name)
        self._thread.scope.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        scope, self._thread.scope = self._thread.scope, None
        scope.__exit__(None, None, None)

    def pack(self, tensors: Sequence[Any]) -> Any:
        """One nest of parallel tensors, from a nest for each component. Variables are read."""
        _require_eager("Packing for")
        if len(tensors) != len(self.components):
            raise ValueError(f"pack needs {len(self.components)} values, but got {len(tensors)}.")
        return nest.map_structure(self._pack_leaf, *tensors, expand_composites=True)

    def unpack(self, parallel_tensor: Any) -> list[Any]:
        """A nest for each component, from one nest of parallel tensors or variables."""
        _require_eager("Unpacking from")
        leaves = [*map(self._unpack_leaf, nest.flatten(parallel_tensor, expand_composites=True))]
        return [
            nest.pack_sequence_as(
                parallel_tensor, [x[place] for x in leaves], expand_composites=True
            )
            for place in range(len(self.components))
        ]

    @property
    def device_ids(self) -> Tensor:
        """The int32 parallel tensor {0, 1, ...}."""
        return self.scalars_from_sequence(range(len(self.components)), dtypes.int32)

    def scalars_from_sequence(self, values: Sequence[Any], dtype: Any = None) -> Tensor:
        """A parallel tensor with one of `values` on each component."""
        self._check_count(len(values), "values")
        parts = []
        for device, value in zip(self.components, values, strict=True):
            with device_scope(device):
                parts.append(constant(value, dtype, shape=()))
        return self._joined(parts)

    def start(self, operation: Operation) -> "StartedOp":
        """Begins an op on every component, and returns at once."""
        self._thread.started = runs = list[Run]()
        try:
            return StartedOp(self, operation.set_device(self.name).execute(), runs)
        finally:
            self._thread.started = None

    # The hooks of a custom device

    def execute(self, call: OpCall) -> Sequence[Tensor]:
        if call.name in _SPECIAL:
            return _SPECIAL[call.name](self, call)
        if not call.is_placed and not any(x.dtype is dtypes.resource for x in call.inputs):
            raise errors.InternalError(
                None,
                None,
                f"{call.name} has an input on {self.name}, but is not placed there. Run it inside "
                "`with device:`, or unpack the input.",
            )
        rows = self._rows(call)
        if self._thread.started is not None:
            self._has_started = True
            run = self._fanout.start(call, rows)
            self._thread.started.append(run)
            return [self.wrap(_Deferred(run, i), x) for i, x in enumerate(call.output_dtypes)]
        if call.is_function:
            outputs = self._run_function(call, rows)
        elif call.may_block or (
            call.elements_in_memory(rows[0]) >= _FEWEST_ELEMENTS and self._gains_from_threads(call)
        ):
            outputs = self._fanout.start(call, rows).result()
        else:
            outputs = self._run_in_turn(call, rows)
        return list(map(self.wrap, zip(*outputs), call.output_dtypes))  # noqa: B905

    def copy_on(self, tensor: Tensor) -> Tensor:
        raise errors.UnimplementedError(
            None, None, f"Cannot copy a tensor onto {self.name}: pack one for each component"
        )

    def copy_off(self, tensor: Tensor, device: str) -> Tensor:
        if len(self.components) > 1:
            raise errors.UnimplementedError(
                None, None, f"Cannot copy a tensor off {self.name}: unpack it into its components"
            )
        return self._parts(self.unwrap(tensor))[0]

    def shape(self, payload: Any) -> Shape:
        if type(payload) is _Deferred and payload.shape is not None:
            return payload.shape
        first, *others = [part.shape for part in self._parts(payload)]
        for other in others:
            first = first if other is first else first.most_specific_compatible_shape(other)
        return None if first.rank is None else tuple(first.as_list())

    def summary(self, tensor: Tensor) -> str:
        specs = [DeviceSpec.from_string(name) for name in self.components]
        one_task = len({(x.job, x.replica, x.task) for x in specs}) == 1
        names = (
            [f"{x.device_type}:{x.device_index}" for x in specs] if one_task else self.components
        )
        parts = zip(names, self._parts(self.unwrap(tensor)), strict=True)
        return "{" + ", ".join(f'"{name}": {part}' for name, part in parts) + "}"

    # The rest

    def _parts(self, payload: Any) -> Sequence[Tensor]:
        if type(payload) is _Deferred:
            return [outputs[payload.place] for outputs in payload.run.result()]
        parts: Sequence[Tensor] = payload
        return parts

    def _rows(self, call: OpCall) -> Sequence[Sequence[Tensor]]:
        """Each component's inputs."""
        columns: list[Sequence[Tensor]] = []
        for tensor in call.inputs:
            if self.holds(tensor):
                payload = self.unwrap(tensor)
                columns.append(payload if type(payload) is tuple else self._parts(payload))
            elif call.is_constant(len(columns)):
                columns.append([tensor] * len(self.components))
            else:
                raise errors.invalid(
                    f"Input #{len(columns)} of {call.name} is on {tensor.device}, not on "
                    f"{self.name}. Use pack to give each component a value, or make it on the "
                    f"device. It is {tensor!s:.200}"
                )
        return list(zip(*columns)) or [()] * len(self.components)  # noqa: B905

    def _gains_from_threads(self, call: OpCall) -> bool:
        """Whether long work would. Other devices work in the background anyway."""
        return self._is_local and len(self.components) > 1 and not call.context.executor.is_async

    def _run_function(self, call: OpCall, rows: Sequence[Sequence[Tensor]]) -> _Outputs:
        """A function is judged by its last call."""
        is_long = self._seconds.get(call.name, 0.0) >= _FEWEST_SECONDS
        if call.may_block or (is_long and self._gains_from_threads(call)):
            run = self._fanout.start(call, rows)
            outputs, seconds = run.result(), run.seconds
        else:
            started = time.perf_counter()
            outputs = self._run_in_turn(call, rows)
            seconds = (time.perf_counter() - started) / len(rows)
        if len(self._seconds) >= _FUNCTIONS_TIMED:
            self._seconds.clear()
        self._seconds[call.name] = seconds
        return outputs

    def _run_in_turn(self, call: OpCall, rows: Sequence[Sequence[Tensor]]) -> _Outputs:
        if self._has_started:
            self._has_started = False
            self._fanout.wait()
        return call.replay_each(self.components, rows)

    def _check_count(self, count: int, what: str) -> None:
        if count != len(self.components):
            raise errors.invalid(
                f"{self.name} has {len(self.components)} components, but got {count} {what}"
            )

    def _joined(self, parts: Sequence[Tensor]) -> Tensor:
        if len({part.dtype for part in parts}) > 1:
            names = [part.dtype.name for part in parts]
            raise errors.InternalError(None, None, f"Components must share a dtype, not {names}")
        return self.wrap(tuple(parts), parts[0].dtype)

    def _pack_leaf(self, *values: Any) -> Tensor:
        tensors = [*map(_read, values)]
        if len({tensor.dtype for tensor in tensors}) > 1:
            return self._joined(tensors)
        operation = current_context().op("TPUReplicatedInput", self.name)
        return operation.add_input_list(tensors).execute()[0]

    def _unpack_leaf(self, value: Any) -> list[Tensor]:
        operation = current_context().op("TPUReplicatedOutput", self.name).add_input(_read(value))
        return operation.set_attr("num_replicas", len(self.components)).execute()

    def _run_pack(self, call: OpCall) -> Sequence[Tensor]:
        self._check_count(len(call.inputs), "tensors")
        if any(map(self.holds, call.inputs)):
            raise errors.invalid(f"Cannot pack a tensor that is on {self.name} already")
        return [self._joined(list(map(call.context.copy, call.inputs, self.components)))]

    def _run_unpack(self, call: OpCall) -> Sequence[Tensor]:
        self._check_count(call.attrs["num_replicas"], "as num_replicas")
        return self._parts(self.unwrap(call.inputs[0]))


_SPECIAL: dict[str, Callable[[ParallelDevice, OpCall], Sequence[Tensor]]] = {
    "TPUReplicatedInput": ParallelDevice._run_pack,
    "TPUReplicatedOutput": ParallelDevice._run_unpack,
    "DeviceID": lambda device, call: [device.device_ids],
}


class StartedOp:
    """What `ParallelDevice.start` returns."""

    def __init__(self, device: ParallelDevice, outputs: list[Tensor], runs: list[Run]) -> None:
        self._runs = runs
        self._device = device
        self._outputs = outputs

    def join(self, shapes: Sequence[Any] | None = None) -> list[Tensor]:
        """The outputs. If every one is given a full shape, those are trusted, and nothing waits."""
        given = [TensorShape(shape) for shape in shapes or [None] * len(self._outputs)]
        if len(given) != len(self._outputs):
            raise errors.invalid(f"Got {len(given)} shapes for {len(self._outputs)} outputs")
        if not (given and all(shape.is_fully_defined() for shape in given)):
            for run in self._runs:
                run.result()
        for output, shape in zip(self._outputs, given, strict=True):
            payload = self._device.unwrap(output) if self._device.holds(output) else None
            if type(payload) is _Deferred and shape.is_fully_defined():
                payload.shape = tuple(shape.as_list())
            else:
                output.shape.assert_is_compatible_with(shape)
        return self._outputs


def _read(value: Any) -> Tensor:
    if not is_tensor(value):
        raise ValueError(f"Only tensors and variables are packed and unpacked, not {value!r:.200}.")
    return convert_to_tensor(value)


def _require_eager(doing: str) -> None:
    if not executing_eagerly():
        raise NotImplementedError(
            f"{doing} a parallel device inside a tf.function is not supported. Call the function "
            "inside `with device:` instead."
        )
