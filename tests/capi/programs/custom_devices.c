/* Custom devices whose hooks are in C, and call back into the library. */
#include "eager.h"
#include "relay.h"
#include "wire.h"

static Relay first = {CUSTOM0}, second = {CUSTOM1};

static void show_calls(const char* label, Relay* relay) {
  printf("%s: %d ops, %d on, %d off, the last %s for '%s'\n", label, relay->executed,
         relay->copied_on, relay->copied_off, relay->last_op, relay->last_device);
  relay->executed = relay->copied_on = relay->copied_off = 0;
}

static bool pins_all_but_abs(const TFE_Op* op, TF_Status* outcome) {
  return strcmp(TFE_OpGetName(op, outcome), "Abs") != 0;
}

static Handle pack_last(TFE_Context* in, Handle* handles, int count, TF_Status* outcome, void* info) {
  printf("packing %d handles\n", count);
  return TFE_TensorHandleCopySharingTensor(handles[count - 1], outcome);
}

static void registration(void) {
  TFE_RegisterCustomDevice(context, relay_hooks(), CUSTOM0, &first, status);
  TFE_CustomDevice hooks = relay_hooks();
  hooks.pack = pack_last;
  hooks.shall_pin_to_this_device = pins_all_but_abs;
  TFE_RegisterCustomDevice(context, hooks, CUSTOM1, &second, status);
  const char* names[] = {"/device:CUSTOM:2", CUSTOM0, CPU0};
  for (int i = 0; i < COUNT(names); i++) {
    Relay refused = {names[i]};
    TFE_RegisterCustomDevice(context, hooks, names[i], &refused, status);
    show_number("deletions on a refusal", refused.deleted);
    printf("is custom %d\n", TFE_IsCustomDevice(context, names[i]));
  }
  TF_DeviceList* list = TFE_ContextListDevices(context, status);
  printf("listed devices %d\n", TF_DeviceListCount(list));
  TF_DeleteDeviceList(list);
}

static void show_placed(const char* label, TFE_Op* op) {
  Handle output = run(op);
  show_device(label, output);
  TFE_DeleteTensorHandle(output);
}

static void placement(Handle m, Handle x, Handle y) {
  TFE_Op* op = on(CUSTOM0, OP("MatMul", x, m));
  TFE_OpSetAttrBool(op, "transpose_b", 1);
  show_run("placed", op);
  show_calls("placed", &first);
  show_placed("unplaced", OP("Neg", x));
  show_calls("unplaced", &first);
  show_placed("placed on a CPU", on(CPU0, OP("Neg", x)));
  show_calls("placed on a CPU", &first);
  show_placed("pinned", OP("Neg", y));
  show_placed("not pinned", OP("Abs", y));
  show_calls("with a pin hook", &second);
  run(OP("AddV2", x, y));
  printf("both are named %d\n",
         strstr(TF_Message(status), CUSTOM0) && strstr(TF_Message(status), CUSTOM1));
  show_code("on two devices", status);

  Handle v = variable(CUSTOM0, "v");
  run(OP("AssignVariableOp", v, x));
  show_placed("a variable pulls the op", on(CPU0, reading(v)));
  show_calls("a variable", &first);
  TFE_DeleteTensorHandle(v);

  add_function(context, with_itself("square", "Mul"), status);
  show_run("a function", on(CUSTOM0, OP("square", x)));
  show_calls("a function", &first);
  op = OP("IdentityN");
  Handle list[] = {x, m};
  TFE_OpAddInputList(op, list, 2, status);
  show_run("a list", op);
  show_calls("a list", &first);
  TF_Tensor* tensor = TFE_TensorHandleResolve(m, status);
  op = typed("dtype", TF_FLOAT, on(CUSTOM0, OP("Const")));
  TFE_OpSetAttrTensor(op, "value", tensor, status);
  show_placed("a constant", op);
  TF_DeleteTensor(tensor);
}

static void failures(Handle m, Handle x) {
  show_run("a failing replay", OP("MatMul", x, m));
  first.failure = TF_DATA_LOSS;
  run(OP("Neg", x));
  printf("has the hook's message %d\n", strstr(TF_Message(status), "the relay refuses") != NULL);
  show_code("a failing execute", status);
  show("a failing copy on", TFE_TensorHandleCopyToDevice(m, context, CUSTOM0, status));
  show("a failing copy off", x);
  first.failure = TF_OK;
}

int main(void) {
  start();
  registration();
  Handle m = matrix(2, 3), x = TFE_TensorHandleCopyToDevice(m, context, CUSTOM0, status);
  Handle y = TFE_TensorHandleCopyToDevice(m, context, CUSTOM1, status);
  show_device("copied on", x);
  show_number("rank", TFE_TensorHandleNumDims(x, status));
  show_number("last size", TFE_TensorHandleDim(x, 1, status));
  show_number("elements", TFE_TensorHandleNumElements(x, status));
  printf("type %s, id %d\n", TFE_TensorHandleDeviceType(y, status), TFE_TensorHandleDeviceID(y, status));
  show("resolved", x);
  show_device("copied off", TFE_TensorHandleCopyToDevice(x, context, CPU1, status));
  show_calls("copies", &first);
  placement(m, x, y);
  failures(m, x);

  Handle on_first[] = {x, x}, on_second[] = {m, y};
  int count = 2;
  show_device("no pack hook", TFE_CreatePackedTensorHandle(context, on_first, &count, status));
  Handle packed = TFE_CreatePackedTensorHandle(context, on_second, &count, status);
  show_device("packed", packed);
  TFE_DeleteTensorHandle(packed);
  show_device("a handle on a CPU", wrapped(context, CPU0, real(1), status));
  printf("live payloads %d\n", live_payloads);
  TFE_DeleteTensorHandle(x);
  TFE_DeleteTensorHandle(y);
  printf("live payloads %d, deleted devices %d\n", live_payloads, first.deleted + second.deleted);
  finish();
  printf("deletions with the context %d %d\n", first.deleted, second.deleted);
}
