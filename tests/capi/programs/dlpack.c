/* Handles to and from DLPack. */
#include "eager.h"
#include "tensorflow/c/eager/dlpack.h"

#ifdef __cplusplus
using namespace tensorflow;
#endif

typedef struct Managed {
  void* data;
  int32_t device_type, device_id, rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t offset;
  void* manager;
  void (*deleter)(struct Managed* self);
} Managed;

static void exported(void) {
  Handle m = matrix(2, 3);
  Managed* managed = (Managed*)TFE_HandleToDLPack(m, status);
  int32_t* device = (int32_t*)TFE_GetDLDevice(m, status);
  printf("shares %d, device %d:%d and %d:%d\n",
         managed->data == TFE_TensorHandleDevicePointer(m, status), managed->device_type,
         managed->device_id, device[0], device[1]);
  TFE_DeleteTensorHandle(m);
  printf("rank %d, shape %ld %ld, strides %ld %ld, offset %d, lanes %d, last %g\n", managed->rank,
         (long)managed->shape[0], (long)managed->shape[1], (long)managed->strides[0],
         (long)managed->strides[1], (int)managed->offset, managed->lanes, ((float*)managed->data)[5]);
  TFE_CallDLManagedTensorDeleter(managed);

  int64_t dims[] = {2, 0};
  char bytes[32] = {1};
  for (int type = TF_FLOAT; type <= TF_UINT64; type++) {
    if (!TF_DataTypeSize((TF_DataType)type)) continue;
    printf("dtype %d:", type);
    for (int rank = 0; rank < 3; rank++) {
      Handle handle = new_handle((TF_DataType)type, rank, dims, bytes);
      managed = (Managed*)TFE_HandleToDLPack(handle, status);
      TFE_DeleteTensorHandle(handle);
      if (TF_GetCode(status) != TF_OK) break;
      printf(" %d/%d", managed->code, managed->bits);
      handle = TFE_HandleFromDLPack(managed, status, context);
      TF_Tensor* back = TFE_TensorHandleResolve(handle, status);
      printf(" back %d", TF_TensorType(back) == type && TF_NumDims(back) == rank &&
                             !memcmp(TF_TensorData(back), bytes, TF_TensorByteSize(back)));
      TF_DeleteTensor(back);
      TFE_DeleteTensorHandle(handle);
    }
    show_code("", status);
  }
}

static void count_deletion(Managed* self) { ++*(int*)self->manager; }

static void imported(const char* label, int64_t* strides) {
  static float data[] __attribute__((aligned(64))) = {1, 2, 3, 4, 5, 6};
  int64_t shape[] = {2, 3};
  int deletions = 0;
  Managed managed = {data, 1, 0, 2, 2, 32, 1, shape, strides, 0, &deletions,
                     count_deletion};
  Handle handle = TFE_HandleFromDLPack(&managed, status, context);
  show(label, handle);
  if (handle) printf("shares %d\n", TFE_TensorHandleDevicePointer(handle, status) == data);
  printf("deletions %d", deletions);
  TFE_DeleteTensorHandle(handle);
  printf(", then %d\n", deletions);
}

int main(void) {
  start();
  exported();
  int64_t by_rows[] = {3, 1}, by_columns[] = {1, 2};
  imported("no strides", NULL);
  imported("by rows", by_rows);
  imported("by columns", by_columns);
  finish();
}
