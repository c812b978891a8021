"""The messages of checkpoints and SavedModels, as `models.SaverDef` and so on."""

from keenflow.formats.messages import Table

_CHECKPOINTS = {
    "BundleHeaderProto": "1 num_shards int32, 2 endianness Endianness, 3 version VersionDef",
    "BundleEntryProto": """
        1 dtype DataType, 2 shape TensorShapeProto, 3 shard_id int32, 4 offset int64, 5 size int64,
        6 crc32c fixed32, 7 slices TensorSliceProto*
    """,
    "Extent": "1 start int64, 2 length int64|has_length",
    "TensorSliceProto": "1 extent Extent*",
    "CheckpointState": """
        1 model_checkpoint_path string, 2 all_model_checkpoint_paths string*,
        3 all_model_checkpoint_timestamps double*, 4 last_preserved_timestamp double
    """,
    "ObjectReference": "1 node_id int32, 2 local_name string",
    "SerializedTensor": "1 name string, 2 full_name string, 3 checkpoint_key string",
    "SlotVariableReference": """
        1 original_variable_node_id int32, 2 slot_name string, 3 slot_variable_node_id int32
    """,
    "RegisteredSaver": "1 name string, 2 object_name string",
    "BoolValue": "1 value bool",
    "TrackableObject": """
        1 children ObjectReference*, 2 attributes SerializedTensor*,
        3 slot_variables SlotVariableReference*, 4 registered_saver RegisteredSaver,
        5 has_checkpoint_values BoolValue
    """,
    "TrackableObjectGraph": "1 nodes TrackableObject*",
}

_META_GRAPHS = {
    "SavedModel": "1 saved_model_schema_version int64, 2 meta_graphs MetaGraphDef*",
    "MetaGraphDef": """
        1 meta_info_def MetaInfoDef, 2 graph_def GraphDef, 3 saver_def SaverDef,
        4 collection_def string:CollectionDef, 5 signature_def string:SignatureDef,
        6 asset_file_def AssetFileDef*, 7 object_graph_def SavedObjectGraph
    """,
    "MetaInfoDef": """
        1 meta_graph_version string, 2 stripped_op_list OpList, 3 any_info Any, 4 tags string*,
        5 tensorflow_version string, 6 tensorflow_git_version string,
        7 stripped_default_attrs bool, 8 function_aliases string:string
    """,
    "OpList": "1 op OpDef*",
    "Any": "1 type_url string, 2 value bytes",
    "SaverDef": """
        1 filename_tensor_name string, 2 save_tensor_name string, 3 restore_op_name string,
        4 max_to_keep int32, 5 sharded bool, 6 keep_checkpoint_every_n_hours float,
        7 version CheckpointFormatVersion
    """,
    "CollectionDef": """
        1 node_list CollectedNodes|kind, 2 bytes_list CollectedBytes|kind,
        3 int64_list CollectedInts|kind, 4 float_list CollectedFloats|kind,
        5 any_list CollectedMessages|kind
    """,
    "CollectedNodes": "1 value string*",
    "CollectedBytes": "1 value bytes*",
    "CollectedInts": "1 value int64*",
    "CollectedFloats": "1 value float*",
    "CollectedMessages": "1 value Any*",
    "SignatureDef": """
        1 inputs string:TensorInfo, 2 outputs string:TensorInfo, 3 method_name string,
        4 defaults string:TensorProto
    """,
    "TensorInfo": """
        1 name string|encoding, 4 coo_sparse CooSparse|encoding,
        5 composite_tensor CompositeTensor|encoding, 2 dtype DataType,
        3 tensor_shape TensorShapeProto
    """,
    "CooSparse": """
        1 values_tensor_name string, 2 indices_tensor_name string, 3 dense_shape_tensor_name string
    """,
    "CompositeTensor": "1 type_spec TypeSpecProto, 2 components TensorInfo*",
    "AssetFileDef": "1 tensor_info TensorInfo, 2 filename string",
    "VariableDef": """
        1 variable_name string, 2 initializer_name string, 3 snapshot_name string,
        4 save_slice_info_def SaveSliceInfoDef, 5 is_resource bool, 6 initial_value_name string,
        7 trainable bool, 8 synchronization VariableSynchronization,
        9 aggregation VariableAggregation
    """,
    "SaveSliceInfoDef": """
        1 full_name string, 2 full_shape int64*, 3 var_offset int64*, 4 var_shape int64*
    """,
}

