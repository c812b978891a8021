"""TensorFlow's protobuf messages, as `messages.NodeDef` and so on, built from a table on first use.

They live in a pool and a package of their own, so TensorFlow can be loaded beside them. A field
that the table lacks is kept as it came, and is written out again. Other modules add a `Table`
of their own.
"""

import functools
from collections.abc import Mapping
from typing import Any, TypeAlias

from keenflow.core import errors
from keenflow.core.locks import new_lock
from keenflow.formats.limits import MOST_MESSAGE_BYTES, MOST_MESSAGE_DEPTH

Message: TypeAlias = Any

_PACKAGE = "keenflow_formats"

# A field is "number name type". The type is a scalar, an enum or a message; `type*` is repeated,
# `key:type` is a map, and `type|group` is a member of a oneof.
_MESSAGES = {
    "Dim": "1 size int64, 2 name string",
    "TensorShapeProto": "2 dim Dim*, 3 unknown_rank bool",
    "TensorProto": """
        1 dtype DataType, 2 tensor_shape TensorShapeProto, 3 version_number int32,
        4 tensor_content bytes, 5 float_val float*, 6 double_val double*, 7 int_val int32*,
        8 string_val bytes*, 9 scomplex_val float*, 10 int64_val int64*, 11 bool_val bool*,
        12 dcomplex_val double*, 13 half_val int32*, 16 uint32_val uint32*, 17 uint64_val uint64*
    """,
    "ListValue": """
        2 s bytes*, 3 i int64*, 4 f float*, 5 b bool*, 6 type DataType*, 7 shape TensorShapeProto*,
        8 tensor TensorProto*, 9 func NameAttrList*
    """,
    "AttrValue": """
        1 list ListValue|value, 2 s bytes|value, 3 i int64|value, 4 f float|value, 5 b bool|value,
        6 type DataType|value, 7 shape TensorShapeProto|value, 8 tensor TensorProto|value,
        9 placeholder string|value, 10 func NameAttrList|value
    """,
    "NameAttrList": "1 name string, 2 attr string:AttrValue",
    "NodeDef": """
        1 name string, 2 op string, 3 input string*, 4 device string, 5 attr string:AttrValue
    """,
    "DtypeAndShape": "1 dtype DataType, 2 shape TensorShapeProto",
    "ArgDef": """
        1 name string, 2 description string, 3 type DataType, 4 type_attr string,
        5 number_attr string, 6 type_list_attr string, 7 handle_data DtypeAndShape*, 16 is_ref bool
    """,
    "AttrDef": """
        1 name string, 2 type string, 3 default_value AttrValue, 4 description string,
        5 has_minimum bool, 6 minimum int64, 7 allowed_values AttrValue
    """,
    "OpDef": """
        1 name string, 2 input_arg ArgDef*, 3 output_arg ArgDef*, 4 attr AttrDef*,
        5 summary string, 6 description string, 16 is_aggregate bool, 17 is_stateful bool,
        18 is_commutative bool, 19 allows_uninitialized_input bool, 20 control_output string*,
        21 is_distributed_communication bool
    """,
    "ArgAttrs": "1 attr string:AttrValue",
    "FunctionDef": """
        1 signature OpDef, 3 node_def NodeDef*, 4 ret string:string, 5 attr string:AttrValue,
        6 control_ret string:string, 7 arg_attr uint32:ArgAttrs,
        8 resource_arg_unique_id uint32:uint32
    """,
    "GradientDef": "1 function_name string, 2 gradient_func string",
    "RegisteredGradient": "1 gradient_func string, 2 registered_op_type string",
    "FunctionDefLibrary": """
        1 function FunctionDef*, 2 gradient GradientDef*, 3 registered_gradients RegisteredGradient*
    """,
    "VersionDef": "1 producer int32, 2 min_consumer int32, 3 bad_consumers int32*",
    "GraphDef": """
        1 node NodeDef*, 2 library FunctionDefLibrary, 3 version int32, 4 versions VersionDef
    """,
    "Opaque": "",
    "GPUOptions": """
        1 per_process_gpu_memory_fraction double, 4 allow_growth bool, 5 visible_device_list string
    """,
    "OptimizerOptions": "5 global_jit_level int32",
    "GraphOptions": """
        2 enable_recv_scheduling bool, 3 optimizer_options OptimizerOptions,
        7 enable_bfloat16_sendrecv bool
    """,
    "RunOptions": """
        1 trace_level int32, 2 timeout_in_ms int64, 3 inter_op_thread_pool int32,
        5 output_partition_graphs bool, 6 debug_options Opaque,
        7 report_tensor_allocations_upon_oom bool, 8 experimental Opaque
    """,
    "ConfigProto": """
        1 device_count string:int32, 2 intra_op_parallelism_threads int32,
        3 placement_period int32, 4 device_filters string*, 5 inter_op_parallelism_threads int32,
        6 gpu_options GPUOptions, 7 allow_soft_placement bool, 8 log_device_placement bool,
        9 use_per_session_threads bool, 10 graph_options GraphOptions,
        11 operation_timeout_in_ms int64, 12 session_inter_op_thread_pool Opaque*,
        13 rpc_options Opaque, 14 cluster_def Opaque, 15 isolate_session_state bool,
        16 experimental Opaque, 17 share_cluster_devices_in_session bool,
        18 pluggable_device_options Opaque
    """,
    "HistogramProto": """
        1 min double, 2 max double, 3 num double, 4 sum double, 5 sum_squares double,
        6 bucket_limit double*, 7 bucket double*
    """,
    "FunctionGraphs": """
        1 partition_graphs GraphDef*, 2 pre_optimization_graph GraphDef,
        3 post_optimization_graph GraphDef
    """,
    "RunMetadata": "3 partition_graphs GraphDef*, 4 function_graphs FunctionGraphs*",
}

