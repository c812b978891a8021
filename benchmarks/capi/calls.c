/* Times one op, or one call of a function, on two square float matrices.

   calls NAME SIZE [FUNCTION_DEF_FILE]

   It prints the result's elements on one line. Then, for each line that it reads, it runs for about
   a tenth of a second and prints the seconds per call. A call makes an op, adds the inputs,
   executes it, and deletes the op and the result. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "tensorflow/c/eager/c_api.h"

static TF_Status* status;
static TFE_Context* context;
static TFE_TensorHandle* inputs[2];
static const char* name;

static void check(void) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

static TFE_TensorHandle* matrix(int size, int seed) {
  int64_t dims[] = {size, size};
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, dims, 2, sizeof(float) * size * size);
  float* elements = (float*)TF_TensorData(tensor);
  for (int i = 0; i < size * size; i++) elements[i] = (i * seed % 17 - 8) / 16.0f;
  TFE_TensorHandle* handle = TFE_NewTensorHandle(tensor, status);
  check();
  TF_DeleteTensor(tensor);
  return handle;
}

static void add_function(const char* path) {
  static char bytes[1 << 16];
  FILE* file = fopen(path, "rb");
  TFE_ContextAddFunctionDef(context, bytes, fread(bytes, 1, sizeof bytes, file), status);
  fclose(file);
  check();
}

static TFE_Op* new_op(void) {
  TFE_Op* op = TFE_NewOp(context, name, status);
  check();
  for (int i = 0; i < 2; i++) TFE_OpAddInput(op, inputs[i], status);
  return op;
}

static TFE_TensorHandle* call(void) {
  TFE_Op* op = new_op();
  TFE_TensorHandle* result;
  int count = 1;
  TFE_Execute(op, &result, &count, status);
  check();
  TFE_DeleteOp(op);
  return result;
}

int main(int argc, char** argv) {
  status = TF_NewStatus();
  context = TFE_NewContext(TFE_NewContextOptions(), status);
  check();
  name = argv[1];
  for (int i = 0; i < 2; i++) inputs[i] = matrix(atoi(argv[2]), 3 + 2 * i);
  if (argc > 3) add_function(argv[3]);
  for (int i = 0; i < 1000; i++) TFE_DeleteTensorHandle(call());

  TF_Tensor* result = TFE_TensorHandleResolve(call(), status);
  check();
  for (int i = 0; i < TF_TensorElementCount(result); i++) {
    printf("%.9g ", ((float*)TF_TensorData(result))[i]);
  }
  printf("\n");
  while (fflush(stdout), getchar() == '\n') {
    double start = now();
    int calls = 0;
    while (++calls % 100 || now() - start < 0.1) TFE_DeleteTensorHandle(call());
    printf("%g\n", (now() - start) / calls);
  }
}
