"""Graphs as a whole, the shapes of their tensors, and the ops that they may use."""

import contextlib
from typing import Any

from keenflow.capi import graph_handles, host_tensors, native
from keenflow.capi.exports import Header
from keenflow.capi.graph_handles import reference_in, references_in
from keenflow.core import attributes, errors
from keenflow.core.state import switch_context
from keenflow.core.tensor import wrap
from keenflow.formats import messages
from keenflow.formats.graph_reader import PLACEHOLDERS
from keenflow.formats.model_messages import models
from keenflow.formats.origins import Resources
from keenflow.formats.tensors import read_dtype
from keenflow.saving.graphs import op_defs
from keenflow.saving.graphs.elements import Operation
from keenflow.saving.graphs.typed_graph import TypedGraph

export = Header("tensorflow/c/c_api.h", __name__)
experimental = Header("tensorflow/c/c_api_experimental.h", __name__)
own = Header("keenflow/c_api.h", __name__)

export("TF_Graph* TF_NewGraph(void)")(TypedGraph)
export.deleter("TF_DeleteGraph", "TF_Graph")


@own("void KF_GraphTrustFiles(TF_Graph* graph, unsigned char enable)")
def trust_files(graph: TypedGraph, enable: int) -> None:
    """The GraphDefs and SavedModels that the graph gets from now on may read and write any file.
    Otherwise a SavedModel reads only its own folder, and a GraphDef touches no file.
    """
    graph.trusts_files = bool(enable)


@export("borrowed TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* oper_name)")
def operation_by_name(graph: TypedGraph, name: str) -> Operation | None:
    """Null if there is none. An operation is valid for as long as its graph."""
    with graph.lock:
        return graph.get_operation_by_name(name) if name in graph._nodes else None


@export("borrowed TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* pos)")
def next_operation(graph: TypedGraph, position: Any) -> Operation | None:
    """Start with `*pos` at 0. It is null after the last operation."""
    if position[0] >= len(graph.names):
        return None
    position[0] += 1
    return graph.get_operation_by_name(graph.names[position[0] - 1])


@export("void TF_GraphToGraphDef(TF_Graph* graph, TF_Buffer* output_graph_def, TF_Status* status)")
def to_graph_def(graph: TypedGraph, buffer: native.Buffer) -> None:
    buffer.fill(messages.serialize(graph.as_message()))


@export("void TF_GraphVersions(TF_Graph* graph, TF_Buffer* output_version_def, TF_Status* status)")
def versions(graph: TypedGraph, buffer: native.Buffer) -> None:
    buffer.fill(messages.serialize(messages.VersionDef(producer=graph.producer)))


def measured_text(message: Any, length: Any) -> bytes:
    text = str(message).encode()
    length[0] = len(text)
    return text


@experimental("allocated const char* TF_GraphDebugString(TF_Graph* graph, size_t* len)")
def debug_string(graph: TypedGraph, length: Any) -> bytes:
    """Readable text, which the caller frees with `free`. `len` gets its length."""
    return measured_text(graph.as_message(), length)


# Shapes and values


@export("int TF_GraphGetTensorNumDims(TF_Graph* graph, TF_Output output, TF_Status* status)", "-1")
def rank(graph: TypedGraph, output: Any) -> int:
    """-1 if the rank is not known."""
    shape = graph.shape(reference_in(graph, output))
    return -1 if shape is None else len(shape)


@export("""void TF_GraphGetTensorShape(TF_Graph* graph, TF_Output output, optional int64_t* dims,
    int num_dims, TF_Status* status)""")
def get_shape(graph: TypedGraph, output: Any, dims: Any, count: int) -> None:
    """`num_dims` must be the rank. A size that is not known is -1."""
    shape = graph.shape(reference_in(graph, output))
    if count != (found := -1 if shape is None else len(shape)):
        raise errors.invalid(f"The tensor has the rank {found}, not {count}")
    graph_handles.fill(dims, [-1 if size is None else size for size in shape or ()], count)


@export("""void TF_GraphSetTensorShape(TF_Graph* graph, TF_Output output,
    const int64_t dims[num_dims], int num_dims, TF_Status* status)""")
def set_shape(graph: TypedGraph, output: Any, dims: list[int] | None) -> None:
    """Adds to what is known of the shape, which it must not contradict."""
    graph.refine(reference_in(graph, output), attributes.normalize("dims", "shape", dims))


@export("""unsigned char TF_TryEvaluateConstant(TF_Graph* graph, TF_Output output,
    TF_Tensor** result, TF_Status* status)""")
def evaluate_constant(graph: TypedGraph, output: Any, result: int) -> bool:
    """Whether the tensor depends on no feed and no state. If so, `*result` is a new tensor."""
    native.words(result, 1)[0] = None
    reference = reference_in(graph, output)
    with graph.lock, switch_context(None):
        array = graph._describer.constant(reference.source, output.index)
        if array is not None:
            tensor: Any = wrap(array.copy(), read_dtype(graph.output_type(reference)))
        else:
            for node in graph._nodes.needed([reference.source], lambda _: False):
                op_def = graph.op_def(node.op)
                if node.op in PLACEHOLDERS or op_def is None or op_def.is_stateful:
                    return False
            tensor = None
            with contextlib.suppress(errors.OpError):
                (tensor,) = graph._nodes.read({}, [reference], [], Resources())
    if tensor is not None:
        graph_handles.fill_handles(result, [host_tensors.resolved(tensor)], 1)
    return tensor is not None


# Gradients

_GRADIENTS = """TF_Output y[ny], int ny, TF_Output x[nx], int nx, optional TF_Output dx[ny],
    TF_Status* status, TF_Output dy[nx]"""


@export(f"""void TF_AddGradientsWithPrefix(TF_Graph* g, optional const char* prefix,
    {_GRADIENTS})""")
def add_gradients(
    graph: TypedGraph, prefix: str | None, ys: Any, xs: Any, seeds: Any, results: Any
) -> None:
    """`dy` gets the gradient of the sum of `y` for each of `x`. `dx` has a weight for each `y`."""
    from keenflow.saving.graphs import differentiating  # Few programs need it.

    upstream = references_in(graph, seeds, "targets") if seeds else None
    targets, sources = references_in(graph, ys, "targets"), references_in(graph, xs, "sources")
    found = differentiating.add_gradients(graph, prefix, targets, sources, upstream)
    graph_handles.fill_ends(graph, results, found)


@export(f"void TF_AddGradients(TF_Graph* g, {_GRADIENTS})")
def add_unnamed_gradients(graph: TypedGraph, *arguments: Any) -> None:
    add_gradients(graph, None, *arguments)


# Ops


def _found(op_def: Any, name: str) -> Any:
    if op_def is None:
        raise errors.NotFoundError(None, None, f"No op is named {name!r}")
    return op_def


@export("""void TF_GraphGetOpDef(TF_Graph* graph, const char* op_name, TF_Buffer* output_op_def,
    TF_Status* status)""")
def get_op_def(graph: TypedGraph, name: str, buffer: native.Buffer) -> None:
    buffer.fill(messages.serialize(_found(graph.op_def(name), name)))


@export("TF_Buffer* TF_GetAllOpList(void)")
def all_op_list() -> bytes:
    """A serialized OpList of the ops that keenflow has."""
    return messages.serialize(models.OpList(op=op_defs.all_op_defs()))


@experimental("int TF_OpIsStateful(const char* op_type, TF_Status* status)")
def is_stateful(name: str) -> int:
    return int(_found(op_defs.find_op_def(name), name).is_stateful)
