/* One model run eagerly and traced, and the order that a traced op asks for. */
#include "eager.h"
#include "tensorflow/c/eager/c_api_unified_experimental.h"

typedef TF_AbstractTensor* Abstract;

static TF_OutputList* room_for(int count) {
  TF_OutputList* list = TF_NewOutputList();
  TF_OutputListSetNumOutputs(list, count, status);
  return list;
}

/* `name` is null for an eager op. */
static TF_OutputList* applied(TF_ExecutionContext* in, const char* type, const char* name,
                              Abstract first, Abstract second, int count) {
  TF_AbstractOp* op = TF_NewAbstractOp(in);
  TF_AbstractOpSetOpType(op, type, status);
  if (name) TF_AbstractOpSetOpName(op, name, status);
  CHECK_OK(status);
  if (!strcmp(type, "Cast")) TF_AbstractOpSetAttrType(op, "DstT", TF_INT32, status);
  Abstract inputs[] = {first, second};
  TF_OutputList* outputs = room_for(count);
  TF_ExecuteOperation(op, second ? 2 : 1, inputs, outputs, status);
  TF_DeleteAbstractOp(op);
  return outputs;
}

static Abstract only(TF_OutputList* outputs) {
  CHECK_OK(status);
  Abstract output = TF_OutputListGet(outputs, 0);
  TF_DeleteOutputList(outputs);
  return output;
}

/* (a + b, int32(b + b)), with one name for all of its nodes. */
static TF_OutputList* model(TF_ExecutionContext* in, const char* name, Abstract a, Abstract b) {
  TF_OutputList* outputs = TF_NewOutputList();
  TF_OutputListPushBack(outputs, only(applied(in, "Add", name, a, b, 1)), status);
  Abstract twice = only(applied(in, "AddV2", name, b, b, 1));
  TF_OutputListPushBack(outputs, only(applied(in, "Cast", name, twice, NULL, 1)), status);
  TF_DeleteAbstractTensor(twice);
  return outputs;
}

static void delete_all(TF_OutputList* outputs) {
  for (int i = 0; i < TF_OutputListNumOutputs(outputs); i++) {
    TF_DeleteAbstractTensor(TF_OutputListGet(outputs, i));
  }
  TF_DeleteOutputList(outputs);
}

static void show_all(const char* label, TF_OutputList* outputs) {
  CHECK_OK(status);
  for (int i = 0; i < TF_OutputListNumOutputs(outputs); i++) {
    show(label, TF_AbstractTensorGetEagerTensor(TF_OutputListGet(outputs, i), status));
  }
  delete_all(outputs);
}

static Abstract parameter(TF_ExecutionContext* in, int rank) {
  int64_t sizes[] = {2, -1};
  TF_Shape shape = {rank, rank > 0 ? sizes : NULL};
  return TF_AddFunctionParameter(in, TF_FLOAT, shape, status);
}

static void traced(TF_ExecutionContext* eager, const char* name, int rank, Abstract a, Abstract b) {
  TF_ExecutionContext* trace = TF_CreateFunction(name, status);
  Abstract first = parameter(trace, rank), second = parameter(trace, -1);
  TF_OutputList* outputs = model(trace, "node", first, second);
  TF_AbstractFunction* function = TF_FinalizeFunction(trace, outputs, status);
  CHECK_OK(status);
  delete_all(outputs);
  TF_DeleteAbstractTensor(first);
  TF_DeleteAbstractTensor(second);
  TF_ExecutionContextRegisterFunction(eager, function, status);
  TF_DeleteAbstractFunction(function);
  show_all(name, applied(eager, name, NULL, a, b, 2));
}

static void refusals(TF_ExecutionContext* eager, Abstract a) {
  TF_ExecutionContext* trace = TF_CreateFunction("refusals", status);
  TF_AbstractOp* op = TF_NewAbstractOp(trace);
  TF_AbstractOpSetOpName(op, "early", status);
  show_code("a name before the type", status);
  TF_AbstractOpSetOpType(op, "Neg", status);
  TF_AbstractOpSetOpName(op, "named", status);
  show_code("a name after the type", status);
  TF_AbstractOpSetOpName(op, "again", status);
  show_code("a second name", status);
  TF_AbstractOpSetOpType(op, "Abs", status);
  show_code("a second type", status);
  TF_DeleteAbstractOp(op);
  TF_DeleteOutputList(applied(trace, "Neg", "negated", a, NULL, 1));
  show_code("an eager input in a trace", status);
  Abstract x = parameter(trace, 0);
  show_number("a traced tensor as eager", TF_AbstractTensorGetEagerTensor(x, status) != NULL);
  show_number("a trace as eager", TF_ExecutionContextGetTFEContext(trace, status) != NULL);
  TF_DeleteAbstractTensor(x);
  TF_DeleteExecutionContext(trace);

  show_number("an eager parameter", parameter(eager, 0) != NULL);
  TF_OutputList* none = TF_NewOutputList();
  show_number("finalizing eagerly", TF_FinalizeFunction(eager, none, status) != NULL);
  op = TF_NewAbstractOp(eager);
  TF_AbstractOpSetOpType(op, "Absent", status);
  show_code("an unknown type", status);
  TF_AbstractOpSetOpType(op, "Neg", status);
  TF_AbstractOpSetOpName(op, "named", status);
  show_code("an eager name", status);
  TF_DeleteAbstractOp(op);
  TF_DeleteOutputList(none);
  TF_SetTracingImplementation("other", status);
  printf("the known tracers are listed %d\n", strstr(TF_Message(status), "graphdef") != NULL);
  show_code("an unknown tracer", status);
}

int main(void) {
  start();
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TF_ExecutionContext* eager = TF_NewEagerExecutionContext(options, status);
  TFE_DeleteContextOptions(options);
  Abstract a = TF_CreateAbstractTensorFromEagerTensor(real(2), status);
  Abstract b = TF_CreateAbstractTensorFromEagerTensor(real(3), status);
  Abstract m = TF_CreateAbstractTensorFromEagerTensor(matrix(2, 3), status);
  show_all("eager", model(eager, NULL, a, b));
  TF_SetTracingImplementation("graphdef", status);
  traced(eager, "scalar", 0, a, b);
  traced(eager, "partial", 2, m, b);
  printf("in the eager context %d\n",
         TFE_ContextHasFunction(TF_ExecutionContextGetTFEContext(eager, status), "scalar"));
  refusals(eager, a);
  TF_DeleteAbstractTensor(a);
  TF_DeleteAbstractTensor(b);
  TF_DeleteAbstractTensor(m);
  TF_DeleteExecutionContext(eager);
  finish();
}
