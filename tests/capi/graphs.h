/* What the programs that build and run graphs share. It is both C and C++. */
#include "common.h"

static TF_Status* status;

static inline TF_Output at(TF_Operation* operation, int index) {
  TF_Output output = {operation, index};
  return output;
}

static inline TF_Output named(TF_Graph* graph, const char* name) {
  TF_Operation* operation = TF_GraphOperationByName(graph, name);
  check_at(operation != NULL, name, __FILE__, __LINE__);
  return at(operation, 0);
}

static inline TF_Output finished(TF_OperationDescription* description) {
  TF_Operation* operation = TF_FinishOperation(description, status);
  CHECK_OK(status);
  return at(operation, 0);
}

static inline void show_refusal(const char* label, TF_OperationDescription* description) {
  CHECK(TF_FinishOperation(description, status) == NULL);
  show_code(label, status);
}

static inline TF_Tensor* floats(int count, const float* elements) {
  int64_t size = count;
  return new_tensor(TF_FLOAT, 1, &size, elements);
}

static inline TF_Tensor* text(const char* characters) {
  TF_Tensor* tensor = TF_AllocateTensor(TF_STRING, NULL, 0, sizeof(TF_TString));
  TF_StringInit((TF_TString*)TF_TensorData(tensor));
  TF_StringCopy((TF_TString*)TF_TensorData(tensor), characters, strlen(characters));
  return tensor;
}

/* It deletes the tensor. */
static inline TF_Output constant(TF_Graph* graph, const char* name, TF_Tensor* value) {
  TF_OperationDescription* description = TF_NewOperation(graph, "Const", name);
  TF_SetAttrTensor(description, "value", value, status);
  TF_SetAttrType(description, "dtype", TF_TensorType(value));
  TF_DeleteTensor(value);
  return finished(description);
}

static inline TF_Output scalar(TF_Graph* graph, const char* name, float value) {
  return constant(graph, name, new_tensor(TF_FLOAT, 0, NULL, &value));
}

static inline TF_Output integer(TF_Graph* graph, const char* name, int32_t value) {
  return constant(graph, name, new_tensor(TF_INT32, 0, NULL, &value));
}

static inline TF_Output as_list(TF_Graph* graph, const char* name, const char* word) {
  TF_Tensor* tensor = text(word);
  int64_t one = 1;
  TF_SetShape(tensor, &one, 1);
  return constant(graph, name, tensor);
}

static inline TF_Output placeholder(TF_Graph* graph, const char* name, TF_DataType type, int rank,
                                    const int64_t* dims) {
  TF_OperationDescription* description = TF_NewOperation(graph, "Placeholder", name);
  TF_SetAttrType(description, "dtype", type);
  if (rank >= 0) TF_SetAttrShape(description, "shape", dims, rank);
  return finished(description);
}

static inline TF_OperationDescription* on_one(TF_Graph* graph, const char* op, const char* name,
                                              TF_Output x) {
  TF_OperationDescription* description = TF_NewOperation(graph, op, name);
  TF_AddInput(description, x);
  return description;
}

static inline TF_OperationDescription* on_two(TF_Graph* graph, const char* op, const char* name,
                                              TF_Output x, TF_Output y) {
  TF_OperationDescription* description = on_one(graph, op, name, x);
  TF_AddInput(description, y);
  return description;
}

static inline TF_Output unary(TF_Graph* graph, const char* op, const char* name, TF_Output x) {
  return finished(on_one(graph, op, name, x));
}

static inline TF_Output binary(TF_Graph* graph, const char* op, const char* name, TF_Output x,
                               TF_Output y) {
  return finished(on_two(graph, op, name, x, y));
}

/* `op` is VariableV2 or VarHandleOp. */
static inline TF_Output variable(TF_Graph* graph, const char* op, const char* name, int64_t size) {
  TF_OperationDescription* description = TF_NewOperation(graph, op, name);
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  TF_SetAttrShape(description, "shape", &size, 1);
  TF_SetAttrString(description, "shared_name", name, strlen(name));
  return finished(description);
}

