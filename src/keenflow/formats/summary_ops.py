"""The ops that add to an event file. They are unlisted, since a writer stays in its process."""

from collections.abc import Callable
from typing import Any

from keenflow.core import dtypes, shapes
from keenflow.core.errors import invalid
from keenflow.core.op import Effect, Op, not_differentiable
from keenflow.core.tensor import Array
from keenflow.formats import messages, tensors
from keenflow.formats.events import Event, Summary, SummaryMetadata


def _scalars(**operands: Any) -> tuple[()]:
    for name, operand in operands.items():
        if operand.shape not in ((), None):
            raise invalid(f"A summary's {name} is a scalar, not {shapes.show(operand.shape)}")
    return ()


def _write(writer: Array, step: Array, tensor: Array, tag: Array, metadata: Array) -> None:
    _scalars(step=step, tag=tag, metadata=metadata)
    event = Event(step=step.item())
    dtype = dtypes.string if tensor.dtype.hasobject else dtypes.as_dtype(tensor.dtype)
    event.summary.value.add(
        tag=tag.item().decode(errors="replace"),
        tensor=tensors.tensor_proto(tensor, dtype),
        metadata=messages.parse(SummaryMetadata, metadata.item()) if metadata.item() else None,
    )
    writer.item().add(event)


def _write_raw(writer: Array, step: Array, tensor: Array) -> None:
    _scalars(step=step)
    event = Event(step=step.item(), summary={})
    for summary in messages.parse_all(Summary, tensor.ravel().tolist()):
        event.summary.MergeFrom(summary)
    writer.item().add(event)


def _declare(name: str, inputs: str, kernel: Callable[..., None], **more: Any) -> Op:
    return Op(
        name,
        inputs,
        "",
        effects=Effect.IO,
        kernel=kernel,
        shape=lambda *operands: (),
        gradient=not_differentiable,
        listed=False,
        **more,
    )


WriteSummary = _declare(
    "WriteSummary",
    "writer: resource, step: int64, tensor: T, tag: string, summary_metadata: string",
    _write,
    types={"T": dtypes.PLAIN},
)
WriteRawProtoSummary = _declare(
    "WriteRawProtoSummary", "writer: resource, step: int64, tensor: string", _write_raw
)
WriteGraphSummary = _declare(
    "WriteGraphSummary",
    "writer: resource, tensor: string",
    lambda writer, tensor: writer.item().add(Event(graph_def=tensor.item())),
)
FlushSummaryWriter = _declare(
    "FlushSummaryWriter", "writer: resource", lambda writer: writer.item().flush()
)
