/* What a handle tells, its copies, and the memory behind it. */
#include "eager.h"

static void release(void* data, size_t size, void* label) {
  printf("released %s: %zu bytes\n", (const char*)label, size);
}

static void questions(Handle handle) {
  show_number("rank", TFE_TensorHandleNumDims(handle, status));
  show_number("elements", TFE_TensorHandleNumElements(handle, status));
  show_number("last size", TFE_TensorHandleDim(handle, 1, status));
  show_number("device id", TFE_TensorHandleDeviceID(handle, status));
  show_number("memory size", TFE_TensorHandleDeviceMemorySize(handle, status));
  show_number("has a pointer", TFE_TensorHandleDevicePointer(handle, status) != NULL);
  show_number("has a device", TFE_TensorHandleDeviceName(handle, status) != NULL);
  show_number("has a backing device", TFE_TensorHandleBackingDeviceName(handle, status) != NULL);
  show_number("has a device type", TFE_TensorHandleDeviceType(handle, status) != NULL);
  show_number("resolves", TFE_TensorHandleResolve(handle, status) != NULL);
  show_number("shares", TFE_TensorHandleCopySharingTensor(handle, status) != NULL);
  show_number("copies", TFE_TensorHandleCopyToDevice(handle, context, CPU0, status) != NULL);
}

static void copies(Handle x) {
  void* memory = TFE_TensorHandleDevicePointer(x, status);
  const char* names[] = {CPU0, CPU1, "CPU:1", "/device:CPU:0", "", "CPU:9", "nowhere"};
  for (int i = 0; i < COUNT(names); i++) {
    Handle copy = TFE_TensorHandleCopyToDevice(x, context, names[i], status);
    show_device(names[i], copy);
    if (copy) show("copy", copy);
    if (!i) printf("shares the buffer %d\n", TFE_TensorHandleDevicePointer(copy, status) == memory);
    if (i == 1) show_number("device id", TFE_TensorHandleDeviceID(copy, status));
    TFE_DeleteTensorHandle(copy);
  }
  Handle made = run(OP("Neg", x)), shared = TFE_TensorHandleCopySharingTensor(made, status);
  Handle near = TFE_TensorHandleCopyToDevice(made, context, CPU0, status);
  printf("a result shares its buffer %d\n",
         TFE_TensorHandleDevicePointer(near, status) == TFE_TensorHandleDevicePointer(made, status));
  TFE_DeleteTensorHandle(near);
  TFE_DeleteTensorHandle(made);
  TFE_Context* first = context;
  context = two_cpus(false, TFE_DEVICE_PLACEMENT_SILENT);
  show_run("in another context", OP("Neg", shared));
  TFE_DeleteContext(context);
  context = first;
  TFE_DeleteTensorHandle(shared);
}

static void memory(void) {
  int64_t dims[] = {2, 2}, empty[] = {2, 0};
  TF_Tensor* tensor = TFE_AllocateHostTensor(context, TF_INT32, dims, 2, status);
  for (int i = 0; i < 4; i++) ((int32_t*)TF_TensorData(tensor))[i] = i * i;
  show("allocated", TFE_NewTensorHandleFromTensor(context, tensor, status));
  TF_DeleteTensor(tensor);
  tensor = TFE_AllocateHostTensor(context, TF_FLOAT, empty, 2, status);
  show("empty", TFE_NewTensorHandleFromTensor(context, tensor, status));
  TF_DeleteTensor(tensor);
  double half = 0.5;
  show("scalar", TFE_NewTensorHandleFromScalar(TF_DOUBLE, &half, sizeof half, status));

  static float data[4] __attribute__((aligned(64))) = {5, 6, 7, 8};
  Handle adopted = TFE_NewTensorHandleFromDeviceMemory(context, CPU1, TF_FLOAT, dims, 2, data, 16,
                                                       release, (void*)"adopted", status);
  show_device("adopted", adopted);
  printf("in place %d\n", TFE_TensorHandleDevicePointer(adopted, status) == data);
  show_run("adopted", OP("Neg", adopted));
  TFE_DeleteTensorHandle(adopted);
  show("on no device", TFE_NewTensorHandleFromDeviceMemory(context, "CPU:9", TF_FLOAT, dims, 2, data,
                                                           16, release, (void*)"refused", status));
}

static void packed(void) {
  Handle members[] = {variable(CPU0, "a"), variable(CPU1, "b")};
  int count = 2;
  Handle all = TFE_CreatePackedTensorHandle(context, members, &count, status);
  show_device("packed", all);
  printf("packed: dtype %d\n", TFE_TensorHandleDataType(all));
  show_number("packed rank", TFE_TensorHandleNumDims(all, status));
  show_number("packed elements", TFE_TensorHandleNumElements(all, status));
  show("packed", all);
  show_number("packed pointer", TFE_TensorHandleDevicePointer(all, status) != NULL);
  TFE_DeleteTensorHandle(all);
  for (int i = 0; i < 2; i++) TFE_DeleteTensorHandle(members[i]);
}

int main(void) {
  start();
  Handle x = matrix(3, 2);
  printf("dtype %d, type %s\n", TFE_TensorHandleDataType(x), TFE_TensorHandleDeviceType(x, status));
  show_device("new", x);
  questions(x);
  TFE_TensorHandleGetStatus(x, status);
  show_code("status", status);
  printf("null\n");
  questions(NULL);
  TFE_DeleteTensorHandle(NULL);

  TFE_TensorDebugInfo* info = TFE_TensorHandleTensorDebugInfo(x, status);
  printf("debug info: rank %d, %ld by %ld\n", TFE_TensorDebugInfoOnDeviceNumDims(info),
         (long)TFE_TensorDebugInfoOnDeviceDim(info, 0), (long)TFE_TensorDebugInfoOnDeviceDim(info, 1));
  TFE_DeleteTensorDebugInfo(info);
  copies(x);
  memory();
  packed();
  finish();
}
