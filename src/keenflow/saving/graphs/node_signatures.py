"""The signatures of the nodes that are read by handlers, and are no ops of the registry.

Each is `inputs -> outputs | attributes`. `&` marks a reference to a variable, `N*` a list, and `!`
in front an op that is stateful. The fused ops that only TensorFlow's optimisers write have none.
"""

import ast
import functools

from keenflow.core import dtypes
from keenflow.formats import messages
from keenflow.formats.attr_values import attr_value
from keenflow.formats.messages import Message

_LOCKING = "T:type use_locking:bool=False"
_CALL = """args:Tin -> output:Tout | Tin:list(type) Tout:list(type) f:func config:string=''
    config_proto:string='' executor_type:string=''"""
_BRANCHES = "input:Tin -> output:Tout | Tin:list(type) Tout:list(type) output_shapes:list(shape)=()"
_IF = f"cond:Tcond {_BRANCHES} Tcond:type then_branch:func else_branch:func"
_CASE = f"branch_index:int32 {_BRANCHES} branches:list(func)"
_WHILE = """input:T -> output:T | T:list(type) cond:func body:func output_shapes:list(shape)=()
    parallel_iterations:int=10"""
_VARIABLE = "! -> ref:&dtype | shape:shape dtype:type container:string='' shared_name:string=''"
_UPDATE = "ref:&T value:T -> output_ref:&T |"
_SCATTER = "ref:&T indices:Tindices updates:T -> output_ref:&T | Tindices:type"
_SAVER = "! prefix:string tensor_names:string shape_and_slices:string"
_ARRAY = "! handle:resource"

SIGNATURES = {
    "Const": "-> output:dtype | value:tensor dtype:type",
    "NoOp": "-> |",
    "ControlTrigger": "-> |",
    "Placeholder": "-> output:dtype | dtype:type shape:shape=None",
    "PlaceholderV2": "-> output:dtype | dtype:type shape:shape",
    "PlaceholderWithDefault": "input:dtype -> output:dtype | dtype:type shape:shape",
    "FakeParam": "-> output:dtype | dtype:type shape:shape",
    "RefIdentity": "input:&T -> output:&T | T:type",
    "LoopCond": "input:bool -> output:bool |",
    "PartitionedCall": _CALL,
    "StatefulPartitionedCall": f"! {_CALL}",
    **{
        prefix + name: mark + text
        for name, text in {"If": _IF, "Case": _CASE, "While": _WHILE}.items()
        for prefix, mark in {"": "! ", "Stateless": ""}.items()
    },
    "Variable": _VARIABLE,
    "VariableV2": _VARIABLE,
    "Assign": f"{_UPDATE} T:type validate_shape:bool=True use_locking:bool=True",
    "AssignAdd": f"{_UPDATE} {_LOCKING}",
    "AssignSub": f"{_UPDATE} {_LOCKING}",
    "ScatterUpdate": f"{_SCATTER} T:type use_locking:bool=True",
    "ScatterAdd": f"{_SCATTER} {_LOCKING}",
    "ScatterSub": f"{_SCATTER} {_LOCKING}",
    "IsVariableInitialized": "ref:&dtype -> is_initialized:bool | dtype:type",
    "SaveV2": f"{_SAVER} tensors:dtypes -> | dtypes:list(type)",
    "RestoreV2": f"{_SAVER} -> tensors:dtypes | dtypes:list(type)",
    "TopK": "input:T -> values:T indices:int32 | k:int sorted:bool=True T:type",
    "TensorArrayV3": """! size:int32 -> handle:resource flow:float32 | dtype:type
        element_shape:shape=None dynamic_size:bool=False clear_after_read:bool=True
        identical_element_shapes:bool=False tensor_array_name:string=''""",
    "TensorArrayReadV3": f"{_ARRAY} index:int32 flow_in:float32 -> value:dtype | dtype:type",
    "TensorArrayWriteV3": f"""{_ARRAY} index:int32 value:T flow_in:float32 -> flow_out:float32
        | T:type""",
    "TensorArrayGatherV3": f"""{_ARRAY} indices:int32 flow_in:float32 -> value:dtype
        | dtype:type element_shape:shape=None""",
    "TensorArrayScatterV3": f"""{_ARRAY} indices:int32 value:T flow_in:float32 -> flow_out:float32
        | T:type""",
    "TensorArrayConcatV3": f"""{_ARRAY} flow_in:float32 -> value:dtype lengths:int64
        | dtype:type element_shape_except0:shape=None""",
    "TensorArraySplitV3": f"""{_ARRAY} value:T lengths:int64 flow_in:float32 -> flow_out:float32
        | T:type""",
    "TensorArraySizeV3": f"{_ARRAY} flow_in:float32 -> size:int32 |",
    "TensorArrayCloseV3": f"{_ARRAY} -> |",
}

