"""`TF_Function`: a FunctionDef that is made from a graph, and given to graphs and contexts."""

import copy
from dataclasses import dataclass
from typing import Any

from keenflow import runtime
from keenflow.capi import native
from keenflow.capi.exports import Header
from keenflow.capi.functions.graphs import measured_text
from keenflow.capi.graph_handles import counted, fill_handles, name_in, references_in, texts_at
from keenflow.core import errors
from keenflow.formats import messages
from keenflow.formats.messages import Message
from keenflow.saving.graphs import extracting
from keenflow.saving.graphs.typed_graph import TypedGraph

export = Header("tensorflow/c/c_api.h", __name__)
experimental = Header("tensorflow/c/c_api_experimental.h", __name__)
eager = Header("tensorflow/c/eager/c_api.h", __name__)


@dataclass
class Definition:
    proto: Message


export.deleter("TF_DeleteFunction", "TF_Function")

_BODY = """const TF_Graph* fn_body, const char* fn_name, unsigned char append_hash_to_fn_name,
    int num_opers, const TF_Operation* const opers[num_opers], int ninputs,
    const TF_Output inputs[ninputs], int noutputs, const TF_Output outputs[noutputs],
    optional const char* const* output_names"""
# No function makes a TF_FunctionOptions, and it has no fields.
_REST = """optional const TF_FunctionOptions* opts, optional const char* description,
    TF_Status* status"""


@export(f"""TF_Function* TF_GraphToFunctionWithControlOutputs({_BODY}, int ncontrol_outputs,
    const TF_Operation* const control_outputs[ncontrol_outputs],
    optional const char* const* control_output_names, {_REST})""")
def from_graph(
    graph: TypedGraph,
    name: str,
    appends_hash: int,
    operations: Any,
    inputs: Any,
    outputs: Any,
    output_names: int | None,
    controls: Any,
    control_names: int | None,
    options: int | None,
    description: str | None,
) -> Definition:
    """With -1 for `num_opers`, the body has all operations but those of the inputs."""
    results = references_in(graph, outputs, "outputs")
    nodes = [name_in(graph, x) for x in counted(controls, "control outputs")]
    proto = extracting.function_def(
        graph,
        name,
        None if operations is None else [name_in(graph, x) for x in operations],
        references_in(graph, inputs, "inputs"),
        results,
        texts_at(output_names, len(results)),
        list(zip(texts_at(control_names, len(nodes)) or nodes, nodes, strict=True)),
    )
    proto.signature.description = description or ""
    if appends_hash:
        extracting.append_hash(proto)
    return Definition(proto)


@export(f"TF_Function* TF_GraphToFunction({_BODY}, {_REST})")
def without_control_outputs(*arguments: Any) -> Definition:
    completed: list[Any] = [*arguments[:-2], [], None, *arguments[-2:]]
    return from_graph(*completed)


@export("""TF_Function* TF_FunctionImportFunctionDef(const void proto[proto_len],
    size_t proto_len, TF_Status* status)""")
def parse(data: bytes) -> Definition:
    return Definition(messages.parse("FunctionDef", data))


@export("""void TF_FunctionToFunctionDef(TF_Function* func, TF_Buffer* output_func_def,
    TF_Status* status)""")
def serialize(function: Definition, buffer: native.Buffer) -> None:
    buffer.fill(messages.serialize(function.proto))


@export("const char* TF_FunctionName(TF_Function* func)")
def get_name(function: Definition) -> bytes:
    return native.kept(function, function.proto.signature.name)


@experimental("allocated char* TF_FunctionDebugString(TF_Function* func, size_t* len)")
def debug_string(function: Definition, length: Any) -> bytes:
    """Readable text, which the caller frees with `free`. `len` gets its length."""
    return measured_text(function.proto, length)


@export("""void TF_FunctionSetAttrValueProto(TF_Function* func, const char* attr_name,
    const void proto[proto_len], size_t proto_len, TF_Status* status)""")
def set_attr(function: Definition, name: str, data: bytes) -> None:
    value = messages.parse("AttrValue", data)
    function.proto.attr[name].CopyFrom(value)


@export("""void TF_FunctionGetAttrValueProto(TF_Function* func, const char* attr_name,
    TF_Buffer* output_attr_value, TF_Status* status)""")
def get_attr(function: Definition, name: str, buffer: native.Buffer) -> None:
    if name not in function.proto.attr:
        raise errors.invalid(f"The function has no attribute {name!r}")
    buffer.fill(messages.serialize(function.proto.attr[name]))


# In graphs


@export("""void TF_GraphCopyFunction(TF_Graph* g, const TF_Function* func,
    optional const TF_Function* grad, TF_Status* status)""")
def copy_to_graph(graph: TypedGraph, function: Definition, gradient: Definition | None) -> None:
    """Nodes may then name it as their op, or in an attribute."""
    library = messages.FunctionDefLibrary(function=[function.proto])
    if gradient is not None:
        library.function.append(gradient.proto)
        library.gradient.add(
            function_name=function.proto.signature.name, gradient_func=gradient.proto.signature.name
        )
    with graph.lock:
        graph.library.add(library, graph.library.own_origin())


export("int TF_GraphNumFunctions(TF_Graph* g)")(lambda graph: len(graph.library.functions))


@export("""int TF_GraphGetFunctions(TF_Graph* g, optional TF_Function** funcs, int max_func,
    TF_Status* status)""")
def copy_from_graph(graph: TypedGraph, address: int | None, room: int) -> int:
    """The number of copies written, which the caller deletes."""
    protos = list(graph.library.functions.values())[: max(room, 0)]
    fill_handles(address, [Definition(copy.deepcopy(proto)) for proto in protos], room)
    return len(protos)


@experimental("void TF_GraphRemoveFunction(TF_Graph* g, const char* func_name, TF_Status* status)")
def remove_from_graph(graph: TypedGraph, name: str) -> None:
    with graph.lock:
        graph.library.remove(name)


# In contexts


@eager("""void TFE_ContextAddFunction(TFE_Context* context, TF_Function* function,
    TF_Status* status)""")
def add_to_context(context: runtime.Context, function: Definition) -> None:
    context.add_function(runtime.Function.parse(messages.serialize(function.proto)))


@eager("""TF_Function* TFE_ContextGetFunction(TFE_Context* context, const char* name,
    TF_Status* status)""")
def copy_from_context(context: runtime.Context, name: str) -> Definition:
    return parse(context.get_function(name).serialize())
