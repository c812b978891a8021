/* Bytes, most often of a serialized message. */
#ifndef KEENFLOW_TENSORFLOW_C_TF_BUFFER_H_
#define KEENFLOW_TENSORFLOW_C_TF_BUFFER_H_

#include "tensorflow/c/c_api_macros.h"

KF_BEGIN_C

typedef struct TF_Buffer {
  const void* data;
  size_t length;
  void (*data_deallocator)(void* data, size_t length);
} TF_Buffer;

/* functions */

KF_END_C

#endif
