/* A parallel device over two logical CPUs. */
#include "scalars.h"

#define PARALLEL "/job:localhost/replica:0/task:0/device:CUSTOM:7"

static Handle pack(Handle a, Handle b) {
  TFE_Op* op = op_on(PARALLEL, "TPUReplicatedInput", NULL, NULL);
  TFE_OpAddInputList(op, (Handle[]){a, b}, 2, status);
  return result_of(op);
}

static void check_components(Handle packed, float first, float second) {
  TFE_Op* op = op_on(PARALLEL, "TPUReplicatedOutput", packed, NULL);
  TFE_OpSetAttrInt(op, "num_replicas", 2);
  Handle parts[2];
  int count = 2;
  TFE_Execute(op, parts, &count, status);
  CHECK_OK(status);
  CHECK(value_of(parts[0]) == first && value_of(parts[1]) == second);
  TFE_DeleteOp(op);
}

static Handle vector(int64_t size) {
  return TFE_NewTensorHandle(new_tensor(TF_FLOAT, 1, &size, (float[]){1, 2, 3}), status);
}

int main(void) {
  start();
  const char* components[] = {"CPU:0", "CPU:1"};
  KF_RegisterParallelDevice(context, PARALLEL, components, 2, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TFE_SetLogicalCpuDevices(context, 2, NULL, status);
  KF_RegisterParallelDevice(context, PARALLEL, components, 0, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  KF_RegisterParallelDevice(context, "CUSTOM:7", components, 2, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  KF_RegisterParallelDevice(context, PARALLEL, components, 2, status);
  CHECK_OK(status);
  CHECK(TFE_IsCustomDevice(context, PARALLEL));
  KF_RegisterParallelDevice(context, PARALLEL, components, 2, status);
  CHECK_CODE(status, TF_ALREADY_EXISTS);

  Handle x = pack(scalar(2), scalar(3));
  CHECK(strcmp(TFE_TensorHandleDeviceName(x, status), PARALLEL) == 0);
  check_components(result_of(op_on(PARALLEL, "Mul", x, x)), 4, 9);
  CHECK(result_of(op_on("", "Neg", x, NULL)) == NULL);
  CHECK_CODE(status, TF_INTERNAL);
  CHECK(result_of(op_on(PARALLEL, "Mul", x, scalar(1))) == NULL);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  CHECK(TFE_TensorHandleResolve(x, status) == NULL);
  CHECK_CODE(status, TF_UNIMPLEMENTED);
  CHECK(TFE_TensorHandleCopyToDevice(scalar(1), context, PARALLEL, status) == NULL);
  CHECK_CODE(status, TF_UNIMPLEMENTED);

  Handle uneven = pack(vector(2), vector(3));
  CHECK(TFE_TensorHandleNumDims(uneven, status) == 1);
  CHECK(TFE_TensorHandleDim(uneven, 0, status) == -1);
  CHECK_OK(status);
  TFE_DeleteContext(context);
  puts("passed");
}