_DATA_TYPES = """
    INVALID FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL QINT8 QUINT8 QINT32
    BFLOAT16 QINT16 QUINT16 UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 UINT64 FLOAT8_E5M2
    FLOAT8_E4M3FN FLOAT8_E4M3FNUZ FLOAT8_E4M3B11FNUZ FLOAT8_E5M2FNUZ INT4 UINT4 INT2 UINT2
    FLOAT4_E2M1FN
"""
_DTYPE_NAMES = {number: f"DT_{name}" for number, name in enumerate(_DATA_TYPES.split())}
# The dtype of a reference variable is that of its value plus this.
REFERENCE = 100
ENUMS = {
    "DataType": _DTYPE_NAMES
    | {REFERENCE + number: f"{name}_REF" for number, name in _DTYPE_NAMES.items() if number}
}

_lock = new_lock()


class Table:
    """Messages and enums, which may use this module's. `table.Name` is a message's class.

    No two tables share a name of a message, an enum or an enum's value.
    """

    def __init__(
        self, name: str, fields: Mapping[str, str], enums: Mapping[str, Mapping[int, str]] = {}
    ) -> None:
        self._name = name
        self._fields = fields
        self._enums = enums
        self._types: Any = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._fields:
            raise AttributeError(f"There is no message named {name!r}")
        from google.protobuf import message_factory

        with _lock:
            made = message_factory.GetMessageClass(self._declared()[name])
            return vars(self).setdefault(name, made)

    def _declared(self) -> Any:
        if self._types is None:
            from google.protobuf import descriptor_pb2

            file = descriptor_pb2.FileDescriptorProto(
                name=f"{self._name}.proto", package=_PACKAGE, syntax="proto3"
            )
            if self is not _BASE:
                _BASE._declared()
                file.dependency.append(f"{_BASE._name}.proto")
            for name, values in self._enums.items():
                enum = file.enum_type.add(name=name)
                for number, value in values.items():
                    enum.value.add(name=value, number=number)
            for name, fields in self._fields.items():
                message = file.message_type.add(name=name)
                for entry in filter(None, fields.split(",")):
                    _add_field(message, {*ENUMS, *self._enums}, *entry.split())
            self._types = _pool().AddSerializedFile(file.SerializeToString()).message_types_by_name
        return self._types


