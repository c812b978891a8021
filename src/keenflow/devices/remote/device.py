"""A worker's CPU, as the client sees it."""

import threading
import warnings
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, errors, shapes
from keenflow.core.devices import Compiled, Device, Kernel
from keenflow.core.dtypes import DType
from keenflow.core.effects import Effect
from keenflow.core.kernels import name_op
from keenflow.core.loans import unlent
from keenflow.core.op import Op
from keenflow.core.tensor import Array
from keenflow.devices.remote import definitions, meetings
from keenflow.devices.remote.channel import Channel
from keenflow.devices.remote.protocol import Failure, next_number
from keenflow.graph.inference import SMALL, infer
from keenflow.graph.ir import Value
from keenflow.ops import random_streams
from keenflow.ops.random_streams import Stream


class Held:
    """Something in a worker's table, which is freed with this object."""

    __slots__ = ("_channel", "about", "number")

    def __init__(self, channel: Channel, about: Any = None) -> None:
        self._channel = channel
        self.number = next_number()
        # For a tensor, the `Value` that the client has inferred. For a function, its counters.
        self.about = about

    def __del__(self) -> None:
        self._channel.dropped.append(self.number)


class _Counter(int):
    """Stands in a stream's table of positions for the counter that a worker keeps."""

    held: Held


class RemoteDevice(Device):
    """Its buffers are `Held`. An op returns once it is queued, unless it is a collective."""

    def __init__(self, channel: Channel) -> None:
        super().__init__(channel.peer.name)
        self.channel = channel
        self._defined: weakref.WeakKeyDictionary[Any, Held] = weakref.WeakKeyDictionary()
        self._epoch = random_streams.epoch()
        self._lock = threading.RLock()

    def from_host(self, array: Array, dtype: DType) -> Held:
        # It is sent later, by when the owner of lent memory may have changed it.
        array = unlent(array)
        known = array if dtype.is_integer and array.size <= SMALL else None
        buffer = Held(self.channel, Value(dtype, array.shape, known))
        self.channel.add("put", buffer.number, array, size=array.nbytes)
        return buffer

    def to_host(self, buffer: Held) -> Array:
        if buffer.about.dtype is dtypes.resource:
            raise errors.invalid(f"A resource stays on {self.name}: it cannot be read")
        # What arrives is a view of the whole message, and may not be aligned.
        return np.array(self._ask("read", buffer.number), order="C")

    def shape(self, buffer: Held) -> tuple[int, ...]:
        about = buffer.about
        if not shapes.is_known(about.shape):
            about.shape = self._ask("measure", buffer.number)
        shape: tuple[int, ...] = about.shape
        return shape

    def receive(self, source: Device, buffer: Any, dtype: DType) -> Any:
        if not isinstance(source, RemoteDevice):
            return super().receive(source, buffer, dtype)
        source.channel.check()
        if source.channel.fleet is not self.channel.fleet:
            return super().receive(source, buffer, dtype)
        copy = Held(self.channel, buffer.about)
        if self.channel.lost is None:
            source.channel.add("offer", buffer.number, self.channel.peer.session, copy.number)
            self.channel.add("take", copy.number, source.channel.peer)
        return copy

    def execute(self, kernel: Kernel, buffers: Sequence[Held]) -> list[Held]:
        body: Any = kernel.op.body
        effects = (body or kernel.op).effects
        if Effect.WAIT in effects:
            with meetings.attending(self.channel, kernel, [x.about for x in buffers]) as attend:
                outputs, instruction = self._prepare(kernel, buffers, effects)
                attend(instruction)
        else:
            outputs, instruction = self._prepare(kernel, buffers, effects)
            self.channel.add("run", *instruction)
        return outputs

    def compile(self, kernel: Kernel) -> Compiled:
        return lambda kernel, buffers: kernel.device.execute(kernel, buffers)

    def wait(self) -> None:
        self.channel.drain()
        self._raise_deferred()

    def close(self) -> None:
        self.channel.retire()
        error = self.channel.fleet.take_deferred(self.channel.peer.session)
        if error is not None:
            message = f"A remote op failed, and nothing read its result: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    def _ask(self, question: str, *arguments: Any) -> Any:
        answer = self.channel.ask(question, *arguments)
        if type(answer) is Failure:
            raise self.channel.fleet.hear(answer)
        # The answer may be stale because of a failed write, so nothing is read past an error.
        self._raise_deferred()
        return answer

    def _raise_deferred(self) -> None:
        error = self.channel.fleet.take_deferred(self.channel.peer.session)
        if error is not None:
            raise error

    def _prepare(
        self, kernel: Kernel, buffers: Sequence[Held], effects: Effect
    ) -> tuple[list[Held], tuple[Any, ...]]:
        """The outputs, and the arguments of the instruction that computes them."""
        try:
            self.channel.check()
            inferred = _infer(kernel, [buffer.about for buffer in buffers])
            attrs = kernel.attrs and self._encode(kernel.attrs, [])
            definition = self._define(kernel.op)
        except errors.OpError as error:
            raise name_op(error, kernel.op) from None
        if Effect.RANDOM in effects:
            self._follow_seed()
        outputs = [Held(self.channel, value) for value in inferred]
        inputs, results = [x.number for x in buffers], [y.number for y in outputs]
        types = (kernel.input_dtypes, kernel.output_dtypes)
        return outputs, (definition.number, attrs or None, inputs, results, *types)

    def _define(self, op: Op) -> Held:
        """Sends an op or a function the first time. It stays in the worker while it lives here."""
        body: Any = op.body
        key = op if body is None else body.graph
        with self._lock:
            definition = self._defined.get(key)
            if definition is None:
                counters: list[_Counter] = []
                data = self._encode(op, counters)
                definition = Held(self.channel, counters)
                self.channel.add("define", definition.number, op.name, data, size=len(data))
                self._defined[key] = definition
        return definition

    def _encode(self, value: Op | Mapping[str, Any], counters: list[_Counter]) -> bytes:
        def number_of(stream: Stream) -> int:
            counters.append(self._counter_of(stream))
            return int(counters[-1])

        try:
            return definitions.dumps(value, number_of)
        except Exception as failure:
            raise errors.invalid(f"Cannot pickle the op for {self.name}: {failure}") from failure

    def _counter_of(self, stream: Stream) -> _Counter:
        def make() -> _Counter:
            held = Held(self.channel)
            counter = _Counter(held.number)
            counter.held = held
            return counter

        found: _Counter = stream.kept_elsewhere(self.channel.peer.session, make)
        return found

    def _follow_seed(self) -> None:
        """`set_seed` starts the worker's streams again too."""
        with self._lock:
            if self._epoch != random_streams.epoch():
                self._epoch = random_streams.epoch()
                self.channel.add("rewind")


def _infer(kernel: Kernel, inputs: Sequence[Value]) -> list[Value]:
    """What the shape rule tells of the outputs. Small integers are followed: shapes need them."""
    op, types = kernel.op, kernel.output_dtypes
    body: Any = op.body
    if body is not None:
        return [Value(y.dtype, y.shape, held=y.held) for y in body.graph.outputs]
    is_followed = all(dtype.is_integer for dtype in types) and not definitions.is_users(op)
    if is_followed or dtypes.resource in types:
        try:
            return infer(op, inputs, kernel.attrs)
        except ValueError as failure:
            raise errors.invalid(str(failure)) from None
    found = op.shape(*inputs, **kernel.attrs)
    return list(map(Value, types, [found] if op.single_output else found))
