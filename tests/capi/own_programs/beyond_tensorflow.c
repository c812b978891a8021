/* What works here and fails on TensorFlow. */
#include "eager.h"
#include "tensorflow/c/eager/c_api_unified_experimental.h"

/* Traces `type(x, x)`, or `type(x)` if that is the function `callee`. */
static TF_AbstractFunction* traced(const char* name, const char* type, TF_AbstractFunction* callee) {
  TF_ExecutionContext* trace = TF_CreateFunction(name, status);
  if (callee) TF_ExecutionContextRegisterFunction(trace, callee, status);
  CHECK_OK(status);
  TF_AbstractTensor* x = TF_AddFunctionParameter(trace, TF_FLOAT, (TF_Shape){-1}, status);
  TF_AbstractOp* op = TF_NewAbstractOp(trace);
  TF_AbstractOpSetOpType(op, type, status);
  TF_OutputList* outputs = TF_NewOutputList();
  TF_OutputListSetNumOutputs(outputs, 1, status);
  TF_ExecuteOperation(op, callee ? 1 : 2, (TF_AbstractTensor*[]){x, x}, outputs, status);
  CHECK_OK(status);
  TF_AbstractFunction* function = TF_FinalizeFunction(trace, outputs, status);
  CHECK_OK(status);
  TF_DeleteAbstractTensor(TF_OutputListGet(outputs, 0));
  TF_DeleteAbstractTensor(x);
  TF_DeleteOutputList(outputs);
  TF_DeleteAbstractOp(op);
  return function;
}

static void a_trace_calls_a_function(const char* tracer) {
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TF_ExecutionContext* eager = TF_NewEagerExecutionContext(options, status);
  context = TF_ExecutionContextGetTFEContext(eager, status);
  TF_SetTracingImplementation(tracer, status);
  CHECK_OK(status);
  TF_ExecutionContextRegisterFunction(eager, traced("outer", "inner", traced("inner", "Mul", NULL)),
                                      status);
  CHECK(take_real(run(OP("outer", real(3)))) == 9);
  TF_DeleteExecutionContext(eager);
  TFE_DeleteContextOptions(options);
}

int main(void) {
  start();
  Handle x = real(3);
  CHECK(!strcmp(TFE_TensorHandleDeviceName(run(on("CPU:1", OP("Neg", x))), status), CPU1));
  Handle copy = TFE_TensorHandleCopyToDevice(x, context, "/cpu:1", status);
  CHECK(!strcmp(TFE_TensorHandleDeviceName(copy, status), CPU1));

  /* A timeout fails only its own instance. */
  CHECK(!run(reduction(CPU0, x, 2, 1, 0.05)));
  CHECK_CODE(status, TF_DEADLINE_EXCEEDED);
  CHECK(take_real(run(reduction(CPU0, x, 1, 2, 0))) == 3);
  TFE_DeleteContext(context);

  /* A pending handle tells the error of its op. */
  context = two_cpus(true, TFE_DEVICE_PLACEMENT_SILENT);
  Handle failed = run(OP("MatMul", matrix(2, 2), matrix(3, 2)));
  CHECK_OK(status);
  TFE_TensorHandleGetStatus(failed, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TFE_DeleteContext(context);

  a_trace_calls_a_function("graphdef");
  a_trace_calls_a_function("mlir");
  puts("passed");
}
