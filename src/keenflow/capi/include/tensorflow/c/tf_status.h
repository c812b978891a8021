/* The outcome of a call: a code, and a message unless that is TF_OK. */
#ifndef KEENFLOW_TENSORFLOW_C_TF_STATUS_H_
#define KEENFLOW_TENSORFLOW_C_TF_STATUS_H_

#include "tensorflow/c/c_api_macros.h"

KF_BEGIN_C

typedef struct TSL_Status TF_Status;

typedef enum TSL_Code {
  TF_OK = 0,
  TF_CANCELLED = 1,
  TF_UNKNOWN = 2,
  TF_INVALID_ARGUMENT = 3,
  TF_DEADLINE_EXCEEDED = 4,
  TF_NOT_FOUND = 5,
  TF_ALREADY_EXISTS = 6,
  TF_PERMISSION_DENIED = 7,
  TF_RESOURCE_EXHAUSTED = 8,
  TF_FAILED_PRECONDITION = 9,
  TF_ABORTED = 10,
  TF_OUT_OF_RANGE = 11,
  TF_UNIMPLEMENTED = 12,
  TF_INTERNAL = 13,
  TF_UNAVAILABLE = 14,
  TF_DATA_LOSS = 15,
  TF_UNAUTHENTICATED = 16,
} TF_Code;

typedef void (*TF_PayloadVisitor)(const char* key, const char* value, void* capture);

/* functions */

KF_END_C

#endif
