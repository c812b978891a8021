/* Configs, device lists, placement and steps. */
#include "eager.h"

static void devices(const char* label) {
  TF_DeviceList* list = TFE_ContextListDevices(context, status);
  int count = TF_DeviceListCount(list);
  for (int i = 0; i < count; i++) {
    printf("%s: %s, %s, has memory %d, has an incarnation %d\n", label,
           TF_DeviceListName(list, i, status), TF_DeviceListType(list, i, status),
           TF_DeviceListMemoryBytes(list, i, status) > 0,
           TF_DeviceListIncarnation(list, i, status) != 0);
  }
  show_number("name past the end", TF_DeviceListName(list, count, status) != NULL);
  show_number("type before the start", TF_DeviceListType(list, -1, status) != NULL);
  show_number("memory past the end", TF_DeviceListMemoryBytes(list, count, status));
  show_number("incarnation past the end", TF_DeviceListIncarnation(list, count, status));
  TF_DeleteDeviceList(list);
}

static void placement(void) {
  Handle x = real(2), n = integer(2);
  show_number("policy", TFE_ContextGetDevicePlacementPolicy(context));
  for (int policy = 0; policy < 4; policy++) {
    TFE_ContextSetThreadLocalDevicePlacementPolicy(context, (TFE_ContextDevicePlacementPolicy)policy);
    show_number("policy", TFE_ContextGetDevicePlacementPolicy(context));
    show_run("float32 from another CPU", on(CPU1, OP("Neg", x)));
    show_run("int32 from another CPU", on(CPU1, OP("Neg", n)));
  }
  TFE_ContextSetThreadLocalDevicePlacementPolicy(context, TFE_DEVICE_PLACEMENT_SILENT);
  show_device("placed", run(on(CPU1, OP("Neg", x))));
  for (int is_soft = 0; is_soft < 2; is_soft++) {
    TFE_ContextSetSoftDevicePlacement(context, is_soft, status);
    show_device("an absent CPU", run(on(TASK "/device:CPU:7", OP("Neg", x))));
    show_device("an absent GPU", run(on("/device:GPU:0", OP("Abs", x))));
  }
  TFE_ContextSetRunEagerOpAsFunction(context, 1, status);
  TFE_ContextSetJitCompileRewrite(context, 0, status);
  TFE_ContextClearCaches(context);
  show_run("with switches", OP("Neg", x));
  TFE_ContextSetLogDevicePlacement(context, 0, status);
  TFE_ContextSetRunEagerOpAsFunction(context, 0, status);
}

static void steps(void) {
  Handle size = integer(4), x = real(7);
  TFE_ContextStartStep(context);
  TFE_ContextStartStep(context);
  Handle stack = run(typed("elem_type", TF_FLOAT, OP("StackV2", size)));
  show_run("push", OP("StackPushV2", stack, x));
  TFE_ContextEndStep(context);
  show_run("pop after the inner step", typed("elem_type", TF_FLOAT, OP("StackPopV2", stack)));
  TFE_ContextEndStep(context);
  show_run("push after the outer step", OP("StackPushV2", stack, x));
  TFE_DeleteTensorHandle(stack);
}

int main(void) {
  start();
  devices("configured");
  placement();
  steps();
  TF_Buffer* buffer = TF_NewBuffer();
  TFE_HostAddressSpace(context, buffer);
  printf("address space: %.*s\n", (int)buffer->length, (const char*)buffer->data);
  TF_DeleteBuffer(buffer);
  printf("the id is steady %d\n", TFE_GetContextId(context) == TFE_GetContextId(context));
  TFE_DeleteContext(context);

  context = two_cpus(false, TFE_DEVICE_PLACEMENT_EXPLICIT);
  show_number("policy from the options", TFE_ContextGetDevicePlacementPolicy(context));
  TFE_DeleteContext(context);

  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_ContextOptionsSetTfrt(options, false);
  context = TFE_NewContext(options, status);
  devices("default");
  TFE_SetLogicalCpuDevices(context, 3, TASK, status);
  devices("logical");
  TFE_ContextOptionsSetConfig(options, "\n\7\n", 3, status);
  show_code("a cut config", status);
  TFE_DeleteContextOptions(options);
  TFE_DeleteContextOptions(NULL);
  TFE_DeleteContext(NULL);
  TF_DeleteDeviceList(NULL);
  finish();
}
