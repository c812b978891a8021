"""A card as a physical device. A buffer is a `CardArray`, or a NumPy array left on the host."""

import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keenflow.core import dlpack, dtypes, errors, lending, shapes
from keenflow.core.device_tensors import DeviceTensor
from keenflow.core.devices import Compiled, Device, Kernel
from keenflow.core.dtypes import DType
from keenflow.core.kernels import ArrayOperand, name_op
from keenflow.core.op import Effect, Op
from keenflow.core.shapes import FEW_ELEMENTS
from keenflow.core.state import changed, observers
from keenflow.core.tensor import Array, EagerTensor, Tensor
from keenflow.devices.gpu.buffers import Uploads, to_host
from keenflow.devices.gpu.card import Card, CardArray
from keenflow.devices.gpu.collecting import OnCard
from keenflow.devices.gpu.functions import CardFunction
from keenflow.devices.gpu.single_ops import SingleOps
from keenflow.function import compiling
from keenflow.function.call_ops import GraphBody
from keenflow.jit.cuda.lowering import CARD_DTYPES
from keenflow.ops.collectives import Collective

_SMALL_RESULTS = dtypes.INDICES | {dtypes.bool}
_SHORT_EFFECTS = (Effect.NONE, Effect.READ, Effect.WRITE, Effect.READ | Effect.WRITE)


