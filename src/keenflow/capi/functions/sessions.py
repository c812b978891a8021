"""Sessions, which run graphs and load SavedModels."""

import contextlib
import functools
import os
from dataclasses import dataclass
from typing import Any

from keenflow import runtime
from keenflow.capi import host_tensors, native
from keenflow.capi.exports import Header
from keenflow.capi.graph_handles import counted, fill, name_in, references_in
from keenflow.core import errors
from keenflow.core.state import switch_context
from keenflow.formats import messages
from keenflow.formats.config import read_config
from keenflow.formats.folder_locks import turn_at
from keenflow.formats.model_files import ModelFiles, contains_saved_model
from keenflow.formats.origins import Resources, trusted
from keenflow.saving.graphs.runs import Run
from keenflow.saving.graphs.savers import SAVER_HANDLERS
from keenflow.saving.graphs.typed_graph import TypedGraph
from keenflow.saving.loading.version1 import Importer

export = Header("tensorflow/c/c_api.h", __name__)
experimental = Header("tensorflow/c/c_api_experimental.h", __name__)

# The numbers of two of TensorFlow's enum values.
_FULL_TRACE, _JIT_ON = 3, 1


@dataclass
class Options:
    target: str = ""
    config: bytes = b""


export("TF_SessionOptions* TF_NewSessionOptions(void)")(Options)
export.deleter("TF_DeleteSessionOptions", "TF_SessionOptions")


@export("void TF_SetTarget(TF_SessionOptions* options, const char* target)")
def set_target(options: Options, target: str) -> None:
    """A session runs in this process, so one with a target that is not empty is refused."""
    options.target = target


@export("""void TF_SetConfig(TF_SessionOptions* options, const void proto[proto_len],
    size_t proto_len, TF_Status* status)""")
def set_config(options: Options, config: bytes) -> None:
    messages.parse("ConfigProto", config)
    options.config = config


@experimental("""TF_Buffer* TF_CreateConfig(unsigned char enable_xla_compilation,
    unsigned char gpu_memory_allow_growth, unsigned int num_cpu_devices)""")
def create_config(compiles: int, grows: int, cpu_count: int) -> bytes:
    config = messages.ConfigProto(
        device_count={"CPU": cpu_count},
        gpu_options={"allow_growth": bool(grows)},
        graph_options={"optimizer_options": {"global_jit_level": _JIT_ON if compiles else -1}},
    )
    return messages.serialize(config)


@experimental("TF_Buffer* TF_CreateRunOptions(unsigned char enable_full_trace)")
def create_run_options(traces: int) -> bytes:
    return messages.serialize(messages.RunOptions(trace_level=_FULL_TRACE if traces else 0))


def _check_run_options(data: bytes, wants_metadata: bool) -> None:
    """What only fills the metadata changes nothing if nobody gets that. Thread pools never do."""
    unbuilt = {"timeout_in_ms", "debug_options"}
    if wants_metadata:
        unbuilt |= {"trace_level", "output_partition_graphs"}
    given = {field.name for field, _ in messages.parse("RunOptions", data).ListFields()}
    if names := ", ".join(sorted(given & unbuilt)):
        message = f"These fields of a RunOptions are not built: {names}"
        raise errors.UnimplementedError(None, None, message)


class Session:
    """It keeps its graph, and has variables and tables of its own until it is closed."""

    def __init__(self, graph: TypedGraph, options: Options) -> None:
        if options.target:
            message = f"A session with a target ({options.target!r}) is not built"
            raise errors.UnimplementedError(None, None, message)
        read_config(options.config)
        self.graph, self._config = graph, options.config
        self.resources: Resources | None = Resources()
        self.resources.overrides = SAVER_HANDLERS
        self.runs: dict[Any, Run] = {}

    @functools.cached_property
    def context(self) -> runtime.Context:
        return runtime.context_from_config(self._config)


export("""TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* opts,
    TF_Status* status)""")(lambda graph, options: Session(graph, options))
