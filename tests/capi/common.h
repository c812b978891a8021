/* What the test programs share. It is both C and C++. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/c/eager/c_api_experimental.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

/* Ends the program unless the condition holds, or unless the status has that code. */
#define CHECK(condition) check_at(condition, #condition, __FILE__, __LINE__)
#define CHECK_CODE(status, code) \
  check_at(TF_GetCode(status) == (code), TF_Message(status), __FILE__, __LINE__)
#define CHECK_OK(status) CHECK_CODE(status, TF_OK)

static inline void check_at(bool holds, const char* what, const char* file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: %s\n", file, line, what);
  exit(1);
}

/* Messages are each library's own, so only the code is shown. */
static inline void show_code(const char* label, TF_Status* status) {
  printf("%s: code %d\n", label, TF_GetCode(status));
  TF_SetStatus(status, TF_OK, "");
}

static inline TF_Tensor* new_tensor(TF_DataType type, int rank, const int64_t* dims,
                                    const void* elements) {
  size_t size = TF_DataTypeSize(type);
  for (int i = 0; i < rank; i++) size *= dims[i];
  TF_Tensor* tensor = TF_AllocateTensor(type, dims, rank, size);
  if (size) memcpy(TF_TensorData(tensor), elements, size);
  return tensor;
}

static inline void show_tensor(const char* label, const TF_Tensor* tensor) {
  printf("%s: dtype %d [", label, TF_TensorType(tensor));
  for (int i = 0; i < TF_NumDims(tensor); i++) printf(i ? ",%ld" : "%ld", (long)TF_Dim(tensor, i));
  printf("]");
  const void* data = TF_TensorData(tensor);
  for (int64_t i = 0; i < TF_TensorElementCount(tensor); i++) {
    const TF_TString* string = (const TF_TString*)data + i;
    switch (TF_TensorType(tensor)) {
      case TF_FLOAT: printf(" %.5g", ((const float*)data)[i]); break;
      case TF_DOUBLE: printf(" %.12g", ((const double*)data)[i]); break;
      case TF_INT32: printf(" %d", ((const int32_t*)data)[i]); break;
      case TF_INT64: printf(" %ld", (long)((const int64_t*)data)[i]); break;
      case TF_BOOL: case TF_UINT8: printf(" %d", ((const uint8_t*)data)[i]); break;
      case TF_STRING:
        printf(" '%.*s'", (int)TF_StringGetSize(string), TF_StringGetDataPointer(string));
        break;
      default: printf(" ?");
    }
  }
  printf("\n");
}
