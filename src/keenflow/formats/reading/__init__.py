"""The nodes that become something other than one op of the same name.

A handler takes a `Site` and the node's inputs, and sends ops to the thread's context. It returns
the outputs in a flat list. Each module is loaded when one of its ops is first met.
"""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from keenflow.core.op import REGISTRY, Op, all_ops

CALL_OPS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
# The last three say only how TensorFlow is to schedule the call.
CALL_ATTRS = ("f", "Tin", "Tout", "config", "config_proto", "executor_type")
# The attributes that name functions.
FUNCTION_ATTRS = {
    **dict.fromkeys(CALL_OPS, ("f",)),
    **dict.fromkeys(["If", "StatelessIf"], ("else_branch", "then_branch")),
    **dict.fromkeys(["Case", "StatelessCase"], ("branches",)),
    **dict.fromkeys(["While", "StatelessWhile"], ("cond", "body")),
}

# Older ops that differ from a newer one only in the dtypes, shapes or attributes that they take.
RENAMED = {
    "Add": "AddV2",
    "BatchMatMul": "BatchMatMulV2",
    "BiasAddV1": "BiasAdd",
    "Inv": "Reciprocal",
}
# These name a table by strings, which all models would share.
_OLD_TABLE_OPS = """
    HashTable MutableHashTable InitializeTable InitializeTableFromTextFile LookupTableExport
    LookupTableFind LookupTableImport LookupTableInsert LookupTableSize
"""
_IN_MODELS = {name: f"{name}V2" for name in _OLD_TABLE_OPS.split()}

_OPTIMIZERS = "Adagrad AdagradV2 Adam GradientDescent KerasMomentum Momentum RMSProp"
_MODULES = {
    "structure": """
        Const NoOp Identity IdentityN Placeholder PlaceholderV2 PlaceholderWithDefault
        RefIdentity ControlTrigger Enter RefEnter Exit RefExit Merge RefMerge Switch RefSwitch
        _SwitchN NextIteration RefNextIteration LoopCond
    """,
    "control": "If StatelessIf Case StatelessCase While StatelessWhile FakeParam",
    "variables": """
        Variable VariableV2 Assign AssignAdd AssignSub IsVariableInitialized
        ScatterUpdate ScatterAdd ScatterSub
    """,
    "optimizers": " ".join(f"Apply{x} ResourceApply{x}" for x in _OPTIMIZERS.split()),
    "tensor_arrays": """
        TensorArrayV3 TensorArrayReadV3 TensorArrayWriteV3 TensorArrayGatherV3
        TensorArrayScatterV3 TensorArrayConcatV3 TensorArraySplitV3 TensorArraySizeV3
        TensorArrayCloseV3
    """,
    "fused": """
        _FusedConv2D _FusedDepthwiseConv2dNative _FusedMatMul _FusedBatchNormEx FusedPadConv2D
        FusedResizeAndPadConv2D BatchNormWithGlobalNormalization TopK
    """,
}
_HOMES = {op: module for module, ops in _MODULES.items() for op in ops.split()}


class Handler(NamedTuple):
    """`outputs` names the op's output arguments. If there is only one, it may be a list."""

    read: Callable[..., Sequence[Any]]
    outputs: Sequence[str]
    takes_references: bool


_HANDLERS: dict[str, Handler] = {}


def handles(ops: str, outputs: str = "output", takes_references: bool = False) -> Any:
    """Registers a handler. Unless it takes references, it gets the values of such variables."""

    def register(read: Callable[..., Sequence[Any]]) -> Any:
        handler = Handler(read, outputs.split(), takes_references)
        _HANDLERS.update(dict.fromkeys(ops.split(), handler))
        return read

    return register


def find_handler(op: str) -> Handler | None:
    return _loaded_handler(op) if op in _HOMES else None


@functools.cache
def _loaded_handler(op: str) -> Handler:
    importlib.import_module(f"{__name__}.{_HOMES[op]}")
    return _HANDLERS[op]


def find_op(name: str, in_model: bool = False) -> Op | None:
    name = (in_model and _IN_MODELS.get(name)) or RENAMED.get(name, name)
    return REGISTRY.get(name) or all_ops().get(name)