static inline TF_Session* new_session(TF_Graph* graph) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session = TF_NewSession(graph, options, status);
  CHECK_OK(status);
  TF_DeleteSessionOptions(options);
  return session;
}

static inline void end_session(TF_Session* session) {
  TF_CloseSession(session, status);
  CHECK_OK(status);
  TF_DeleteSession(session, status);
  CHECK_OK(status);
}

/* Shows the tensor, or else the code. */
static inline void show_run(const char* label, TF_Session* session, int count,
                            const TF_Output* feeds, TF_Tensor* const* values, TF_Output fetch) {
  TF_Tensor* result = (TF_Tensor*)label;
  TF_SessionRun(session, NULL, feeds, values, count, &fetch, &result, 1, NULL, 0, NULL, status);
  check_at(!result == (TF_GetCode(status) != TF_OK), TF_Message(status), __FILE__, __LINE__);
  if (result) show_tensor(label, result);
  else show_code(label, status);
  TF_DeleteTensor(result);
}

static inline void show_fetch(const char* label, TF_Session* session, TF_Output fetch) {
  show_run(label, session, 0, NULL, NULL, fetch);
}

static inline void run_target(TF_Session* session, TF_Output target) {
  const TF_Operation* operation = target.oper;
  TF_SessionRun(session, NULL, NULL, NULL, 0, NULL, NULL, 0, &operation, 1, NULL, status);
}

static inline void show_shape(const char* label, TF_Graph* graph, TF_Output output) {
  int64_t dims[8];
  int rank = TF_GraphGetTensorNumDims(graph, output, status);
  CHECK_OK(status);
  TF_GraphGetTensorShape(graph, output, dims, rank, status);
  CHECK_OK(status);
  printf("%s: rank %d", label, rank);
  for (int i = 0; i < rank; i++) printf(" %ld", (long)dims[i]);
  printf("\n");
}

static inline void show_operation(TF_Operation* operation) {
  TF_Output inputs[8];
  TF_Operation* controls[8];
  printf("%s = %s on '%s' (", TF_OperationName(operation), TF_OperationOpType(operation),
         TF_OperationDevice(operation));
  TF_OperationAllInputs(operation, inputs, TF_OperationNumInputs(operation));
  for (int i = 0; i < TF_OperationNumInputs(operation); i++) {
    TF_Input input = {operation, i};
    TF_Output source = TF_OperationInput(input);
    CHECK(source.oper == inputs[i].oper && source.index == inputs[i].index);
    printf(" %s:%d/%d", TF_OperationName(source.oper), source.index, TF_OperationInputType(input));
  }
  int count = TF_OperationGetControlInputs(operation, controls, COUNT(controls));
  CHECK(count == TF_OperationNumControlInputs(operation));
  for (int i = 0; i < count; i++) printf(" ^%s", TF_OperationName(controls[i]));
  printf(" ) ->");
  for (int i = 0; i < TF_OperationNumOutputs(operation); i++) {
    printf(" %d", TF_OperationOutputType(at(operation, i)));
  }
  printf("\n");
}

/* It deletes the buffer. */
static inline void show_buffer(const char* label, TF_Buffer* buffer) {
  printf("%s:", label);
  for (size_t i = 0; i < buffer->length; i++) printf(" %02x", ((const uint8_t*)buffer->data)[i]);
  printf("\n");
  TF_DeleteBuffer(buffer);
}

static inline bool mentions(const TF_Buffer* buffer, const char* word) {
  size_t size = strlen(word);
  for (size_t i = 0; i + size <= buffer->length; i++) {
    if (!memcmp((const char*)buffer->data + i, word, size)) return true;
  }
  return false;
}

static inline TF_Buffer* graph_def_of(TF_Graph* graph) {
  TF_Buffer* buffer = TF_NewBuffer();
  TF_GraphToGraphDef(graph, buffer, status);
  CHECK_OK(status);
  return buffer;
}
