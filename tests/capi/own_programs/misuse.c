/* Bad arguments and null hooks, on most of which TensorFlow aborts, give a status. */
#include "eager.h"
#include "relay.h"
#include "tensorflow/c/eager/dlpack.h"

#define FAILS(code, holds)          \
  do {                              \
    TF_SetStatus(status, TF_OK, ""); \
    CHECK(holds);                   \
    CHECK_CODE(status, code);       \
  } while (0)
#define REJECTED(holds) FAILS(TF_INVALID_ARGUMENT, holds)

static int released;
static void release(void* data, size_t size, void* unused) { released++; }

static void tensors(Handle x) {
  int64_t negative = -2, huge[] = {1LL << 40, 1LL << 40}, two = 2;
  float data[2];
  CHECK(!TF_AllocateTensor(TF_FLOAT, &negative, 1, 8));
  CHECK(!TF_AllocateTensor(TF_FLOAT, NULL, 1, 8));
  CHECK(!TF_AllocateTensor(TF_FLOAT, &two, 1, SIZE_MAX));
  CHECK(!TF_AllocateTensor(99, &two, 1, 8));
  CHECK(!TF_NewTensor(TF_FLOAT, huge, 2, data, 8, release, NULL));
  CHECK(!TF_NewTensor(TF_FLOAT, &two, 1, NULL, 8, release, NULL));
  CHECK(!TF_NewTensor(TF_FLOAT, &two, -1, data, 8, release, NULL));
  REJECTED(!TFE_NewTensorHandleFromDeviceMemory(context, CPU0, TF_FLOAT, &two, 1, data, 4, release,
                                                NULL, status));
  CHECK(!TF_NewTensor(TF_FLOAT, NULL, 1, data, 8, release, NULL));
  REJECTED(!TFE_NewTensorHandleFromDeviceMemory(context, CPU0, TF_FLOAT, NULL, 1, data, 8, release,
                                                NULL, status));
  CHECK(released == 6);
  FAILS(TF_RESOURCE_EXHAUSTED, !TFE_AllocateHostTensor(context, TF_FLOAT, huge, 2, status));
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, NULL, 0, 4);
  CHECK(TF_Dim(tensor, 0) == -1);
  TF_SetShape(tensor, &two, 1);
  REJECTED(!TFE_NewTensorHandle(tensor, status));
  TF_DeleteTensor(tensor);
  REJECTED(!TFE_NewTensorHandle(NULL, status));
  REJECTED(TFE_TensorHandleDim(x, 0, status) == -1);

  Handle v = variable(CPU0, PRIVATE_NAME), text = run(OP("AsString", x));
  REJECTED(!TFE_TensorHandleDevicePointer(v, status));
  REJECTED(!TFE_TensorHandleDevicePointer(text, status));
  REJECTED(!TFE_HandleToDLPack(text, status));
  REJECTED(!TFE_HandleToDLPack(NULL, status));
  REJECTED(!TFE_HandleFromDLPack(NULL, status, context));
  FAILS(TF_FAILED_PRECONDITION, !run(reading(v)));
  Handle members[] = {v, NULL};
  for (int count = -1; count < 3; count++) {
    if (count != 1) REJECTED(!TFE_CreatePackedTensorHandle(context, members, &count, status));
  }
}

static void ops(Handle x) {
  REJECTED(!TFE_NewOp(NULL, "Neg", status));
  REJECTED(!TFE_NewOp(context, NULL, status));
  FAILS(TF_NOT_FOUND, !TFE_NewOp(context, "\xff", status));
  REJECTED(!TFE_NewContext(NULL, status));
  TFE_Op* op = OP("AddN");
  Handle members[] = {x, NULL}, output;
  int room = -1;
  REJECTED((TFE_OpAddInput(op, NULL, status), true));
  REJECTED((TFE_OpAddInputList(op, members, 2, status), true));
  REJECTED((TFE_OpAddInputList(op, members, -1, status), true));
  REJECTED(!TFE_OpGetFlatInput(op, 0, status));
  TFE_OpAddInputList(op, members, 1, status);
  REJECTED((TFE_Execute(op, &output, &room, status), true));
  REJECTED((TFE_Execute(op, &output, NULL, status), true));
  CHECK(take_real(run(op)) == 3);
  REJECTED(!run(typed("DstT", 99, OP("Cast", x))));
  op = OP("Squeeze", x);
  TFE_OpSetAttrIntList(op, "squeeze_dims", NULL, -1);
  REJECTED(!run(op));
  REJECTED(!run(OP("Const")));
  REJECTED(!run(OP("If")));
  REJECTED(!run(OP("While", x)));
}

static bool failing_pin(const TFE_Op* op, TF_Status* outcome) {
  TF_SetStatus(outcome, TF_ABORTED, "no answer");
  return true;
}

static void giving_nothing(const TFE_Op* op, int* count, Handle* outputs, TF_Status* outcome,
                           void* info) {}

static void custom_devices(Handle x) {
  TFE_CustomDevice none = {TFE_CUSTOM_DEVICE_VERSION};
  TFE_RegisterCustomDevice(context, none, CUSTOM0, NULL, status);
  CHECK_OK(status);
  FAILS(TF_UNIMPLEMENTED, !TFE_TensorHandleCopyToDevice(x, context, CUSTOM0, status));
  FAILS(TF_UNIMPLEMENTED, !run(on(CUSTOM0, OP("Neg", x))));
  TFE_CustomDeviceTensorHandle mute = {TFE_CUSTOM_DEVICE_VERSION};
  Handle handle = TFE_NewCustomDeviceTensorHandle(context, CUSTOM0, TF_FLOAT, NULL, mute, status);
  FAILS(TF_UNIMPLEMENTED, TFE_TensorHandleNumDims(handle, status) == -1);
  FAILS(TF_UNIMPLEMENTED, !TFE_TensorHandleResolve(handle, status));
  TFE_DeleteTensorHandle(handle);

  Relay relay = {CUSTOM1};
  TFE_CustomDevice hooks = relay_hooks();
  hooks.shall_pin_to_this_device = failing_pin;
  hooks.execute = giving_nothing;
  TFE_RegisterCustomDevice(context, hooks, CUSTOM1, &relay, status);
  handle = TFE_TensorHandleCopyToDevice(x, context, CUSTOM1, status);
  FAILS(TF_ABORTED, !run(OP("Neg", handle)));
  FAILS(TF_INTERNAL, !run(on(CUSTOM1, OP("Neg", handle))));

  TFE_Op* late = OP("Neg", x);
  TFE_DeleteContext(context);
  FAILS(TF_FAILED_PRECONDITION, !run(late));
  FAILS(TF_FAILED_PRECONDITION, !TFE_TensorHandleResolve(handle, status));
  TFE_DeleteTensorHandle(handle);
  CHECK(relay.deleted == 1 && relay.copied_off == 0 && live_payloads == 0);
}

int main(void) {
  start();
  Handle x = real(3);
  tensors(x);
  ops(x);
  custom_devices(x);
  TF_SetStatus(status, TF_OK, "");
  CHECK(take_real(x) == 3);
  puts("passed");
}
