"""What an operation of a graph is, and how it is joined to others."""

from collections.abc import Callable, Sequence
from typing import Any

from keenflow.capi import native
from keenflow.capi.exports import Header
from keenflow.capi.graph_handles import address_of, fill, fill_ends, operation_of, reference_in
from keenflow.core import errors
from keenflow.formats import messages
from keenflow.saving.graphs.op_defs import member_types

export = Header("tensorflow/c/c_api.h", __name__)

export("const char* TF_OperationName(TF_Operation* oper)")(lambda x: native.kept(x, x.name))
export("const char* TF_OperationOpType(TF_Operation* oper)")(lambda x: native.kept(x, x.type))
export("const char* TF_OperationDevice(TF_Operation* oper)")(lambda x: native.kept(x, x.device))
export("int TF_OperationNumOutputs(TF_Operation* oper)")(lambda x: len(x.graph.outputs(x.name)))
export("int TF_OperationNumInputs(TF_Operation* oper)")(lambda x: len(x._node.inputs))


@export("""void TF_OperationToNodeDef(TF_Operation* oper, TF_Buffer* output_node_def,
    TF_Status* status)""")
def to_node_def(operation: Any, buffer: native.Buffer) -> None:
    buffer.fill(messages.serialize(operation.graph.node_def(operation.name)))


def _declare_list_length(side: str) -> None:
    prototype = f"""int TF_Operation{side.title()}ListLength(TF_Operation* oper,
        const char* arg_name, TF_Status* status)"""

    @export(prototype, "-1")
    def list_length(operation: Any, name: str) -> int:
        graph = operation.graph
        for arg in getattr(graph.op_def(operation.type), f"{side}_arg", ()):
            if arg.name == name:
                return len(member_types(arg, graph.attrs(operation.name)))
        raise errors.invalid(f"{operation.type} has no {side} named {name!r}")


_declare_list_length("input")
_declare_list_length("output")


@export("TF_DataType TF_OperationOutputType(TF_Output oper_out)")
def output_type(output: Any) -> Any:
    """That of a reference to a variable is the dtype of its value plus 100."""
    graph = operation_of(output).graph
    return graph.output_type(reference_in(graph, output))


def _input_at(inputs: Sequence[Any], index: int) -> Any:
    if not 0 <= index < len(inputs):
        raise errors.invalid(f"An operation with {len(inputs)} inputs has no input {index}")
    return inputs[index]


@export("TF_DataType TF_OperationInputType(TF_Input oper_in)")
def input_type(end: Any) -> Any:
    operation = operation_of(end)
    return _input_at(operation.graph.inputs(operation.name), end.index).type


@export("TF_Output TF_OperationInput(TF_Input oper_in)", "NULL, -1")
def source(end: Any) -> tuple[int, int]:
    operation = operation_of(end)
    tensor = _input_at(operation._node.inputs, end.index)
    return address_of(operation.graph, tensor.source), tensor.member


@export("""void TF_OperationAllInputs(TF_Operation* oper, TF_Output inputs[max_inputs],
    int max_inputs)""")
def all_sources(operation: Any, ends: Any) -> None:
    fill_ends(operation.graph, ends, operation._node.inputs)


@export("int TF_OperationOutputNumConsumers(TF_Output oper_out)")
@export("""int TF_OperationOutputConsumers(TF_Output oper_out, TF_Input consumers[max_consumers],
    int max_consumers)""")
def consumers(output: Any, ends: Any = None) -> int:
    graph = operation_of(output).graph
    users = graph.users(reference_in(graph, output))
    fill_ends(graph, ends, users)
    return len(users)


def _declare_controls(side: str, names: Callable[[Any], Sequence[str]]) -> None:
    @export(f"int TF_OperationNumControl{side}(TF_Operation* oper)")
    @export(f"""int TF_OperationGetControl{side}(TF_Operation* oper,
        optional TF_Operation** operations, int max_operations)""")
    def controls(operation: Any, address: int | None = None, room: int = 0) -> int:
        found = names(operation)
        fill(address, [address_of(operation.graph, name) for name in found], room)
        return len(found)


_declare_controls("Inputs", lambda x: x._node.after)
_declare_controls("Outputs", lambda x: [name for name, _ in x.graph.users(x.name)])