export("TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status)")(
    lambda session: session.context.devices()
)


@export("void TF_CloseSession(TF_Session* session, TF_Status* status)")
def close(session: Session) -> None:
    session.resources, session.runs = None, {}


@export("void TF_DeleteSession(optional TF_Session* session, TF_Status* status)")
def delete(session: Session | None) -> None:
    if session is not None:
        native.taken(id(session))


@export("""void TF_SessionRun(TF_Session* session, optional const TF_Buffer* run_options,
    const TF_Output inputs[ninputs], TF_Tensor* const input_values[ninputs], int ninputs,
    const TF_Output outputs[noutputs], optional TF_Tensor** output_values, int noutputs,
    const TF_Operation* const target_opers[ntargets], int ntargets,
    optional TF_Buffer* run_metadata, TF_Status* status)""")
def run(
    session: Session,
    options: bytes | None,
    inputs: Any,
    values: Any,
    outputs: Any,
    results: int | None,
    targets: Any,
    metadata: native.Buffer | None,
) -> None:
    """`output_values` gets new tensors, or nulls on failure. Any thread may call it."""
    count = len(counted(outputs, "outputs"))
    fill(results, [None] * count, count)
    if options:
        _check_run_options(options, metadata is not None)
    if metadata is not None and metadata.read():
        raise errors.invalid("The TF_Buffer for the metadata must be empty")
    ends = [(x.oper, x.index) for x in (*counted(inputs, "inputs"), *outputs)]
    key = count, *ends, *counted(targets, "targets")
    planned = session.runs.get(key) or _plan(session, key, inputs, outputs, targets)
    with switch_context(None):
        found = planned([x.as_tensor() for x in values])
    resolved = list(map(host_tensors.resolved, found))
    fill(results, list(map(native.given, resolved)), count)


def _plan(session: Session, key: Any, inputs: Any, outputs: Any, targets: Any) -> Run:
    graph, runs, resources = session.graph, session.runs, session.resources
    if resources is None:
        raise errors.CancelledError(None, None, "The session is closed")
    feeds, fetches = (references_in(graph, x, "tensors") for x in (inputs, outputs))
    names = [name_in(graph, x) for x in targets]
    return runs.setdefault(key, Run(graph, resources, feeds, fetches, names))


@export("""TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* session_options,
    optional const TF_Buffer* run_options, const char* export_dir,
    const char* const tags[tags_len], int tags_len, TF_Graph* graph,
    optional TF_Buffer* meta_graph_def, TF_Status* status)""")
def load(
    options: Options,
    run_options: bytes | None,
    folder: str,
    tags: list[str] | None,
    graph: TypedGraph,
    meta_graph_def: native.Buffer | None,
) -> Session:
    """`graph` must be empty, and stays so on failure. The model has exactly these tags."""
    _check_run_options(run_options or b"", False)
    session = Session(graph, options)
    assert session.resources is not None
    trust = trusted() if graph.trusts_files else contextlib.nullcontext()
    with graph.lock, trust, turn_at(folder, alone=False):
        if graph.names or graph.library.functions:
            raise errors.invalid("The graph for a SavedModel must be empty")
        model = _model_files(folder, list(counted(tags, "tags")))
        try:
            with switch_context(None), model.blamed():
                Importer(model, graph, session.resources, "")
            session.resources.overrides = SAVER_HANDLERS  # The importer had its own.
            if meta_graph_def is not None:
                meta_graph_def.fill(messages.serialize(model.meta))
        except BaseException:
            graph.clear()
            raise
    return session


def _model_files(folder: str, tags: list[str]) -> ModelFiles:
    try:
        return ModelFiles(folder, tags)
    except OSError as failure:
        is_absent = not contains_saved_model(os.path.abspath(folder))
        kind = errors.NotFoundError if is_absent else errors.DataLossError
        raise kind(None, None, str(failure)) from None
    except (ValueError, RuntimeError) as failure:  # No graph has the tags.
        raise errors.NotFoundError(None, None, str(failure)) from None
