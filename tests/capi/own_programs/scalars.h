/* Float scalars in one context, for the programs that test what only keenflow exports. */
#include "common.h"
#include "keenflow/c_api.h"

typedef TFE_TensorHandle* Handle;

static TF_Status* status;
static TFE_Context* context;

static inline void start(void) {
  status = TF_NewStatus();
  context = TFE_NewContext(TFE_NewContextOptions(), status);
  CHECK_OK(status);
}

static inline Handle scalar(float value) {
  return TFE_NewTensorHandleFromScalar(TF_FLOAT, &value, sizeof value, status);
}

static inline float value_of(Handle handle) {
  TF_Tensor* tensor = TFE_TensorHandleResolve(handle, status);
  CHECK_OK(status);
  float value = *(float*)TF_TensorData(tensor);
  TF_DeleteTensor(tensor);
  return value;
}

static inline TFE_Op* op_on(const char* device, const char* name, Handle a, Handle b) {
  TFE_Op* op = TFE_NewOp(context, name, status);
  CHECK_OK(status);
  TFE_OpSetDevice(op, device, status);
  if (a) TFE_OpAddInput(op, a, status);
  if (b) TFE_OpAddInput(op, b, status);
  return op;
}

/* Null if the op fails, or has no output. */
static inline Handle result_of(TFE_Op* op) {
  Handle result = NULL;
  int count = 1;
  TFE_Execute(op, &result, &count, status);
  TFE_DeleteOp(op);
  return result;
}

static inline Handle apply(const char* name, Handle a, Handle b) {
  Handle result = result_of(op_on("", name, a, b));
  CHECK_OK(status);
  return result;
}
