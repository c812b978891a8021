/* Fits a line on two CPUs, each with half of the data, with the tape and a parallel device.

     python -m keenflow build-capi build/capi
     cc examples/parallel_training.c -Ibuild/capi/include -Lbuild/capi/lib -ltensorflow \
        -o build/parallel_training
     build/parallel_training
*/
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "keenflow/c_api.h"

#define PARALLEL "/job:localhost/replica:0/task:0/device:CUSTOM:0"
enum { SHARDS = 2, ROWS = 16, STEPS = 100 };

typedef TFE_TensorHandle* Handle;

static TF_Status* status;
static TFE_Context* context;
/* The handles of one step, which are deleted together. */
static Handle made[64];
static int made_count;

static void check(void) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

static Handle remember(Handle handle) { return made[made_count++] = handle; }

static void forget_since(int count) {
  while (made_count > count) TFE_DeleteTensorHandle(made[--made_count]);
}

static TFE_Op* new_op(const char* name) {
  TFE_Op* op = TFE_NewOp(context, name, status);
  check();
  TFE_OpSetDevice(op, PARALLEL, status);
  check();
  return op;
}

/* Adds the inputs that are not null, runs the op, and gives its first output. */
static Handle run(TFE_Op* op, Handle a, Handle b) {
  if (a) TFE_OpAddInput(op, a, status);
  if (b) TFE_OpAddInput(op, b, status);
  Handle outputs[SHARDS] = {NULL};
  int count = SHARDS;
  TFE_Execute(op, outputs, &count, status);
  check();
  TFE_DeleteOp(op);
  for (int i = 0; i < count; i++) remember(outputs[i]);
  return outputs[0];
}

static Handle apply(const char* name, Handle a, Handle b) { return run(new_op(name), a, b); }

/* A tensor whose component i is at `data + i * stride`: a scalar, or a vector of ROWS. */
static Handle packed(TF_DataType type, int rank, const void* data, size_t stride) {
  Handle components[SHARDS];
  for (int i = 0; i < SHARDS; i++) {
    size_t size = TF_DataTypeSize(type) * (rank ? ROWS : 1);
    TF_Tensor* tensor = TF_AllocateTensor(type, (int64_t[]){ROWS}, rank, size);
    memcpy(TF_TensorData(tensor), (const char*)data + i * stride, size);
    components[i] = remember(TFE_NewTensorHandle(tensor, status));
    check();
    TF_DeleteTensor(tensor);
  }
  TFE_Op* op = new_op("TPUReplicatedInput");
  TFE_OpAddInputList(op, components, SHARDS, status);
  return run(op, NULL, NULL);
}

static Handle everywhere(float value) { return packed(TF_FLOAT, 0, &value, 0); }

static float first_component(Handle scalar) {
  TFE_Op* op = new_op("TPUReplicatedOutput");
  TFE_OpSetAttrInt(op, "num_replicas", SHARDS);
  TF_Tensor* tensor = TFE_TensorHandleResolve(run(op, scalar, NULL), status);
  check();
  float value = *(float*)TF_TensorData(tensor);
  TF_DeleteTensor(tensor);
  return value;
}

static Handle new_variable(const char* name) {
  TFE_Op* op = new_op("VarHandleOp");
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  TFE_OpSetAttrShape(op, "shape", NULL, 0, status);
  TFE_OpSetAttrString(op, "shared_name", name, strlen(name));
  Handle variable = run(op, NULL, NULL);
  apply("AssignVariableOp", variable, everywhere(0));
  return variable;
}

static Handle read_variable(Handle variable) {
  TFE_Op* op = new_op("ReadVariableOp");
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  return run(op, variable, NULL);
}

static Handle mean_of_shards(Handle value, int instance) {
  TFE_Op* op = new_op("CollectiveReduce");
  TFE_OpSetAttrInt(op, "group_size", SHARDS);
  TFE_OpSetAttrInt(op, "group_key", 1);
  TFE_OpSetAttrInt(op, "instance_key", instance);
  TFE_OpSetAttrString(op, "merge_op", "Add", 3);
  TFE_OpSetAttrString(op, "final_op", "Div", 3);
  TFE_OpSetAttrIntList(op, "subdiv_offsets", NULL, 0);
  return run(op, value, NULL);
}

static void start(void) {
  status = TF_NewStatus();
  TFE_ContextOptions* options = TFE_NewContextOptions();
  context = TFE_NewContext(options, status);
  TFE_DeleteContextOptions(options);
  check();
  TFE_SetLogicalCpuDevices(context, SHARDS, NULL, status);
  check();
  KF_RegisterParallelDevice(context, PARALLEL, (const char*[]){"CPU:0", "CPU:1"}, SHARDS, status);
  check();
}

int main(void) {
  start();
  float inputs[SHARDS * ROWS], targets[SHARDS * ROWS];
  for (int i = 0; i < SHARDS * ROWS; i++) {
    inputs[i] = 2.0f * i / (SHARDS * ROWS) - 1;
    targets[i] = 3 * inputs[i] - 2;
  }
  Handle x = packed(TF_FLOAT, 1, inputs, ROWS * sizeof(float));
  Handle y = packed(TF_FLOAT, 1, targets, ROWS * sizeof(float));
  Handle axis = packed(TF_INT32, 0, &(int){0}, 0), rate = everywhere(0.3f);
  Handle variables[] = {new_variable("slope"), new_variable("offset")};

  for (int step = 0, lasting = made_count; step < STEPS; step++) {
    KF_Tape* tape = KF_NewTape(false, NULL);
    for (int i = 0; i < 2; i++) KF_TapeWatch(tape, variables[i], status);
    KF_TapeStart(tape, status);
    Handle slope = read_variable(variables[0]), offset = read_variable(variables[1]);
    Handle predicted = apply("AddV2", apply("Mul", slope, x), offset);
    Handle loss = apply("Mean", apply("SquaredDifference", predicted, y), axis);
    KF_TapeStop(tape, status);

    Handle gradients[2];
    KF_TapeGradient(tape, context, PARALLEL, &loss, 1, NULL, variables, 2, gradients, status);
    check();
    KF_DeleteTape(tape);
    for (int i = 0; i < 2; i++) {
      Handle mean = mean_of_shards(remember(gradients[i]), i);
      apply("AssignSubVariableOp", variables[i], apply("Mul", rate, mean));
    }
    if (step % 20 == 0) {
      printf("step %d: loss %.6f\n", step, first_component(mean_of_shards(loss, 2)));
    }
    forget_since(lasting);
  }

  float slope = first_component(read_variable(variables[0]));
  printf("y = %.4f x %+.4f\n", slope, first_component(read_variable(variables[1])));
  forget_since(0);
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
}
