/* Short ways to make handles and run ops, on one context and on each thread's own status. */
#include <stdarg.h>

#include "common.h"

#define TASK "/job:localhost/replica:0/task:0"
#define CPU0 TASK "/device:CPU:0"
#define CPU1 TASK "/device:CPU:1"

typedef TFE_TensorHandle* Handle;

static __thread TF_Status* status;
static TFE_Context* context;

static inline TFE_Context* two_cpus(bool is_async, TFE_ContextDevicePlacementPolicy policy) {
  static const char config[] = "\n\7\n\3CPU\20\2"; /* device_count {"CPU": 2} */
  if (!status) status = TF_NewStatus();
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_ContextOptionsSetConfig(options, config, sizeof config - 1, status);
  TFE_ContextOptionsSetAsync(options, is_async);
  TFE_ContextOptionsSetDevicePlacementPolicy(options, policy);
  TFE_Context* made = TFE_NewContext(options, status);
  CHECK_OK(status);
  TFE_DeleteContextOptions(options);
  return made;
}

static inline void start(void) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  context = two_cpus(false, TFE_DEVICE_PLACEMENT_SILENT);
}

static inline void finish(void) {
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
  status = NULL;
}

static inline Handle new_handle(TF_DataType type, int rank, const int64_t* dims,
                                const void* elements) {
  TF_Tensor* tensor = new_tensor(type, rank, dims, elements);
  Handle handle = TFE_NewTensorHandle(tensor, status);
  CHECK_OK(status);
  TF_DeleteTensor(tensor);
  return handle;
}

static inline Handle real(float value) { return new_handle(TF_FLOAT, 0, NULL, &value); }
static inline Handle integer(int32_t value) { return new_handle(TF_INT32, 0, NULL, &value); }
static inline Handle truth(bool value) { return new_handle(TF_BOOL, 0, NULL, &value); }

/* Its elements count up from 1. */
static inline Handle matrix(int64_t rows, int64_t columns) {
  int64_t dims[] = {rows, columns};
  float* elements = (float*)malloc(sizeof(float) * (rows * columns + 1));
  for (int i = 0; i < rows * columns; i++) elements[i] = i + 1;
  Handle handle = new_handle(TF_FLOAT, 2, dims, elements);
  free(elements);
  return handle;
}

/* OP("AddV2", x, y) is an op with those inputs, which stay the caller's. */
#define OP(...) op_with_inputs(__VA_ARGS__, (Handle)NULL)

static inline TFE_Op* op_with_inputs(const char* name, ...) {
  TFE_Op* op = TFE_NewOp(context, name, status);
  CHECK_OK(status);
  va_list inputs;
  va_start(inputs, name);
  for (Handle input; (input = va_arg(inputs, Handle));) {
    TFE_OpAddInput(op, input, status);
    CHECK_OK(status);
  }
  va_end(inputs);
  return op;
}

static inline TFE_Op* on(const char* device, TFE_Op* op) {
  TFE_OpSetDevice(op, device, status);
  CHECK_OK(status);
  return op;
}

static inline TFE_Op* typed(const char* name, TF_DataType type, TFE_Op* op) {
  TFE_OpSetAttrType(op, name, type);
  return op;
}

static inline void set_text(TFE_Op* op, const char* name, const char* text) {
  TFE_OpSetAttrString(op, name, text, strlen(text));
}

/* Runs and deletes an op. It gives null for one that fails or has no output. */
static inline Handle run(TFE_Op* op) {
  Handle output = NULL;
  int count = 1;
  TFE_Execute(op, &output, &count, status);
  TFE_DeleteOp(op);
  return TF_GetCode(status) == TF_OK ? output : NULL;
}

/* The elements of a handle, or else the code of the call that failed to give or to read it. */
static inline void show(const char* label, Handle handle) {
  TF_Tensor* tensor = handle ? TFE_TensorHandleResolve(handle, status) : NULL;
  if (tensor) {
    show_tensor(label, tensor);
  } else {
    show_code(label, status);
  }
  TF_DeleteTensor(tensor);
}

/* Runs and deletes an op, and shows all of its outputs. */
static inline void show_run(const char* label, TFE_Op* op) {
  Handle outputs[8];
  int count = COUNT(outputs);
  TFE_Execute(op, outputs, &count, status);
  TFE_DeleteOp(op);
  if (TF_GetCode(status) != TF_OK || !count) {
    show_code(label, status);
    return;
  }
  for (int i = 0; i < count; i++) {
    show(label, outputs[i]);
    TFE_DeleteTensorHandle(outputs[i]);
  }
}

/* A number that a call returned, with the call's code. */
static inline void show_number(const char* label, int64_t number) {
  printf("%s: %ld, code %d\n", label, (long)number, TF_GetCode(status));
  TF_SetStatus(status, TF_OK, "");
}

static inline void show_device(const char* label, Handle handle) {
  if (handle) {
    printf("%s: on %s, backed by %s\n", label, TFE_TensorHandleDeviceName(handle, status),
           TFE_TensorHandleBackingDeviceName(handle, status));
  } else {
    show_code(label, status);
  }
}

/* Reads the first element of a float32 handle, and deletes the handle. */
static inline float take_real(Handle handle) {
  CHECK_OK(status);
  TF_Tensor* tensor = TFE_TensorHandleResolve(handle, status);
  CHECK_OK(status);
  float value = *(float*)TF_TensorData(tensor);
  TF_DeleteTensor(tensor);
  TFE_DeleteTensorHandle(handle);
  return value;
}

#define PRIVATE_NAME "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

/* The handle of a float32 variable of any shape. */
static inline Handle variable(const char* device, const char* name) {
  TFE_Op* op = typed("dtype", TF_FLOAT, on(device, OP("VarHandleOp")));
  TFE_OpSetAttrShape(op, "shape", NULL, -1, status);
  set_text(op, "shared_name", name);
  return run(op);
}

static inline TFE_Op* reading(Handle resource) {
  return typed("dtype", TF_FLOAT, OP("ReadVariableOp", resource));
}

/* A member of a sum over devices. It waits for the others, for ever if `timeout` is 0. */
static inline TFE_Op* reduction(const char* device, Handle input, int size, int key, float timeout) {
  Handle members = integer(size), name = integer(key);
  TFE_Op* op = on(device, OP("CollectiveReduceV2", input, members, name, name));
  TFE_OpSetAttrInt(op, "Nordering_token", 0);
  TFE_OpSetAttrFloat(op, "timeout_seconds", timeout);
  set_text(op, "merge_op", "Add");
  set_text(op, "final_op", "Id");
  TFE_DeleteTensorHandle(members);
  TFE_DeleteTensorHandle(name);
  return op;
}