_OBJECTS = {
    "SavedObjectGraph": "1 nodes SavedObject*, 2 concrete_functions string:SavedConcreteFunction",
    "SavedObject": """
        1 children ObjectReference*, 3 slot_variables SlotVariableReference*,
        4 user_object SavedUserObject|kind, 5 asset SavedAsset|kind, 6 function SavedFunction|kind,
        7 variable SavedVariable|kind, 8 bare_concrete_function SavedBareConcreteFunction|kind,
        9 constant SavedConstant|kind, 10 resource SavedResource|kind,
        12 captured_tensor CapturedTensor|kind, 11 saveable_objects string:SaveableObject,
        13 registered_name string, 14 serialized_user_proto Any, 15 dependencies ObjectReference*,
        16 registered_saver string
    """,
    "SavedUserObject": "1 identifier string, 2 version VersionDef, 3 metadata string",
    "SavedAsset": "1 asset_file_def_index int32",
    "SavedFunction": "1 concrete_functions string*, 2 function_spec FunctionSpec",
    "SavedVariable": """
        1 dtype DataType, 2 shape TensorShapeProto, 3 trainable bool,
        4 synchronization VariableSynchronization, 5 aggregation VariableAggregation,
        6 name string, 7 device string,
        8 experimental_distributed_variable_components SavedVariable*
    """,
    "SavedBareConcreteFunction": """
        1 concrete_function_name string, 2 argument_keywords string*,
        3 allowed_positional_arguments int64, 4 function_spec FunctionSpec
    """,
    "SavedConstant": "1 operation string",
    "SavedResource": "1 device string",
    "CapturedTensor": "1 name string, 2 concrete_function string",
    "SaveableObject": "2 save_function int32, 3 restore_function int32",
    "SavedConcreteFunction": """
        2 bound_inputs int32*, 3 canonicalized_input_signature StructuredValue,
        4 output_signature StructuredValue
    """,
    "FunctionSpec": """
        1 fullargspec StructuredValue, 2 is_method bool, 5 input_signature StructuredValue,
        6 jit_compile JitCompile
    """,
    "StructuredValue": """
        1 none_value NoneValue|kind, 11 float64_value double|kind, 12 int64_value sint64|kind,
        13 string_value string|kind, 14 bool_value bool|kind,
        31 tensor_shape_value TensorShapeProto|kind, 32 tensor_dtype_value DataType|kind,
        33 tensor_spec_value TensorSpecProto|kind, 34 type_spec_value TypeSpecProto|kind,
        35 bounded_tensor_spec_value BoundedTensorSpecProto|kind,
        51 list_value SequenceValue|kind, 52 tuple_value SequenceValue|kind,
        53 dict_value DictValue|kind, 54 named_tuple_value NamedTupleValue|kind,
        55 tensor_value TensorProto|kind, 56 numpy_value TensorProto|kind
    """,
    "NoneValue": "",
    "SequenceValue": "1 values StructuredValue*",
    "DictValue": "1 fields string:StructuredValue",
    "NamedTupleValue": "1 name string, 2 values PairValue*",
    "PairValue": "1 key string, 2 value StructuredValue",
    "TensorSpecProto": "1 name string, 2 shape TensorShapeProto, 3 dtype DataType",
    "BoundedTensorSpecProto": """
        1 name string, 2 shape TensorShapeProto, 3 dtype DataType, 4 minimum TensorProto,
        5 maximum TensorProto
    """,
    "TypeSpecProto": """
        1 type_spec_class TypeSpecClass, 2 type_state StructuredValue,
        3 type_spec_class_name string, 4 num_flat_components int32
    """,
}


def _numbered(names: str, prefix: str = "") -> dict[int, str]:
    """A dash is a number that is not used."""
    return {number: prefix + name for number, name in enumerate(names.split()) if name != "-"}


ENUMS = {
    "Endianness": _numbered("LITTLE BIG"),
    "CheckpointFormatVersion": _numbered("LEGACY V1 V2"),
    "JitCompile": _numbered("DEFAULT ON OFF"),
    "VariableSynchronization": _numbered("AUTO NONE ON_WRITE ON_READ", "VARIABLE_SYNCHRONIZATION_"),
    "VariableAggregation": _numbered("NONE SUM MEAN ONLY_FIRST_REPLICA", "VARIABLE_AGGREGATION_"),
    "TypeSpecClass": _numbered("""
        UNKNOWN SPARSE_TENSOR_SPEC INDEXED_SLICES_SPEC RAGGED_TENSOR_SPEC TENSOR_ARRAY_SPEC
        DATA_DATASET_SPEC DATA_ITERATOR_SPEC OPTIONAL_SPEC PER_REPLICA_SPEC VARIABLE_SPEC
        ROW_PARTITION_SPEC - REGISTERED_TYPE_SPEC EXTENSION_TYPE_SPEC
    """),
}

models = Table("models", _CHECKPOINTS | _META_GRAPHS | _OBJECTS, ENUMS)
