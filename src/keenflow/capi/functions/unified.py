"""The unified API: one model, run eagerly or traced. An abstract tensor is any tensor."""

from typing import Any

from keenflow import runtime
from keenflow.capi import host_tensors, native
from keenflow.capi.exports import Header
from keenflow.capi.functions import contexts
from keenflow.capi.operations import COperation
from keenflow.core import errors
from keenflow.core.tensor import EagerTensor, Tensor
from keenflow.runtime import Context, TracingContext

export = Header("tensorflow/c/eager/c_api_unified_experimental.h", __name__)

AnyContext = Context | TracingContext

# Contexts

export("void TF_SetTracingImplementation(const char* name, TF_Status* status)")(
    runtime.set_default_tracer
)
export("TF_ExecutionContext* TF_CreateFunction(const char* name, TF_Status* status)")(
    TracingContext
)
export("""TF_ExecutionContext* TF_NewEagerExecutionContext(TFE_ContextOptions* options,
    TF_Status* status)""")(contexts.new_context)


@export("void TF_DeleteExecutionContext(optional TF_ExecutionContext* context)")
def delete_context(context: AnyContext | None) -> None:
    if isinstance(context, TracingContext):
        native.taken(id(context))
    else:
        contexts.delete_context(context)


@export("""borrowed TFE_Context* TF_ExecutionContextGetTFEContext(TF_ExecutionContext* context,
    TF_Status* status)""")
def eager_context(context: AnyContext) -> Context:
    """The same context, which is not deleted a second time."""
    if not isinstance(context, Context):
        raise errors.invalid("A tracing context is no eager context")
    return context


@export("""TF_AbstractTensor* TF_AddFunctionParameter(TF_ExecutionContext* context,
    TF_DataType dtype, TF_Shape shape, TF_Status* status)""")
def add_parameter(context: AnyContext, type: int, shape: Any) -> Tensor:
    if shape.num_dims > 0 and not shape.dim_sizes:
        raise errors.invalid(f"A shape of rank {shape.num_dims} has null for its sizes")
    sizes = [
        None if x == -1 else x for x in map(shape.dim_sizes.__getitem__, range(shape.num_dims))
    ]
    return context.add_parameter(host_tensors.dtype_of(type), None if shape.num_dims < 0 else sizes)


# Tensors. As in TensorFlow, a list of outputs does not own them: the caller deletes each.


class OutputList(list[Any]):
    room: int | None = None


export.deleter("TF_DeleteAbstractTensor", "TF_AbstractTensor")
export("TF_OutputList* TF_NewOutputList(void)")(OutputList)
export.deleter("TF_DeleteOutputList", "TF_OutputList")
export("int TF_OutputListNumOutputs(TF_OutputList* list)")(len)
export("""void TF_OutputListPushBack(TF_OutputList* list, TF_AbstractTensor* tensor,
    TF_Status* status)""")(OutputList.append)


@export("void TF_OutputListSetNumOutputs(TF_OutputList* list, int count, TF_Status* status)")
def set_output_count(outputs: OutputList, count: int) -> None:
    if count < 0:
        raise errors.invalid(f"A list cannot have {count} outputs")
    outputs.room, outputs[:] = count, [None] * count


@export("borrowed TF_AbstractTensor* TF_OutputListGet(TF_OutputList* list, int index)")
def get_output(outputs: OutputList, index: int) -> Any:
    """The caller deletes each output of an op once, however often it is fetched."""
    if not 0 <= index < len(outputs):
        raise errors.invalid(f"A list of {len(outputs)} outputs has no index {index}")
    return outputs[index]


@export("""borrowed TF_AbstractTensor* TF_CreateAbstractTensorFromEagerTensor(
    TFE_TensorHandle* handle, TF_Status* status)""")
@export("""borrowed TFE_TensorHandle* TF_AbstractTensorGetEagerTensor(TF_AbstractTensor* tensor,
    TF_Status* status)""")
def as_eager(tensor: Tensor) -> Tensor:
    """The same object under another type: delete only one of the two."""
    if not isinstance(tensor, EagerTensor):
        raise errors.invalid("A traced tensor is no eager tensor")
    return tensor


# Ops


class AbstractOp:
    def __init__(self, context: AnyContext) -> None:
        self.context = context
        self._builder: Any = context.op() if isinstance(context, TracingContext) else None

    @property
    def builder(self) -> Any:
        if self._builder is None:
            raise errors.FailedPreconditionError(None, None, "The op has no type yet")
        return self._builder

    def set_type(self, name: str) -> None:
        if self._builder is None:
            self._builder = COperation(self.context, name)
            return
        from keenflow.formats.reading import find_op  # Protobuf is slow to load.

        renamed = None if self.context.has_function(name) else find_op(name)
        self._builder.reset(renamed.name if renamed else name)

    def set_name(self, name: str) -> None:
        if isinstance(self.context, Context):
            raise errors.invalid("An op of an eager context has no node to name")
        self.builder.set_node_name(name)


export("TF_AbstractOp* TF_NewAbstractOp(TF_ExecutionContext* context)")(AbstractOp)
export.deleter("TF_DeleteAbstractOp", "TF_AbstractOp")
export("void TF_AbstractOpSetOpType(TF_AbstractOp* op, const char* op_type, TF_Status* status)")(
    AbstractOp.set_type
)
export("void TF_AbstractOpSetOpName(TF_AbstractOp* op, const char* op_name, TF_Status* status)")(
    AbstractOp.set_name
)


@export("""void TF_AbstractOpSetAttrType(TF_AbstractOp* op, const char* attr_name,
    TF_DataType value, TF_Status* status)""")
def set_type_attr(op: AbstractOp, name: str, type: int) -> None:
    builder, dtype = op.builder, host_tensors.dtype_of(type)
    if isinstance(builder, COperation):
        builder.set_of_kind(name, "type", dtype)
    else:
        builder.set_attr(name, dtype)


@export("""void TF_ExecuteOperation(TF_AbstractOp* op, int num_inputs,
    TF_AbstractTensor* const inputs[num_inputs], TF_OutputList* outputs, TF_Status* status)""")
def execute(op: AbstractOp, inputs: list[Tensor], outputs: OutputList) -> None:
    builder = op.builder
    if outputs.room is None:
        raise errors.invalid("Call TF_OutputListSetNumOutputs first")
    for tensor in inputs:
        builder.add_input(tensor)
    outputs[:] = (builder.run if isinstance(builder, COperation) else builder.execute)(outputs.room)
    for tensor in outputs:
        native.given(tensor)


# Functions


@export("""TF_AbstractFunction* TF_FinalizeFunction(TF_ExecutionContext* context,
    TF_OutputList* outputs, TF_Status* status)""")
def finalize(context: AnyContext, outputs: OutputList) -> Any:
    """Deletes a tracing context, even if it fails."""
    if isinstance(context, TracingContext):
        native.taken(id(context))
    if any(tensor is None for tensor in outputs):
        raise errors.invalid("The list has room for an output that was never made")
    return context.finalize(outputs)


export.deleter("TF_DeleteAbstractFunction", "TF_AbstractFunction")


@export("""void TF_ExecutionContextRegisterFunction(TF_ExecutionContext* context,
    TF_AbstractFunction* function, TF_Status* status)""")
def register_function(context: AnyContext, function: runtime.Function) -> None:
    context.add_function(function)
