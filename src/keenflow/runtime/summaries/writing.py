"""Writes one summary to the default writer, if it is to be recorded."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.naming import name_scope, scoped
from keenflow.core.tensor import Tensor
from keenflow.formats import summary_ops
from keenflow.function import roles
from keenflow.function.control.conditionals import smart_cond
from keenflow.runtime.summaries.writers import defaults


def should_record_summaries() -> Tensor:
    return to_tensor(_condition())


def _condition() -> Any:
    replica = getattr(roles.thread.role, "replica", None)
    if defaults.writer is None or (replica is not None and not replica._is_first):
        return False
    condition = defaults.condition() if callable(defaults.condition) else defaults.condition
    return True if condition is None else condition


def recorded(add: Callable[[Tensor], Any]) -> Tensor:
    """Calls `add` with the default writer's handle, where the condition holds. Says if it does."""

    def record() -> Tensor:
        assert defaults.writer is not None
        add(defaults.writer.handle)
        return to_tensor(True)

    done: Tensor = smart_cond(_condition(), record, lambda: to_tensor(False))
    return done


def _step(given: Any) -> Tensor:
    step = defaults.step if given is None else given
    if step is None:
        raise ValueError(
            "A summary needs a step. Pass `step`, or call tf.summary.experimental.set_step."
        )
    return to_tensor(step, dtypes.int64)


def write(
    tag: Any, tensor: Any, step: Any = None, metadata: Any = None, name: str | None = None
) -> Tensor:
    """`tensor` may be a function, which is called only if the summary is recorded.

    `metadata` is a `SummaryMetadata`, or one that is serialized.
    """

    def add(handle: Tensor) -> None:
        at, value = _step(step), to_tensor(tensor() if callable(tensor) else tensor)
        about = metadata.SerializeToString() if hasattr(metadata, "SerializeToString") else metadata
        summary_ops.WriteSummary(handle, at, value, tag, b"" if about is None else about)

    return recorded(add)


def write_raw_pb(tensor: Any, step: Any = None, name: str | None = None) -> Tensor:
    """Writes serialized `Summary` messages as one event."""
    at = None if defaults.writer is None else _step(step)
    return recorded(lambda handle: summary_ops.WriteRawProtoSummary(handle, at, tensor))


@contextmanager
def summary_scope(
    name: str | None, default_name: str = "summary", values: Any = None
) -> Iterator[tuple[str, str]]:
    """Gives a summary's tag, which may have any characters, and the name scope for its ops."""
    name = name or default_name
    tag = scoped(name)
    with name_scope(re.sub(r"[^\w./-]", "", name) or default_name) as scope:
        yield tag, scope