_BASE = Table("graphs", _MESSAGES, ENUMS)


def __getattr__(name: str) -> Any:
    return globals().setdefault(name, getattr(_BASE, name))


def parse(kind: Any, data: bytes) -> Message:
    """The message that `data` holds. `kind` is its class, or the name of one of this module's."""
    kind = __getattr__(kind) if isinstance(kind, str) else kind
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"A serialized {kind.__name__} is bytes, not {type(data).__name__}")
    return parse_all(kind, [bytes(data)])[0]


def parse_all(kind: Any, serialized: list[bytes]) -> list[Message]:
    from google.protobuf.message import DecodeError

    try:
        return [*map(kind.FromString, serialized)]
    except DecodeError as failure:
        if "MaxDepth" in str(failure):
            raise _too_deep(kind) from None
        raise errors.invalid(f"Unparseable {kind.__name__}: {failure}") from None


def parse_text(kind: Any, text: bytes | str) -> Message:
    """The message of the class `kind` in protobuf's text format. Unknown fields are dropped."""
    from google.protobuf import text_format

    try:
        text = text if isinstance(text, str) else text.decode()
        message = text_format.Parse(text, kind(), allow_unknown_field=True)
    except RecursionError:
        raise _too_deep(kind) from None
    except (text_format.ParseError, ValueError) as failure:
        raise errors.invalid(f"Unparseable {kind.__name__} text: {failure!s:.200}") from None
    # Only the binary parser limits the depth in every release of protobuf.
    readable(message)
    return message


def readable(message: Message) -> bytes:
    """`serialize`, which by itself also writes what is too deep or too large to be parsed."""
    data, kind = serialize(message), type(message)
    if len(data) > MOST_MESSAGE_BYTES:
        raise errors.invalid(f"Unparseable {kind.__name__}: it has over {MOST_MESSAGE_BYTES} bytes")
    try:
        parse(kind, data)
    except errors.InvalidArgumentError:
        raise _too_deep(kind) from None
    return data


def _too_deep(kind: Any) -> errors.OpError:
    cause = f"its messages are nested over {MOST_MESSAGE_DEPTH} deep"
    return errors.invalid(f"Unparseable {kind.__name__}: {cause}")


def serialize(message: Message) -> bytes:
    """Equal messages give equal bytes."""
    return bytes(message.SerializeToString(deterministic=True))


@functools.cache
def _pool() -> Any:
    from google.protobuf import descriptor_pool

    return descriptor_pool.DescriptorPool()


def _add_field(message: Any, enums: set[str], number: str, name: str, spec: str) -> None:
    field = message.field.add(name=name, number=int(number))
    field.label = field.LABEL_REPEATED if "*" in spec or ":" in spec else field.LABEL_OPTIONAL
    spec, _, group = spec.removesuffix("*").partition("|")
    if group:
        groups = [declared.name for declared in message.oneof_decl]
        if group not in groups:
            message.oneof_decl.add(name=group)
        field.oneof_index = [*groups, group].index(group)
    key, _, spec = spec.rpartition(":")
    if key:
        entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
        entry.options.map_entry = True
        _add_field(entry, enums, "1", "key", key)
        _add_field(entry, enums, "2", "value", spec)
        spec = f"{message.name}.{entry.name}"
    if spec[0].islower():
        field.type = getattr(field, f"TYPE_{spec.upper()}")
    else:
        field.type = field.TYPE_ENUM if spec in enums else field.TYPE_MESSAGE
        field.type_name = f".{_PACKAGE}.{spec}"
