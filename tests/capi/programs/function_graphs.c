/* Functions made from graphs, and run by contexts and by other graphs. */
#include "graphs.h"

static TF_Function* from(TF_Graph* graph, const char* name, int count, const TF_Output* inputs,
                         TF_Output output) {
  return TF_GraphToFunction(graph, name, 0, -1, NULL, count, inputs, 1, &output, NULL, NULL, NULL,
                            status);
}

static TF_Function* of_one_op(const char* name, const char* op) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "In/X", TF_FLOAT, -1, NULL);
  TF_Function* function = from(graph, name, 1, &x, unary(graph, op, "y", x));
  CHECK_OK(status);
  TF_DeleteGraph(graph);
  return function;
}

static void show_call(TFE_Context* context, const char* name, TF_Tensor* argument) {
  TFE_TensorHandle *input = TFE_NewTensorHandle(argument, status), *outputs[2];
  TFE_Op* op = TFE_NewOp(context, name, status);
  CHECK_OK(status);
  TFE_OpAddInput(op, input, status);
  int count = 2;
  TFE_Execute(op, outputs, &count, status);
  CHECK_OK(status);
  for (int i = 0; i < count; i++) {
    TF_Tensor* result = TFE_TensorHandleResolve(outputs[i], status);
    show_tensor(name, result);
    TF_DeleteTensor(result), TFE_DeleteTensorHandle(outputs[i]);
  }
  TFE_DeleteOp(op), TFE_DeleteTensorHandle(input);
}

static void in_a_context(TF_Tensor* argument) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT, -1, NULL), axis = integer(graph, "axis", 0);
  TF_Output negated = unary(graph, "Neg", "negated", x);
  TF_OperationDescription* description = on_two(graph, "Split", "halves", axis, negated);
  TF_SetAttrInt(description, "num_split", 2);
  TF_Output outputs[] = {at(finished(description).oper, 1), negated}, twice[] = {x, x};
  const TF_Operation* body[] = {outputs[0].oper, axis.oper};
  const char *names[] = {"half", "same"}, *repeated[] = {"half", "half"};
  TF_Function* part = TF_GraphToFunction(graph, "part", 0, 2, body, 1, &negated, 2, outputs, names,
                                         NULL, "needle", status);
  CHECK_OK(status);
  TF_Function* hashed = TF_GraphToFunction(graph, "whole", 1, -1, NULL, 1, &x, 1, outputs, NULL,
                                           NULL, NULL, status);
  const char* name = TF_FunctionName(hashed);
  printf("%s, %.6s and more: %d\n", TF_FunctionName(part), name, strlen(name) > 6);
  CHECK(!from(graph, "bad", 2, twice, negated));
  show_code("repeated input", status);
  CHECK(!TF_GraphToFunction(graph, "bad", 0, 1, body, 1, &negated, 1, outputs, NULL, NULL, NULL,
                            status));
  show_code("fed from outside", status);
  CHECK(!TF_GraphToFunction(graph, "bad", 0, -1, NULL, 1, &x, 2, outputs, repeated, NULL, NULL,
                            status));
  show_code("repeated name", status);
  CHECK(!from(graph, "bad", 1, outputs, negated));
  show_code("one of several outputs", status);
  CHECK(!from(graph, "bad", 1, &x, at(x.oper, 3)));
  show_code("no such output", status);
  TF_DeleteGraph(graph);

  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_Context* context = TFE_NewContext(options, status);
  TFE_ContextAddFunction(context, part, status);
  CHECK_OK(status);
  TF_DeleteFunction(part), TF_DeleteFunction(hashed), TF_DeleteFunction(NULL);
  show_call(context, "part", argument);
  TF_Function* copy = TFE_ContextGetFunction(context, "part", status);
  TF_Buffer* function_def = TF_NewBuffer();
  TF_FunctionToFunctionDef(copy, function_def, status);
  printf("%s has its description: %d\n", TF_FunctionName(copy), mentions(function_def, "needle"));
  CHECK(!TFE_ContextGetFunction(context, "absent", status));
  show_code("absent", status);
  TF_DeleteBuffer(function_def), TF_DeleteFunction(copy);
  TFE_DeleteContext(context), TFE_DeleteContextOptions(options);
}

static void as_messages(void) {
  TF_Function* function = of_one_op("negate", "Neg");
  TF_Buffer *function_def = TF_NewBuffer(), *value = TF_NewBuffer();
  TF_FunctionSetAttrValueProto(function, "_noinline", "\x28\x01", 2, status);
  TF_FunctionSetAttrValueProto(function, "_bad", "\xff", 1, status);
  show_code("bad value", status);
  TF_FunctionToFunctionDef(function, function_def, status);
  printf("names: %d %d\n", mentions(function_def, "in_x"), mentions(function_def, ":y:0"));
  TF_Function* copy = TF_FunctionImportFunctionDef(function_def->data, function_def->length, status);
  TF_FunctionGetAttrValueProto(copy, "_absent", value, status);
  show_code("absent attribute", status);
  TF_FunctionGetAttrValueProto(copy, "_noinline", value, status);
  show_buffer(TF_FunctionName(copy), value);
  CHECK(!TF_FunctionImportFunctionDef("\xff", 1, status));
  show_code("bad FunctionDef", status);
  size_t length;
  char* described = TF_FunctionDebugString(copy, &length);
  printf("text: %d %d\n", strlen(described) == length, strstr(described, "negate") != NULL);
  free(described);
  TF_DeleteBuffer(function_def), TF_DeleteFunction(function), TF_DeleteFunction(copy);
}

