"""Summaries for TensorBoard's page of graphs."""

import logging
from typing import Any, NamedTuple

from keenflow.core.locks import new_lock
from keenflow.core.state import local
from keenflow.core.tensor import Tensor
from keenflow.formats import messages
from keenflow.formats.events import plugin_metadata
from keenflow.formats.summary_ops import WriteGraphSummary
from keenflow.runtime import profiler as profiling
from keenflow.runtime.run_metadata import RunMetadataRecorder
from keenflow.runtime.summaries.writing import (
    recorded,
    should_record_summaries,
    summary_scope,
    write,
)

_log = logging.getLogger("keenflow")


class _Trace(NamedTuple):
    recorder: RunMetadataRecorder | None
    is_profiling: bool


_trace: _Trace | None = None
_switching = new_lock()


def graph(graph_data: Any) -> Tensor:
    """Writes a `tf.Graph`, such as a concrete function's, or a GraphDef."""
    if local.state.context is not None:
        raise ValueError("tf.summary.graph cannot be called in a tf.function.")

    def add(handle: Tensor) -> None:
        given = graph_data.as_graph_def() if hasattr(graph_data, "as_graph_def") else graph_data
        if not isinstance(given, messages.GraphDef):
            raise ValueError(f"Expected a tf.Graph or a GraphDef, not {type(given).__name__}.")
        WriteGraphSummary(handle, messages.serialize(given))

    return recorded(add)


def trace_on(graph: bool = True, profiler: bool = False, profiler_outdir: Any = None) -> None:
    """Starts to note the graphs of the functions that run, and to profile, for `trace_export`."""
    global _trace
    with _switching:
        if local.state.context is not None or _trace is not None:
            _log.warning("trace_on does nothing in a tf.function, or while a trace is on.")
            return
        if profiler and profiler_outdir is None:
            _log.warning("trace_on starts no profiler without a `profiler_outdir`.")
        is_profiling = bool(profiler) and profiler_outdir is not None
        if is_profiling:
            profiling.start(profiler_outdir)
        _trace = _Trace(RunMetadataRecorder() if graph else None, is_profiling)
        if _trace.recorder is not None:
            _trace.recorder.start()


def trace_export(name: str, step: Any = None, profiler_outdir: Any = None) -> None:
    """Ends the trace, and writes its graphs to the default writer."""
    if local.state.context is not None:
        _log.warning("trace_export does nothing in a tf.function.")
        return
    trace = _trace
    if trace is None:
        raise ValueError("There is no trace to export. Call tf.summary.trace_on first.")
    if profiler_outdir is not None:
        _log.warning("The profile goes to the `profiler_outdir` of trace_on, not of trace_export.")
    if trace.recorder is not None and should_record_summaries():
        graphs = messages.serialize(trace.recorder.export())
        with summary_scope(name, "graph_run_metadata_graph_summary") as (tag, _):
            write(tag, graphs, step, plugin_metadata("graph_run_metadata_graph", content=b"1"))
    trace_off()


def trace_off() -> None:
    """Ends the trace, if there is one. Its graphs are dropped, and its profile is saved."""
    global _trace
    with _switching:
        trace, _trace = _trace, None
    if trace is not None and trace.recorder is not None:
        trace.recorder.stop()
    if trace is not None and trace.is_profiling:
        profiling.stop()