# Each of these has a twin for references, whose name starts with `Ref`.
_DATAFLOW = {
    "Enter": """data:&T -> output:&T | T:type frame_name:string is_constant:bool=False
        parallel_iterations:int=10""",
    "Exit": "data:&T -> output:&T | T:type",
    "NextIteration": "data:&T -> output:&T | T:type",
    "Merge": "inputs:N*&T -> output:&T value_index:int32 | T:type N:int",
    "Switch": "data:&T pred:bool -> output_false:&T output_true:&T | T:type",
}
SIGNATURES |= {name: text.replace("&", "") for name, text in _DATAFLOW.items()}
SIGNATURES |= {f"Ref{name}": text for name, text in _DATAFLOW.items()}

# The variables, the other inputs, and the further attributes.
_NESTEROV, _SLOTS = "use_nesterov:bool=False", "update_slots:bool=True"
_OPTIMIZERS = {
    "GradientDescent": ("var", "alpha delta", ""),
    "Momentum": ("var accum", "lr grad momentum", _NESTEROV),
    "KerasMomentum": ("var accum", "lr grad momentum", _NESTEROV),
    "Adagrad": ("var accum", "lr grad", _SLOTS),
    "AdagradV2": ("var accum", "lr epsilon grad", _SLOTS),
    "Adam": ("var m v", "beta1_power beta2_power lr beta1 beta2 epsilon grad", _NESTEROV),
    "RMSProp": ("var ms mom", "lr rho momentum epsilon grad", ""),
}


def _typed(names: str, type: str) -> str:
    return " ".join(f"{name}:{type}" for name in names.split())


for _name, (_slots, _others, _attrs) in _OPTIMIZERS.items():
    _rest = f"{_typed(_others, 'T')} -> {{}} | {_LOCKING} {_attrs}"
    SIGNATURES[f"ResourceApply{_name}"] = f"! {_typed(_slots, 'resource')} {_rest.format('')}"
    if _name != "KerasMomentum":
        SIGNATURES[f"Apply{_name}"] = f"{_typed(_slots, '&T')} {_rest.format('out:&T')}"


@functools.cache
def parse_signature(name: str) -> Message:
    text = SIGNATURES[name]
    op_def = messages.OpDef(name=name, is_stateful=text[0] == "!")
    args, _, attrs = text.removeprefix("!").partition("|")
    for entry in attrs.split():
        head, _, default = entry.partition("=")
        attr, kind = head.split(":")
        declared = op_def.attr.add(name=attr, type=kind)
        if default:
            declared.default_value.CopyFrom(attr_value(attr, kind, ast.literal_eval(default)))
    kinds = {x.name: x.type for x in op_def.attr}
    for listed, entries in zip(
        (op_def.input_arg, op_def.output_arg), args.split("->"), strict=True
    ):
        listed.extend(_arg_def(entry, kinds) for entry in entries.split())
    return op_def


def _arg_def(entry: str, kinds: dict[str, str]) -> Message:
    name, spec = entry.split(":")
    count, _, type = spec.replace("&", "").rpartition("*")
    arg = messages.ArgDef(name=name, number_attr=count, is_ref="&" in spec)
    if type not in kinds:
        arg.type = dtypes.as_dtype(type).as_datatype_enum
    else:
        setattr(arg, "type_attr" if kinds[type] == "type" else "type_list_attr", type)
    return arg