static void in_a_graph(TF_Tensor* argument) {
  TF_Graph *graph = TF_NewGraph(), *other = TF_NewGraph();
  TF_Function *negate = of_one_op("negate", "Neg"), *square = of_one_op("square", "Square");
  TF_Function *impostor = of_one_op("negate", "Abs"), *spare = of_one_op("spare", "Abs");
  TF_GraphCopyFunction(graph, negate, NULL, status);
  TF_GraphCopyFunction(graph, negate, NULL, status);
  show_code("the same again", status);
  TF_GraphCopyFunction(graph, impostor, NULL, status);
  show_code("another body", status);
  TF_Function* copies[2];
  printf("got %d: ", TF_GraphGetFunctions(graph, copies, 2, status));
  printf("%s\n", TF_FunctionName(copies[0]));
  TF_GraphCopyFunction(graph, spare, square, status);
  printf("%d functions\n", TF_GraphNumFunctions(graph));

  TF_Output x = placeholder(graph, "x", TF_FLOAT, -1, NULL);
  TF_Output negated = unary(graph, "negate", "by_name", x);
  TF_Output choice = placeholder(graph, "choice", TF_BOOL, 0, NULL);
  TF_OperationDescription* description = on_one(graph, "If", "chosen", choice);
  TF_DataType type = TF_FLOAT;
  TF_AddInputList(description, &negated, 1);
  TF_SetAttrTypeList(description, "Tout", &type, 1);
  TF_SetAttrFuncName(description, "then_branch", "square", 6);
  TF_SetAttrFuncName(description, "else_branch", "negate", 6);
  show_operation(finished(description).oper);

  TF_Buffer* graph_def = graph_def_of(graph);
  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  TF_GraphImportGraphDef(other, graph_def, options, status);
  CHECK_OK(status);
  TF_Session* session = new_session(other);
  for (uint8_t holds = 0; holds < 2; holds++) {
    TF_Output feeds[] = {named(other, "x"), named(other, "choice")};
    TF_Tensor* values[] = {argument, new_tensor(TF_BOOL, 0, NULL, &holds)};
    show_run("chosen", session, 2, feeds, values, named(other, "chosen"));
    TF_DeleteTensor(values[1]);
  }
  TF_GraphRemoveFunction(graph, "spare", status);
  printf("%d functions\n", TF_GraphNumFunctions(graph));
  TF_GraphRemoveFunction(graph, "spare", status);
  show_code("removed twice", status);
  end_session(session);
  TF_DeleteImportGraphDefOptions(options), TF_DeleteBuffer(graph_def);
  TF_Function* all[] = {negate, square, impostor, spare, copies[0]};
  for (int i = 0; i < COUNT(all); i++) TF_DeleteFunction(all[i]);
  TF_DeleteGraph(graph), TF_DeleteGraph(other);
}

static void with_effects(TF_Tensor* argument) {
  TF_Graph *body = TF_NewGraph(), *graph = TF_NewGraph();
  TF_Output inputs[] = {placeholder(body, "handle", TF_RESOURCE, -1, NULL),
                        placeholder(body, "value", TF_FLOAT, -1, NULL)};
  const TF_Operation* write = binary(body, "AssignVariableOp", "write", inputs[0], inputs[1]).oper;
  const char* name = "written";
  TF_Function* function = TF_GraphToFunctionWithControlOutputs(
      body, "store", 0, -1, NULL, 2, inputs, 0, NULL, NULL, 1, &write, &name, NULL, NULL, status);
  CHECK_OK(status);
  TF_GraphCopyFunction(graph, function, NULL, status);
  TF_Output handle = variable(graph, "VarHandleOp", "v", 2);
  TF_Output x = placeholder(graph, "x", TF_FLOAT, -1, NULL);
  TF_Output call = binary(graph, "store", "call", handle, x);
  TF_OperationDescription* description = on_one(graph, "ReadVariableOp", "read", handle);
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  TF_AddControlInput(description, call.oper);
  TF_Output read = finished(description);
  TF_Session* session = new_session(graph);
  show_run("stored", session, 1, &x, &argument, read);
  end_session(session);
  TF_DeleteFunction(function), TF_DeleteGraph(body), TF_DeleteGraph(graph);
}

int main(void) {
  status = TF_NewStatus();
  float elements[] = {3, -4};
  TF_Tensor* argument = floats(2, elements);
  in_a_context(argument);
  as_messages();
  in_a_graph(argument);
  with_effects(argument);
  TF_DeleteTensor(argument);
}
