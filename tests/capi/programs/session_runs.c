/* Feeds, fetches, targets, state and threads. */
#include <pthread.h>

#include "graphs.h"

static const float elements[] = {1, 2, 3, 4};

static void feeds(void) {
  TF_Graph* graph = TF_NewGraph();
  int64_t size = 2;
  TF_Output x = placeholder(graph, "x", TF_FLOAT, 1, &size), ten = scalar(graph, "ten", 10);
  TF_Output product = binary(graph, "Mul", "product", x, ten);
  TF_Session* session = new_session(graph);
  TF_Output y = unary(graph, "Neg", "later_than_the_session", product), twice[] = {x, x};
  TF_Output three = constant(graph, "three", floats(3, elements));
  TF_Output unknown = placeholder(graph, "unknown", TF_FLOAT, -1, NULL);
  TF_Output sum = binary(graph, "AddV2", "sum", unknown, three);
  TF_Output word = placeholder(graph, "word", TF_STRING, 0, NULL);
  TF_Output doubled = binary(graph, "Add", "doubled", word, word);
  TF_DeleteGraph(graph);

  TF_Tensor *pair[] = {floats(2, elements), floats(2, elements)}, *four = floats(4, elements);
  TF_Tensor* string = text("longer than what fits in a small string");
  for (int i = 0; i < 5; i++) {
    ((float*)TF_TensorData(pair[0]))[0] = i;
    show_run("refilled", session, 1, &x, pair, y);
  }
  show_run("another shape", session, 1, &x, &four, y);
  show_run("fed in the middle", session, 1, &product, &four, y);
  show_run("strings", session, 1, &word, &string, doubled);
  show_fetch("not fed", session, y);
  show_run("fed twice", session, 2, twice, pair, y);
  show_run("shapes", session, 1, &unknown, &four, sum);
  show_fetch("no such output", session, at(ten.oper, 1));
  TF_SessionRun(session, NULL, NULL, NULL, 0, NULL, NULL, 0, NULL, 0, NULL, status);
  show_code("nothing to do", status);

  TF_Output fetches[] = {three, y, three};
  TF_Tensor* results[3];
  TF_Buffer *options = TF_CreateRunOptions(0), *metadata = TF_NewBuffer();
  TF_SessionRun(session, options, &x, pair, 1, fetches, results, 3, NULL, 0, metadata, status);
  CHECK_OK(status);
  for (int i = 0; i < 3; i++) show_tensor("several", results[i]), TF_DeleteTensor(results[i]);
  TF_DeleteBuffer(options), TF_DeleteBuffer(metadata);
  options = TF_NewBufferFromString("\xff", 1);
  TF_SessionRun(session, options, NULL, NULL, 0, &ten, results, 1, NULL, 0, NULL, status);
  show_code("bad options", status);
  TF_DeleteBuffer(options);
  show_buffer("full trace", TF_CreateRunOptions(1));

  TF_CloseSession(session, status);
  show_fetch("closed", session, ten);
  end_session(session);
  TF_DeleteSession(NULL, status);
  TF_DeleteTensor(pair[0]), TF_DeleteTensor(pair[1]), TF_DeleteTensor(four), TF_DeleteTensor(string);
}

static void state(const char* op, const char* assign, const char* add) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output v = variable(graph, op, "v", 2), value = constant(graph, "value", floats(2, elements));
  TF_Output start = binary(graph, assign, "start", v, value), read = v;
  TF_Output step = binary(graph, add, "step", v, value);
  if (TF_OperationOutputType(v) == TF_RESOURCE) {
    TF_OperationDescription* description = on_one(graph, "ReadVariableOp", "read", v);
    TF_SetAttrType(description, "dtype", TF_FLOAT);
    read = finished(description);
  }
  TF_Output negated = unary(graph, "Neg", "negated", read);
  TF_Session *session = new_session(graph), *other = new_session(graph);
  show_fetch("unset", session, negated);
  run_target(session, start);
  for (int i = 0; i < 6; i++) run_target(session, step);
  show_fetch(op, session, read);
  show_fetch("in another session", other, negated);
  run_target(session, start);
  show_fetch("set again", session, read);
  end_session(session), end_session(other);
  TF_DeleteGraph(graph);
}

static TF_Session* shared;
static TF_Output shared_x, shared_y;

static void* work(void* total) {
  TF_Status* own = TF_NewStatus();
  for (int i = 1; i <= 200; i++) {
    TF_Tensor *value = floats(1 + i % 4, elements), *result;
    TF_SessionRun(shared, NULL, &shared_x, &value, 1, &shared_y, &result, 1, NULL, 0, NULL, own);
    CHECK_OK(own);
    *(float*)total += *(float*)TF_TensorData(result);
    TF_DeleteTensor(value), TF_DeleteTensor(result);
  }
  TF_DeleteStatus(own);
  return NULL;
}

static void threads(void) {
  TF_Graph* graph = TF_NewGraph();
  shared_x = placeholder(graph, "x", TF_FLOAT, -1, NULL);
  TF_Output squares = unary(graph, "Square", "squares", shared_x);
  shared_y = binary(graph, "Sum", "y", squares, integer(graph, "axis", 0));
  shared = new_session(graph);
  pthread_t workers[4];
  float totals[4] = {0};
  for (int i = 0; i < 4; i++) pthread_create(workers + i, NULL, work, totals + i);
  for (int i = 0; i < 4; i++) pthread_join(workers[i], NULL), printf("total %g\n", totals[i]);
  end_session(shared);
  TF_DeleteGraph(graph);
}

static void devices(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetConfig(options, "\xff", 1, status);
  show_code("bad config", status);
  TF_Buffer* config = TF_CreateConfig(0, 1, 2);
  TF_SetConfig(options, config->data, config->length, status);
  TF_SetTarget(options, "");
  TF_Session* session = TF_NewSession(graph, options, status);
  CHECK_OK(status);
  TF_DeviceList* list = TF_SessionListDevices(session, status);
  for (int i = 0; i < TF_DeviceListCount(list); i++) {
    const char* name = TF_DeviceListName(list, i, status);
    if (strstr(name, "CPU")) printf("%s\n", name);
  }
  TF_DeleteDeviceList(list), TF_DeleteBuffer(config), TF_DeleteSessionOptions(options);
  end_session(session);
  TF_DeleteGraph(graph);
}

int main(void) {
  status = TF_NewStatus();
  feeds();
  state("VariableV2", "Assign", "AssignAdd");
  state("VarHandleOp", "AssignVariableOp", "AssignAddVariableOp");
  threads();
  devices();
}
