/* A GraphDef, imported with each of the options. */
#include "graphs.h"

static TF_Buffer* frozen(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT, -1, NULL), w = scalar(graph, "w", 3);
  TF_Output first = finished(TF_NewOperation(graph, "NoOp", "first"));
  TF_OperationDescription* description = on_two(graph, "Mul", "y", x, w);
  TF_AddControlInput(description, first.oper);
  TF_ColocateWith(description, w.oper);
  finished(description);
  TF_Buffer* buffer = graph_def_of(graph);
  TF_DeleteGraph(graph);
  return buffer;
}

static TF_Graph* graph;
static TF_Buffer* model;
static TF_ImportGraphDefOptions* options;

static void start_over(const char* prefix) {
  TF_DeleteImportGraphDefOptions(options);
  options = TF_NewImportGraphDefOptions();
  TF_ImportGraphDefOptionsSetPrefix(options, prefix);
}

static void import(const char* label) {
  TF_GraphImportGraphDef(graph, model, options, status);
  show_code(label, status);
}

static void names(void) {
  start_over("");
  import("plain");
  import("again");
  TF_ImportGraphDefOptionsSetUniquifyNames(options, 1);
  import("with new names");
  show_operation(named(graph, "y_1").oper);
  start_over("copy");
  TF_ImportGraphDefOptionsSetDefaultDevice(options, "/device:CPU:0");
  import("with a prefix");
  TF_ImportGraphDefOptionsSetUniquifyPrefix(options, 1);
  TF_ImportGraphDefOptionsSetValidateColocationConstraints(options, 0);
  import("with a new prefix");
  TF_Operation* y = named(graph, "copy_1/y").oper;
  show_operation(y);
  char group[32];
  void* start;
  size_t length;
  TF_OperationGetAttrStringList(y, "_class", &start, &length, 1, group, sizeof group, status);
  printf("colocated: %.*s\n", (int)length, group);
}

static void mappings(void) {
  start_over("mapped");
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, named(graph, "y"));
  TF_ImportGraphDefOptionsAddInputMapping(options, "absent", 2, named(graph, "y"));
  TF_ImportGraphDefOptionsRemapControlDependency(options, "first", named(graph, "w_1").oper);
  TF_ImportGraphDefOptionsAddControlDependency(options, named(graph, "first").oper);
  TF_ImportGraphDefOptionsAddReturnOutput(options, "y", 0);
  TF_ImportGraphDefOptionsAddReturnOutput(options, "x", 0);
  TF_ImportGraphDefOptionsAddReturnOperation(options, "w");
  printf("asked for %d and %d\n", TF_ImportGraphDefOptionsNumReturnOutputs(options),
         TF_ImportGraphDefOptionsNumReturnOperations(options));
  TF_ImportGraphDefResults* results =
      TF_GraphImportGraphDefWithResults(graph, model, options, status);
  CHECK_OK(status);
  int count, *indexes;
  TF_Output* outputs;
  TF_Operation** operations;
  const char** unused;
  TF_ImportGraphDefResultsReturnOutputs(results, &count, &outputs);
  for (int i = 0; i < count; i++) show_operation(outputs[i].oper);
  TF_ImportGraphDefResultsReturnOperations(results, &count, &operations);
  for (int i = 0; i < count; i++) show_operation(operations[i]);
  TF_ImportGraphDefResultsMissingUnusedInputMappings(results, &count, &unused, &indexes);
  for (int i = 0; i < count; i++) printf("unused %s:%d\n", unused[i], indexes[i]);

  float elements[] = {1, 2};
  TF_Tensor* value = floats(2, elements);
  TF_Output x = named(graph, "x");
  TF_Session* session = new_session(graph);
  show_run("chained", session, 1, &x, &value, outputs[0]);
  end_session(session);
  TF_DeleteTensor(value);
  TF_DeleteImportGraphDefResults(results);
}

static void refusals(void) {
  TF_Output output;
  start_over("one");
  TF_ImportGraphDefOptionsAddReturnOutput(options, "y", 0);
  TF_GraphImportGraphDefWithReturnOutputs(graph, model, options, &output, 0, status);
  show_code("no room", status);
  TF_GraphImportGraphDefWithReturnOutputs(graph, model, options, &output, 1, status);
  show_operation(output.oper);
  start_over("bad");
  TF_ImportGraphDefOptionsAddReturnOutput(options, "y", 1);
  TF_GraphImportGraphDefWithReturnOutputs(graph, model, options, &output, 1, status);
  show_code("no such output", status);
  start_over("bad");
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, integer(graph, "integer", 1));
  import("another dtype");
  printf("nothing is left: %d\n", TF_GraphOperationByName(graph, "bad/w") == NULL);
  start_over("a b");
  import("bad prefix");
  start_over("bad");
  TF_DeleteBuffer(model);
  model = TF_NewBufferFromString("\xff\xff", 2);
  import("no GraphDef");
  TF_DeleteBuffer(model);
  /* The node a = Neg(b), of floats, and no node b. */
  const char dangling[] = "\n\x14\n\1a\x12\3Neg\x1a\1b*\7\n\1T\x12\2\x30\1";
  model = TF_NewBufferFromString(dangling, sizeof dangling - 1);
  import("absent input");
}

int main(void) {
  status = TF_NewStatus();
  graph = TF_NewGraph();
  model = frozen();
  names();
  mappings();
  refusals();
  TF_DeleteImportGraphDefOptions(options);
  TF_DeleteBuffer(model);
  TF_DeleteGraph(graph);
}