class GpuDevice(Device):
    is_preferred = True

    def __init__(self, name: str, card: Card) -> None:
        super().__init__(name, card.details()["memory_bytes"])
        self.card = card
        self._dlpack_device = dlpack.CUDA, card.number
        self._uploads = Uploads(card)
        self._single_ops = SingleOps(card, self._uploads)

    def from_host(self, array: Array, dtype: DType) -> Any:
        return self._uploads.buffer(array, dtype)

    def to_host(self, buffer: Any) -> Array:
        return to_host(buffer)

    def shape(self, buffer: Any) -> tuple[int, ...]:
        shape: tuple[int, ...] = buffer.shape
        return shape

    def receive(self, source: Device, buffer: Any, dtype: DType) -> Any:
        if type(buffer) is not CardArray:
            return super().receive(source, buffer, dtype)
        return buffer if buffer.card is self.card else buffer.copied_to(self.card)

    def supports(self, kernel: Kernel) -> bool:
        """A variable's ops all come here, since its handle cannot leave."""
        op = kernel.op
        if op.holds or dtypes.resource in kernel.input_dtypes or isinstance(op, Collective):
            return True
        used = (*kernel.input_dtypes, *kernel.output_dtypes)
        return op.lower is not None and CARD_DTYPES.issuperset(used)

    def execute(self, kernel: Kernel, buffers: Sequence[Any]) -> Sequence[Any]:
        if isinstance(kernel.op, Collective):
            return self._collect(kernel, buffers)
        if kernel.op.holds or _is_on_small_integers(kernel, buffers):
            return kernel.run_on_host(buffers)
        try:
            with changed(kernel=kernel):
                results = self._single_ops.run(kernel.op, kernel.attrs, buffers, kernel)
        except errors.OpError as error:
            raise name_op(error, kernel.op) from None
        return self._through_the_host(kernel, buffers) if results is None else results

    def _through_the_host(self, kernel: Kernel, buffers: Sequence[Any]) -> list[Any]:
        started = time.perf_counter_ns()
        results = kernel.run_on_host(list(map(to_host, buffers)))
        on_cpu = kernel._replace(device=kernel.context._devices.host)
        for observer in observers.copy():
            observer.ran(on_cpu, started, time.perf_counter_ns())
        return list(map(self.from_host, results, kernel.output_dtypes))

    def _collect(self, kernel: Kernel, buffers: Sequence[Any]) -> list[Any]:
        op: Any = kernel.op
        values = buffers[: op.sends]
        given = [OnCard(x) if type(x) is CardArray else x for x in values]
        try:
            with changed(kernel=kernel):
                result = op.kernel(*given, *map(to_host, buffers[len(values) :]), **kernel.attrs)
        except errors.OpError as error:
            raise name_op(error, op) from None
        (dtype,) = kernel.output_dtypes
        if type(result) is CardArray:
            return [self.receive(self, result, dtype)]
        return [self.from_host(np.asarray(result, dtype._numpy), dtype)]

    def _shortcut(
        self, op: Op, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> list[Tensor] | None:
        """An op that has run on such inputs before. None leaves it to the general path."""
        if op.lower is None or op.effects not in _SHORT_EFFECTS:
            return None
        buffers, kinds = [], []
        for x in inputs:
            if type(x) is DeviceTensor and x._device is self:
                buffers.append(x._buffer)
            elif (
                type(x) is EagerTensor and x._dtype in CARD_DTYPES and x._value.size <= FEW_ELEMENTS
            ):
                buffers.append(self._uploads.buffer(x._value, x._dtype))
            else:
                return None
            kinds.append(x._dtype)
        try:
            made = op.output_dtypes(tuple(kinds), attrs)
            if _SMALL_RESULTS.issuperset(made) and made and CardArray not in map(type, buffers):
                return None
            results = self._single_ops.run(op, attrs, buffers)
        except errors.OpError:
            return None
        if results is None:
            return None
        return [DeviceTensor(self, x, dtype) for x, dtype in zip(results, made, strict=True)]

    def compile(self, kernel: Kernel) -> Compiled | None:
        body = kernel.op.body
        if not isinstance(body, GraphBody) or body.may_wait or not compiling.enabled():
            return None
        return CardFunction(self.card, self._uploads, body)

    def wait(self) -> None:
        with self.card:
            self.card.wait()

    def _lend(self, tensor: DeviceTensor, copy: bool | None, **options: Any) -> Any:
        """An outsider may write to it, so memory that others share is first copied, for good."""
        if tensor._dtype not in CARD_DTYPES:
            raise lending.refusal(f"A {tensor._dtype.name} tensor is not in a card's memory")
        is_ready = type(tensor._buffer) is CardArray and (tensor._buffer.is_lent or _alone(tensor))
        array = tensor._buffer
        if copy or not is_ready:
            if copy is False:
                raise lending.refusal("The tensor cannot be shared without a copy")
            is_here = type(array) is CardArray
            array = array.copied_to(self.card) if is_here else CardArray.of(self.card, array)
        if not copy:
            tensor._stored, array.is_lent = array, True
        with self.card:
            return self.card.export(array.memory, array.shape, tensor._dtype, **options)

    def _borrow(self, capsule: Any, shape: tuple[int, ...], dtype: DType) -> EagerTensor:
        if dtype not in CARD_DTYPES:
            raise errors.invalid(f"keenflow keeps no {dtype.name} tensor in a card's memory")
        with self.card:
            array = CardArray(self.card, self.card.adopt(capsule), shape, dtype._numpy)
        array.is_lent = True
        return DeviceTensor(self, array, dtype)


def _alone(tensor: DeviceTensor) -> bool:
    """Each count is that of one holder, and of the call that asks."""
    return sys.getrefcount(tensor._stored) == 2 == sys.getrefcount(tensor._stored.memory)


def _is_on_small_integers(kernel: Kernel, buffers: Sequence[Any]) -> bool:
    """Whether the op only works out shapes and the like, which must not wait for the card."""
    op, made = kernel.op, kernel.output_dtypes
    if op.effects or not _SMALL_RESULTS.issuperset(made) or CardArray in map(type, buffers):
        return False
    try:
        found = op.shape(*map(ArrayOperand, buffers, kernel.input_dtypes), **kernel.attrs)
    except errors.OpError:
        return True
    counts = map(shapes.element_count, [found] if op.single_output else found)
    return all(count is not None and count <= FEW_ELEMENTS for count in counts)
