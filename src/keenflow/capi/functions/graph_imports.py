"""Importing GraphDefs."""

import ctypes
from dataclasses import dataclass, field
from typing import Any

from keenflow.capi import c_types, native
from keenflow.capi.exports import Header
from keenflow.capi.graph_handles import address_of, fill_ends, name_in, operation_of
from keenflow.core import errors
from keenflow.formats import messages
from keenflow.formats.nodes import FLAT, Reference
from keenflow.formats.origins import ModelOrigin
from keenflow.saving.graphs.elements import Operation
from keenflow.saving.graphs.merging import CONTROL, Merged, MergeOptions, merge
from keenflow.saving.graphs.typed_graph import TypedGraph

export = Header("tensorflow/c/c_api.h", __name__)
experimental = Header("tensorflow/c/c_api_experimental.h", __name__)

_OPTIONS = "TF_ImportGraphDefOptions"
_IMPORT = f"TF_Graph* graph, const TF_Buffer* graph_def, const {_OPTIONS}* options"


@dataclass
class Options(MergeOptions):
    """`named` has the operations that they name, which must be those of the importing graph."""

    named: list[Operation] = field(default_factory=list)

    def name_of(self, operation: Operation) -> str:
        self.named.append(operation)
        return operation.name


export(f"{_OPTIONS}* TF_NewImportGraphDefOptions(void)")(Options)
export.deleter("TF_DeleteImportGraphDefOptions", _OPTIONS)


def _option(name: str, parameters: str, header: Header = export) -> Any:
    return header(f"void {_OPTIONS}{name}({_OPTIONS}* opts, {parameters})")


def _declare_setting(name: str, type: str, setting: str, header: Header = export) -> None:
    _option(f"Set{name}", f"{type} value", header)(lambda x, value: setattr(x, setting, value))


_declare_setting("Prefix", "const char*", "prefix")
_declare_setting("DefaultDevice", "const char*", "default_device")
_declare_setting("UniquifyNames", "unsigned char", "uniquify_names")
_declare_setting("UniquifyPrefix", "unsigned char", "uniquify_prefix")
_declare_setting(
    "ValidateColocationConstraints", "unsigned char", "checks_colocation", experimental
)


@_option("AddInputMapping", "const char* src_name, int src_index, TF_Output dst")
def add_input_mapping(options: Options, name: str, index: int, output: Any) -> None:
    """The nodes that take that tensor of the GraphDef take `dst` instead."""
    source = options.name_of(operation_of(output))
    options.mapped[name, index] = Reference(source, FLAT, output.index)


@_option("RemapControlDependency", "const char* src_name, TF_Operation* dst")
def remap_control(options: Options, name: str, operation: Operation) -> None:
    options.mapped[name, CONTROL] = Reference(options.name_of(operation), FLAT, CONTROL)


@_option("AddControlDependency", "TF_Operation* oper")
def add_control(options: Options, operation: Operation) -> None:
    """Every imported node runs after it."""
    options.after.append(options.name_of(operation))


@_option("AddReturnOutput", "const char* oper_name, int index")
def add_return_output(options: Options, name: str, index: int) -> None:
    options.outputs.append((name, index))


@_option("AddReturnOperation", "const char* oper_name")
def add_return_operation(options: Options, name: str) -> None:
    options.operations.append(name)


export(f"int {_OPTIONS}NumReturnOutputs(const {_OPTIONS}* opts)")(lambda x: len(x.outputs))
export(f"int {_OPTIONS}NumReturnOperations(const {_OPTIONS}* opts)")(lambda x: len(x.operations))


def _merged(graph: TypedGraph, data: bytes, options: Options) -> Merged:
    for operation in options.named:
        name_in(graph, operation)
    graph_def = messages.parse("GraphDef", data)
    origin = ModelOrigin(graph_def)
    origin.is_trusted = graph.trusts_files
    return merge(graph, graph_def, options, origin)


@export(f"void TF_GraphImportGraphDef({_IMPORT}, TF_Status* status)")
def import_graph_def(graph: TypedGraph, data: bytes, options: Options) -> None:
    """A node whose op keenflow lacks is imported, and fails only the runs that need it."""
    import_with_outputs(graph, data, options, [])


@export(f"""void TF_GraphImportGraphDefWithReturnOutputs({_IMPORT},
    TF_Output return_outputs[num_return_outputs], int num_return_outputs, TF_Status* status)""")
def import_with_outputs(graph: TypedGraph, data: bytes, options: Options, ends: Any) -> None:
    if ends is None or len(ends) != len(options.outputs):
        raise errors.invalid(f"The options ask for {len(options.outputs)} outputs")
    fill_ends(graph, ends, _merged(graph, data, options).outputs)


class Results:
    """It owns the arrays that its getters point to."""

    def __init__(self, graph: TypedGraph, data: bytes, options: Options) -> None:
        merged = _merged(graph, data, options)
        self.outputs = (c_types.struct("TF_Output") * len(merged.outputs))()
        fill_ends(graph, self.outputs, merged.outputs)
        self.operations = native.new_words(address_of(graph, x) for x in merged.operations)
        count = len(merged.unused)
        self.names = (ctypes.c_char_p * count)(*[native.encoded(x) for x, _ in merged.unused])
        self.indexes = (ctypes.c_int * count)(*[index for _, index in merged.unused])


export(f"""TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResults({_IMPORT},
    TF_Status* status)""")(Results)
export.deleter("TF_DeleteImportGraphDefResults", "TF_ImportGraphDefResults")


def _declare_result(name: str, parameters: str, *arrays: str) -> None:
    @export(f"""void TF_ImportGraphDefResults{name}(TF_ImportGraphDefResults* results, int* count,
        {parameters})""")
    def point_to(results: Results, count: Any, *addresses: int) -> None:
        for array, address in zip(arrays, addresses, strict=True):
            count[0] = len(getattr(results, array))
            native.words(address, 1)[0] = ctypes.addressof(getattr(results, array))


_declare_result("ReturnOutputs", "TF_Output** outputs", "outputs")
_declare_result("ReturnOperations", "TF_Operation*** opers", "operations")
_declare_result(
    "MissingUnusedInputMappings", "const char*** src_names, int** src_indexes", "names", "indexes"
)
