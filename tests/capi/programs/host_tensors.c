/* Tensors in the caller's hands: their memory, and when it is given back. */
#include "eager.h"
#include "wire.h"

static int released;

static void release(void* data, size_t size, void* label) {
  printf("released %s: %zu bytes\n", (const char*)label, size);
  released++;
}

static float aligned[32] __attribute__((aligned(64))) = {1, 2, 3, 4, 5, 6, 7};
static const int64_t two_by_three[] = {2, 3}, six[] = {6};

static void adopted_memory(void) {
  TF_Tensor* tensor = TF_NewTensor(TF_FLOAT, two_by_three, 2, aligned, 24, release, (void*)"kept");
  printf("in place %d, aligned %d, %zu bytes, movable %d\n", TF_TensorData(tensor) == aligned,
         TF_TensorIsAligned(tensor), TF_TensorByteSize(tensor), TF_TensorMaybeMove(tensor) != NULL);
  Handle handle = TFE_NewTensorHandle(tensor, status);
  TF_DeleteTensor(tensor);
  show_run("negated", OP("Neg", handle));
  tensor = TFE_TensorHandleResolve(handle, status);
  TFE_DeleteTensorHandle(handle);
  printf("resolved in place %d, released %d\n", TF_TensorData(tensor) == aligned, released);
  TF_DeleteTensor(tensor);

  tensor = TF_NewTensor(TF_FLOAT, six, 1, aligned + 1, 24, release, (void*)"misaligned");
  printf("copied %d, aligned %d\n", TF_TensorData(tensor) != aligned + 1, TF_TensorIsAligned(tensor));
  show_tensor("misaligned", tensor);
  TF_DeleteTensor(tensor);
  tensor = TF_NewTensor(TF_FLOAT, six, 1, aligned, 20, release, (void*)"short");
  printf("too few bytes: null %d\n", tensor == NULL);
  tensor = TF_NewTensor(TF_FLOAT, six, 1, aligned, 128, release, (void*)"roomy");
  printf("spare bytes: %zu\n", TF_TensorByteSize(tensor));
  handle = TFE_NewTensorHandle(tensor, status);
  show("spare bytes", handle);
  TFE_DeleteTensorHandle(handle);
  TF_DeleteTensor(tensor);

  /* An op that fails, and one that is built and never run, hold their inputs no longer than they
     live. */
  tensor = TF_NewTensor(TF_FLOAT, two_by_three, 2, aligned, 24, release, (void*)"input");
  handle = TFE_NewTensorHandle(tensor, status);
  TF_DeleteTensor(tensor);
  show_run("failing", OP("MatMul", handle, handle));
  TFE_Op* idle = OP("Neg", handle);
  TFE_DeleteTensorHandle(handle);
  printf("the op holds it\n");
  TFE_DeleteOp(idle);
  printf("released in all: %d\n", released);
}

static void allocated_memory(void) {
  TF_Tensor* tensor = new_tensor(TF_FLOAT, 2, two_by_three, aligned);
  printf("alignment %d, movable %d\n", (uintptr_t)TF_TensorData(tensor) % 64 == 0,
         TF_TensorMaybeMove(tensor) == tensor);
  Handle handle = TFE_NewTensorHandle(tensor, status);
  printf("movable while shared %d\n", TF_TensorMaybeMove(tensor) != NULL);
  TFE_DeleteTensorHandle(handle);
  printf("movable again %d\n", TF_TensorMaybeMove(tensor) != NULL);
  TF_SetShape(tensor, six, 1);
  show_tensor("reshaped", tensor);

  TF_Tensor* target = TF_AllocateTensor(TF_INT32, NULL, 0, 4);
  TF_TensorBitcastFrom(tensor, TF_INT32, target, two_by_three, 2, status);
  printf("bitcast shares %d\n", TF_TensorData(target) == TF_TensorData(tensor));
  TF_TensorBitcastFrom(tensor, TF_DOUBLE, target, six, 1, status);
  show_code("bitcast to more bytes", status);
  TF_DeleteTensor(tensor);
  show_tensor("bitcast", target);

  Bytes proto = JOIN(number_field(1, TF_INT32), nested(2, nested(2, number_field(1, 3))),
                     number_field(7, 8), number_field(7, 9));
  TF_Buffer buffer = {proto.data, proto.size, NULL};
  TF_TensorFromProto(&buffer, target, status);
  show_tensor("from a TensorProto", target);
  buffer.length--;
  TF_TensorFromProto(&buffer, target, status);
  show_code("from a cut TensorProto", status);
  TF_DeleteTensor(target);
  TF_DeleteTensor(NULL);

  int64_t empty[] = {2, 0};
  tensor = TF_AllocateTensor(TF_FLOAT, empty, 2, 0);
  show_tensor("empty", tensor);
  printf("empty: %zu bytes\n", TF_TensorByteSize(tensor));
  TF_DeleteTensor(tensor);
}

static void every_dtype(void) {
  printf("default alignment %zu, sizes:", TF_TensorDefaultAlignment());
  for (int type = TF_FLOAT; type <= TF_UINT4; type++) {
    printf(" %zu", TF_DataTypeSize((TF_DataType)type));
  }
  printf("\nunchanged by Identity:");
  for (int type = TF_FLOAT; type <= TF_UINT64; type++) {
    if (!TF_DataTypeSize((TF_DataType)type)) continue;
    char bytes[96] = {1, 0, 1, 1};
    Handle input = new_handle((TF_DataType)type, 1, six, bytes), output = run(OP("Identity", input));
    TF_Tensor* tensor = output ? TFE_TensorHandleResolve(output, status) : NULL;
    if (tensor && !memcmp(TF_TensorData(tensor), bytes, TF_TensorByteSize(tensor))) {
      printf(" %d", TF_TensorType(tensor));
    }
    TF_DeleteTensor(tensor);
    TFE_DeleteTensorHandle(input);
    TFE_DeleteTensorHandle(output);
  }
  printf("\n");
}

int main(void) {
  start();
  adopted_memory();
  allocated_memory();
  every_dtype();
  finish();
}
