"""Records the graphs of the functions that a context runs."""

import weakref
from typing import Any

from keenflow.core import state
from keenflow.core.contexts import Context, current_context
from keenflow.core.devices import Kernel
from keenflow.core.locks import new_lock
from keenflow.core.op import Op
from keenflow.function.call_ops import GraphBody


class RunMetadataRecorder:
    """While it is on, notes each function at its first call, by any thread, in one context."""

    def __init__(self, context: Context | None = None) -> None:
        self._context = context or current_context()
        self._calls = _FirstCalls(self._context)
        self._switching = new_lock()
        self._finalizer: Any = None

    def start(self) -> None:
        with self._switching:
            if self._finalizer is None:
                state.add_observer(self._calls)
                # A recorder that is dropped must not keep all threads off the short paths.
                self._finalizer = weakref.finalize(self, state.remove_observer, self._calls)

    def stop(self) -> None:
        """Keeps what was recorded. A call that is still queued is not recorded."""
        with self._switching:
            if self._finalizer is not None:
                self._finalizer()
                self._finalizer = None

    def __enter__(self) -> "RunMetadataRecorder":
        self.start()
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        try:
            if failure is None:
                self._context.executor.wait()
        finally:
            self.stop()

    def export(self) -> Any:
        """Waits for this thread's queued ops, then gives up the record as a `RunMetadata`."""
        from keenflow.formats import messages  # Protobuf is slow to load.
        from keenflow.formats.graph_writer import graph_def

        self._context.executor.wait()
        metadata = messages.RunMetadata()
        for body in self._calls.take():
            optimized = graph_def(body.program.runner.graph, body.program.captured)
            metadata.function_graphs.add(
                pre_optimization_graph=graph_def(body.graph, [x._value for x in body.literals]),
                post_optimization_graph=optimized,
                partition_graphs=[optimized],
            )
        return metadata


class _FirstCalls:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._seen: weakref.WeakSet[Op] = weakref.WeakSet()
        self._bodies: list[GraphBody] = []
        self._lock = new_lock()

    def ran(self, kernel: Kernel, started_ns: int, ended_ns: int) -> None:
        if isinstance(kernel.op.body, GraphBody) and kernel.context is self._context:
            with self._lock:
                if kernel.op not in self._seen:
                    self._seen.add(kernel.op)
                    self._bodies.append(kernel.op.body)

    def take(self) -> list[GraphBody]:
        with self._lock:
            bodies, self._bodies = self._bodies, []
        return bodies
