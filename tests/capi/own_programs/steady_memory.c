/* Creating and deleting things, over and over, leaves resident memory flat. */
#include <pthread.h>
#include <unistd.h>

#include "eager.h"
#include "relay.h"
#include "tensorflow/c/eager/c_api_unified_experimental.h"
#include "wire.h"

static Handle x, on_relay;
static Relay relay = {CUSTOM0};

static long resident_bytes(void) {
  long total, resident;
  FILE* file = fopen("/proc/self/statm", "r");
  CHECK(fscanf(file, "%ld %ld", &total, &resident) == 2);
  fclose(file);
  return resident * sysconf(_SC_PAGESIZE);
}

/* The allowance is under a byte a cycle for the light kinds, and under an object's size for the
   others. A first share of the cycles fills the caches. */
static void stays_flat(const char* label, void (*cycle)(void), int count) {
  for (int i = 0; i < count / 10 && i < 2000; i++) cycle();
  long before = resident_bytes();
  for (int i = 0; i < count; i++) cycle();
  long growth = resident_bytes() - before;
  printf("%s: %ld bytes more after %d cycles\n", label, growth, count);
  CHECK(growth < 512 * 1024);
}

static void statuses(void) {
  TF_Status* made = TF_NewStatus();
  TF_SetStatus(made, TF_ABORTED, "message");
  TF_SetPayload(made, "key", "value");
  TF_DeleteStatus(made);
  TF_DeleteBuffer(TF_NewBufferFromString("bytes", 5));
}

static TF_Tensor* source;

static void handles_and_ops(void) {
  Handle handle = TFE_NewTensorHandle(source, status), output = run(OP("Neg", handle));
  CHECK(output);
  TFE_DeleteTensorHandle(handle);
  TFE_DeleteTensorHandle(output);
}

static void tensors(void) { TF_DeleteTensor(TF_AllocateTensor(TF_FLOAT, NULL, 0, 4)); }

static void release(void* data, size_t size, void* unused) {
  TF_StringDealloc(data);
  free(data);
}

static void strings(void) {
  TF_TString* string = calloc(1, sizeof *string);
  TF_StringCopy(string, TASK TASK, 60);
  TF_Tensor* tensor = TF_NewTensor(TF_STRING, NULL, 0, string, sizeof *string, release, NULL);
  Handle handle = TFE_NewTensorHandle(tensor, status);
  TF_DeleteTensor(tensor);
  TF_DeleteTensor(TFE_TensorHandleResolve(handle, status));
  TFE_DeleteTensorHandle(handle);
}

static void host_strings(void) {
  static const char text[200];
  TF_Tensor* tensor = TFE_AllocateHostTensor(context, TF_STRING, NULL, 0, status);
  TF_StringCopy(TF_TensorData(tensor), text, sizeof text);
  TF_DeleteTensor(tensor);
}

static void calls(void) { CHECK(take_real(run(OP("square", x))) == 9); }
static void failures(void) { CHECK(!run(OP("MatMul", x, x))); }
static void custom_ops(void) { TFE_DeleteTensorHandle(run(OP("Neg", on_relay))); }

static void contexts(void) {
  TFE_Context* made = two_cpus(false, TFE_DEVICE_PLACEMENT_SILENT);
  TF_DeleteDeviceList(TFE_ContextListDevices(made, status));
  TFE_DeleteContext(made);
  TFE_DeleteExecutor(TFE_NewExecutor(true, true, 0));
  TFE_DeleteCancellationManager(TFE_NewCancellationManager());
}

static void traces(void) {
  TF_ExecutionContext* trace = TF_CreateFunction("f", status);
  TF_AbstractTensor* input = TF_AddFunctionParameter(trace, TF_FLOAT, (TF_Shape){0}, status);
  TF_OutputList* outputs = TF_NewOutputList();
  TF_OutputListPushBack(outputs, input, status);
  TF_DeleteAbstractFunction(TF_FinalizeFunction(trace, outputs, status));
  CHECK_OK(status);
  TF_DeleteAbstractTensor(input);
  TF_DeleteOutputList(outputs);
}

static void* one_call(void* unused) {
  status = TF_NewStatus();
  calls();
  TF_DeleteStatus(status);
  return NULL;
}

static void threads(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, one_call, NULL);
  pthread_join(thread, NULL);
}

int main(void) {
  start();
  x = real(3);
  source = TFE_TensorHandleResolve(x, status);
  add_function(context, with_itself("square", "Mul"), status);
  TFE_RegisterCustomDevice(context, relay_hooks(), CUSTOM0, &relay, status);
  on_relay = TFE_TensorHandleCopyToDevice(x, context, CUSTOM0, status);
  stays_flat("statuses and buffers", statuses, 1000000);
  stays_flat("tensors", tensors, 1000000);
  stays_flat("handles and ops", handles_and_ops, 1000000);
  stays_flat("strings", strings, 10000);
  stays_flat("host strings", host_strings, 20000);
  stays_flat("calls", calls, 20000);
  stays_flat("failures", failures, 5000);
  stays_flat("custom ops", custom_ops, 5000);
  CHECK(live_payloads == 1);
  stays_flat("contexts", contexts, 3000);
  stays_flat("traces", traces, 3000);
  stays_flat("threads", threads, 3000);
  puts("passed");
}
