/* A custom device that wraps handles and replays ops on CPU:0. Include it after eager.h. */
#define CUSTOM0 TASK "/device:CUSTOM:0"
#define CUSTOM1 TASK "/device:CUSTOM:1"

typedef struct Relay {
  const char* name;
  /* The code with which its hooks fail, or TF_OK. */
  TF_Code failure;
  int executed, copied_on, copied_off, deleted;
  char last_op[64], last_device[64];
} Relay;

static int live_payloads;

static inline int relay_rank(void* data, TF_Status* outcome) {
  return TFE_TensorHandleNumDims((Handle)data, outcome);
}

static inline int64_t relay_dim(void* data, int index, TF_Status* outcome) {
  return TFE_TensorHandleDim((Handle)data, index, outcome);
}

static inline void relay_release(void* data) {
  live_payloads--;
  TFE_DeleteTensorHandle((Handle)data);
}

static inline TFE_CustomDeviceTensorHandle relay_methods(void) {
  TFE_CustomDeviceTensorHandle methods = {TFE_CUSTOM_DEVICE_VERSION, relay_rank, relay_dim,
                                          relay_release};
  return methods;
}

/* Takes over `inner`. */
static inline Handle wrapped(TFE_Context* in, const char* device, Handle inner, TF_Status* outcome) {
  live_payloads++;
  return TFE_NewCustomDeviceTensorHandle(in, device, TFE_TensorHandleDataType(inner), inner,
                                         relay_methods(), outcome);
}

/* Borrows the handle inside one of the relay's own. Any other stands for itself. */
static inline Handle unwrapped(Relay* relay, Handle handle, TF_Status* outcome) {
  if (strcmp(TFE_TensorHandleDeviceName(handle, outcome), relay->name)) return handle;
  return (Handle)TFE_TensorHandleDevicePointer(handle, outcome);
}

static inline bool relay_fails(Relay* relay, TF_Status* outcome) {
  TF_SetStatus(outcome, relay->failure, "the relay refuses");
  return relay->failure != TF_OK;
}

static inline Handle relay_copy_on(TFE_Context* in, Handle tensor, TF_Status* outcome, void* info) {
  Relay* relay = (Relay*)info;
  relay->copied_on++;
  if (relay_fails(relay, outcome)) return NULL;
  return wrapped(in, relay->name, TFE_TensorHandleCopyToDevice(tensor, in, CPU0, outcome), outcome);
}

static inline Handle relay_copy_off(TFE_Context* in, Handle tensor, const char* target,
                                    TF_Status* outcome, void* info) {
  Relay* relay = (Relay*)info;
  relay->copied_off++;
  if (relay_fails(relay, outcome)) return NULL;
  return TFE_TensorHandleCopyToDevice(unwrapped(relay, tensor, outcome), in, target, outcome);
}

static inline void relay_execute(const TFE_Op* original, int* count, Handle* outputs,
                                 TF_Status* outcome, void* info) {
  Relay* relay = (Relay*)info;
  relay->executed++;
  snprintf(relay->last_op, sizeof relay->last_op, "%s", TFE_OpGetName(original, outcome));
  snprintf(relay->last_device, sizeof relay->last_device, "%s", TFE_OpGetDevice(original, outcome));
  if (relay_fails(relay, outcome)) return;
  TFE_Context* in = TFE_OpGetContext(original, outcome);
  TFE_Op* op = TFE_NewOp(in, TFE_OpGetName(original, outcome), outcome);
  if (!op) return;
  TFE_OpAddAttrs(op, TFE_OpGetAttrs(original));
  TFE_OpSetDevice(op, CPU0, outcome);
  for (int i = 0; i < TFE_OpGetFlatInputCount(original, outcome); i++) {
    TFE_OpAddInput(op, unwrapped(relay, TFE_OpGetFlatInput(original, i, outcome), outcome), outcome);
  }
  TFE_Execute(op, outputs, count, outcome);
  TFE_DeleteOp(op);
  for (int i = 0; TF_GetCode(outcome) == TF_OK && i < *count; i++) {
    outputs[i] = wrapped(in, relay->name, outputs[i], outcome);
  }
}

static inline void relay_delete(void* info) { ((Relay*)info)->deleted++; }

static inline TFE_CustomDevice relay_hooks(void) {
  TFE_CustomDevice hooks = {TFE_CUSTOM_DEVICE_VERSION, relay_copy_on, relay_copy_off,
                            relay_execute, relay_delete};
  return hooks;
}
