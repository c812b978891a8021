"""The ops that move tensors on and off a parallel device. Only such a device can run them."""

from collections.abc import Sequence
from typing import Any, NoReturn

from keenflow.core import dtypes, errors
from keenflow.core.attributes import Attr
from keenflow.core.contexts import device_scope
from keenflow.core.op import Effect, Forward, Op, not_differentiable
from keenflow.core.tensor import Tensor
from keenflow.ops.creation import zeros_like


def _no_kernel(*arrays: Any, **attrs: Any) -> NoReturn:
    raise errors.NotFoundError(None, None, "This op runs only on a parallel device")


def _pack_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Any:
    with device_scope(upstream.device):
        return TPUReplicatedOutput(upstream, num_replicas=len(needs))


def _unpack_gradient(forward: Forward, upstream: Any, needs: Sequence[bool]) -> list[Tensor]:
    parts = []
    for gradient, output in zip(upstream, forward.output, strict=True):
        with device_scope(output.device):
            parts.append(zeros_like(output) if gradient is None else gradient)
    with device_scope(forward.inputs[0].device):
        return [TPUReplicatedInput(*parts)]


TPUReplicatedInput = Op(
    "TPUReplicatedInput",
    "inputs: N*T",
    "output: T",
    types={"T": dtypes.ANY},
    attrs={"is_mirrored_variable": False, "index": -1, "is_packed": False},
    kernel=_no_kernel,
    shape=lambda *inputs, **attrs: None,
    effects=Effect.LOCAL,
    gradient=_pack_gradient,
)
TPUReplicatedOutput = Op(
    "TPUReplicatedOutput",
    "input: T",
    "outputs: num_replicas*T",
    types={"T": dtypes.ANY},
    attrs={"num_replicas": Attr("int")},
    kernel=_no_kernel,
    shape=lambda x, num_replicas: [x.shape] * num_replicas,
    effects=Effect.LOCAL,
    saves="input out",
    gradient=_unpack_gradient,
)
# TensorFlow no longer has it, so it is not in `tf.raw_ops`.
DeviceID = Op(
    "DeviceID",
    "",
    "id: int32",
    kernel=_no_kernel,
    shape=lambda: (),
    effects=Effect.LOCAL,
    gradient=not_differentiable,
    listed=False,
)
