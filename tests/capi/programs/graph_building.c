/* Operations, their edges and their shapes. */
#include "graphs.h"

static void edges(void) {
  TF_Graph* graph = TF_NewGraph();
  int64_t dims[] = {-1, 4};
  TF_Output x = placeholder(graph, "x", TF_FLOAT, 2, dims), axis = integer(graph, "axis", 1);
  TF_OperationDescription* description = on_two(graph, "Split", "halves", axis, x);
  TF_SetAttrInt(description, "num_split", 2);
  TF_SetDevice(description, "/device:CPU:0");
  TF_Output halves = finished(description), both[] = {halves, at(halves.oper, 1)};
  TF_Output first = finished(TF_NewOperation(graph, "NoOp", "first"));
  description = TF_NewOperationLocked(graph, "ConcatV2", "joined");
  TF_AddInputList(description, both, 2);
  TF_AddInput(description, axis);
  TF_AddControlInput(description, first.oper);
  TF_Operation* joined = TF_FinishOperationLocked(description, status);
  CHECK_OK(status);
  TF_Output v = variable(graph, "VariableV2", "v", 2);
  binary(graph, "Assign", "assign", v, unary(graph, "Identity", "read", v));
  variable(graph, "VarHandleOp", "handle", 2);
  unary(graph, "Shape", "shape", x);

  size_t position = 0;
  for (TF_Operation* each; (each = TF_GraphNextOperation(graph, &position));) show_operation(each);
  printf("absent: %d\n", TF_GraphOperationByName(graph, "absent") == NULL);
  printf("values %d, ", TF_OperationInputListLength(joined, "values", status));
  printf("output %d\n", TF_OperationOutputListLength(halves.oper, "output", status));
  printf("%d ", TF_OperationInputListLength(joined, "other", status));
  show_code("no such input", status);
  printf("%d ", TF_OperationOutputListLength(joined, "other", status));
  show_code("no such output", status);

  TF_Input consumers[2];
  printf("axis has %d consumers\n", TF_OperationOutputNumConsumers(axis));
  printf("with room for none: %d\n", TF_OperationOutputConsumers(axis, NULL, 0));
  CHECK(TF_OperationOutputConsumers(both[1], consumers, 2) == 1);
  printf("consumer %s:%d\n", TF_OperationName(consumers[0].oper), consumers[0].index);
  TF_Operation* later[2];
  CHECK(TF_OperationGetControlOutputs(first.oper, later, 2) == 1);
  printf("%d after first: %s\n", TF_OperationNumControlOutputs(first.oper),
         TF_OperationName(later[0]));
  show_shape("half", graph, both[1]);
  show_shape("joined", graph, at(joined, 0));
  show_shape("variable", graph, v);
  TF_DeleteGraph(graph);
}

static void refusals(void) {
  TF_Graph* graph = TF_NewGraph();
  float elements[] = {1, 2, 3};
  TF_Output two = constant(graph, "two", floats(2, elements));
  TF_Output three = constant(graph, "three", floats(3, elements)), one = integer(graph, "one", 1);
  show_refusal("unknown op", TF_NewOperation(graph, "NoSuchOp", "a"));
  show_refusal("name in use", on_one(graph, "Neg", "two", two));
  show_refusal("too few inputs", on_one(graph, "AddV2", "a", two));
  show_refusal("too many inputs", on_two(graph, "Neg", "a", two, two));
  show_refusal("mixed dtypes", on_two(graph, "AddV2", "a", two, one));
  show_refusal("dtype not allowed", on_one(graph, "Sigmoid", "a", one));
  show_refusal("shapes", on_two(graph, "AddV2", "a", two, three));
  show_refusal("one for a list", on_one(graph, "AddN", "a", two));
  show_refusal("no attribute", TF_NewOperation(graph, "Placeholder", "a"));
  show_refusal("no reference", on_two(graph, "Assign", "a", two, two));
  TF_OperationDescription* description = TF_NewOperation(graph, "Placeholder", "a");
  TF_SetAttrInt(description, "dtype", 1);
  show_refusal("kind of attribute", description);
  description = on_one(graph, "Neg", "a", two);
  TF_SetAttrType(description, "T", TF_INT32);
  show_refusal("stated dtype", description);
  show_operation(unary(graph, "Neg", "a", two).oper);
  TF_DeleteGraph(graph);
}

static void show_constant(const char* label, TF_Graph* graph, TF_Output output) {
  TF_Tensor* value = NULL;
  if (TF_TryEvaluateConstant(graph, output, &value, status)) show_tensor(label, value);
  else show_code(label, status);
  TF_DeleteTensor(value);
}

static void shapes(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT, -1, NULL);
  show_shape("unknown", graph, x);
  int64_t rows[] = {2, -1}, columns[] = {-1, 3}, other[] = {5, 3};
  TF_GraphSetTensorShape(graph, x, rows, 2, status);
  show_shape("rows", graph, x);
  TF_GraphSetTensorShape(graph, x, columns, 2, status);
  show_shape("merged", graph, x);
  TF_GraphSetTensorShape(graph, x, NULL, -1, status);
  show_shape("kept", graph, x);
  TF_GraphSetTensorShape(graph, x, other, 2, status);
  show_code("contradiction", status);
  TF_GraphGetTensorShape(graph, x, other, 1, status);
  show_code("wrong rank", status);
  TF_Output y = unary(graph, "Neg", "y", x);
  show_shape("downstream", graph, y);
  show_constant("fed", graph, y);
  show_constant("its shape", graph, unary(graph, "Shape", "shape", y));
  TF_Output sum = binary(graph, "AddV2", "sum", scalar(graph, "a", 2), scalar(graph, "b", 3));
  show_constant("sum", graph, sum);
  TF_DeleteGraph(graph);
}

static void ops(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_Buffer *op_def = TF_NewBuffer(), *versions = TF_NewBuffer(), *all = TF_GetAllOpList();
  TF_GraphGetOpDef(graph, "NoSuchOp", op_def, status);
  show_code("no OpDef", status);
  TF_GraphGetOpDef(graph, "MatMul", op_def, status);
  printf("OpDef: %d %d\n", mentions(op_def, "transpose_b"), mentions(op_def, "product"));
  printf("all: %d %d\n", mentions(all, "Conv2D"), mentions(all, "PlaceholderWithDefault"));
  TF_GraphVersions(graph, versions, status);
  printf("first field of the versions: %d\n", *(const uint8_t*)versions->data);
  const char* names[] = {"AddV2", "Const", "RandomUniform", "VarHandleOp", "VariableV2", "While"};
  for (int i = 0; i < COUNT(names); i++) printf("%s %d\n", names[i], TF_OpIsStateful(names[i], status));
  TF_OpIsStateful("NoSuchOp", status);
  show_code("no such op", status);
  scalar(graph, "needle", 1);
  size_t length;
  const char* described = TF_GraphDebugString(graph, &length);
  printf("text: %d %d\n", strlen(described) == length, strstr(described, "needle") != NULL);
  free((void*)described);
  TF_DeleteBuffer(op_def), TF_DeleteBuffer(versions), TF_DeleteBuffer(all);
  TF_DeleteGraph(graph);
  TF_DeleteGraph(NULL);
}

int main(void) {
  status = TF_NewStatus();
  edges();
  refusals();
  shapes();
  ops();
}
