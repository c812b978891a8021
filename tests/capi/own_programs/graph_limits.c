/* What keenflow's graphs and sessions refuse, and misuse on which TensorFlow may abort. */
#include "graphs.h"
#include "keenflow/c_api.h"

static TF_Tensor* fetched(TF_Session* session, TF_Output fetch) {
  TF_Tensor* result;
  TF_SessionRun(session, NULL, NULL, NULL, 0, &fetch, &result, 1, NULL, 0, NULL, status);
  return result;
}

static void import(TF_Graph* graph, const TF_Buffer* graph_def, const char* prefix) {
  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  TF_ImportGraphDefOptionsSetPrefix(options, prefix);
  TF_GraphImportGraphDef(graph, graph_def, options, status);
  CHECK_OK(status);
  TF_DeleteImportGraphDefOptions(options);
}

static void misuse(void) {
  TF_Graph *graph = TF_NewGraph(), *other = TF_NewGraph();
  TF_Output x = scalar(graph, "x", 1), foreign = scalar(other, "x", 2);
  TF_Output bad[] = {foreign, at(NULL, 0), at(x.oper, -1), at(x.oper, 1)};
  TF_Session* session = new_session(graph);
  for (int i = 0; i < COUNT(bad); i++) {
    CHECK(!TF_FinishOperation(on_one(graph, "Neg", "y", bad[i]), status));
    CHECK_CODE(status, TF_INVALID_ARGUMENT);
    CHECK(!fetched(session, bad[i]));
    CHECK_CODE(status, i < 2 ? TF_INVALID_ARGUMENT : TF_OUT_OF_RANGE);
    CHECK(TF_GraphGetTensorNumDims(graph, bad[i], status) == -1 && TF_GetCode(status) != TF_OK);
  }
  TF_OperationDescription* description = on_one(graph, "Neg", "y", x);
  TF_SetAttrInt(description, "unheard_of", 1);
  CHECK(!TF_FinishOperation(description, status));
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  CHECK(!TF_FinishOperation(on_one(graph, "Neg", "y:0", x), status));
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TF_Tensor *values[] = {NULL, text("no float")}, *result;
  for (int i = 0; i < 2; i++) {
    TF_SessionRun(session, NULL, &x, values + i, 1, &x, &result, 1, NULL, 0, NULL, status);
    CHECK_CODE(status, TF_INVALID_ARGUMENT);
  }
  TF_SessionRun(session, NULL, NULL, NULL, 0, &x, NULL, 1, NULL, 0, NULL, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);

  TF_Buffer *trace = TF_CreateRunOptions(1), *metadata = TF_NewBuffer();
  TF_SessionRun(session, trace, NULL, NULL, 0, &x, &result, 1, NULL, 0, metadata, status);
  CHECK_CODE(status, TF_UNIMPLEMENTED);
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetTarget(options, "elsewhere");
  CHECK(!TF_NewSession(graph, options, status));
  CHECK_CODE(status, TF_UNIMPLEMENTED);
  end_session(session);
}

static void absent_tensors(void) {
  TF_CheckpointReader* reader = TF_NewCheckpointReader("saving/written/checkpoint/ckpt-1", status);
  CHECK(TF_CheckpointReaderGetVariableNumDims(reader, "absent") == -1);
  CHECK(TF_CheckpointReaderGetVariable(reader, 99) == NULL);
  TF_CheckpointReaderGetVariableShape(reader, "absent", NULL, 0, status);
  CHECK_CODE(status, TF_NOT_FOUND);
  TF_DeleteCheckpointReader(reader);
}

static void absent_ops(void) {
  /* The one node a = Unheard(). */
  TF_Buffer* graph_def = TF_NewBufferFromString("\n\x0c\n\1a\x12\7Unheard", 14);
  TF_Graph* graph = TF_NewGraph();
  import(graph, graph_def, "");
  TF_Session* session = new_session(graph);
  CHECK(fetched(session, scalar(graph, "b", 1)));
  CHECK(!fetched(session, named(graph, "a")));
  CHECK(TF_GetCode(status) == TF_NOT_FOUND && strstr(TF_Message(status), "Unheard"));
  end_session(session);
}

static void files(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output path = constant(graph, "path", text("saving/written/model/assets/note.txt"));
  TF_Output own = unary(graph, "ReadFile", "read", path);
  TF_Buffer* graph_def = graph_def_of(graph);
  import(graph, graph_def, "foreign");
  KF_GraphTrustFiles(graph, 1);
  import(graph, graph_def, "trusted");
  TF_Session* session = new_session(graph);
  CHECK(fetched(session, own) && fetched(session, named(graph, "trusted/read")));
  CHECK(!fetched(session, named(graph, "foreign/read")));
  CHECK_CODE(status, TF_PERMISSION_DENIED);
  end_session(session);
}

static void memory_is_not_shared_with_state(void) {
  TF_Graph* graph = TF_NewGraph();
  float elements[] = {1, 2};
  TF_Output v = variable(graph, "VariableV2", "v", 2), x = placeholder(graph, "x", TF_FLOAT, -1, NULL);
  TF_Output kept[] = {v, constant(graph, "c", floats(2, elements))};
  const TF_Operation* assign = binary(graph, "Assign", "assign", v, x).oper;
  TF_Session* session = new_session(graph);
  for (int turn = 0; turn < 5; turn++) {
    TF_Tensor* value = floats(2, elements);
    TF_SessionRun(session, NULL, &x, &value, 1, NULL, NULL, 0, &assign, 1, NULL, status);
    CHECK_OK(status);
    *(float*)TF_TensorData(value) = 9;
    for (int i = 0; i < 4; i++) {
      float* found = (float*)TF_TensorData(fetched(session, kept[i % 2]));
      CHECK(*found == 1);
      *found = 9;
    }
  }
  end_session(session);
}

static void a_gradient_sees_the_forward_draw(void) {
  TF_Graph* graph = TF_NewGraph();
  int32_t size = 1;
  int64_t rank = 1;
  TF_Output shape = constant(graph, "shape", new_tensor(TF_INT32, 1, &rank, &size));
  TF_OperationDescription* description = on_one(graph, "RandomUniform", "draw", shape);
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  TF_Output fetches[2] = {finished(description)}, x = scalar(graph, "x", 3);
  TF_Output y = binary(graph, "Mul", "y", x, fetches[0]);
  TF_AddGradients(graph, &y, 1, &x, 1, NULL, status, fetches + 1);
  CHECK_OK(status);
  TF_Session* session = new_session(graph);
  TF_Tensor* results[2];
  TF_SessionRun(session, NULL, NULL, NULL, 0, fetches, results, 2, NULL, 0, NULL, status);
  CHECK_OK(status);
  CHECK(*(float*)TF_TensorData(results[0]) == *(float*)TF_TensorData(results[1]));
  end_session(session);
}

int main(void) {
  status = TF_NewStatus();
  misuse();
  absent_tensors();
  absent_ops();
  files();
  memory_is_not_shared_with_state();
  a_gradient_sees_the_forward_draw();
  printf("passed\n");
}
