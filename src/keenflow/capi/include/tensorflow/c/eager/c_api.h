/* Contexts, tensor handles and ops. */
#ifndef KEENFLOW_TENSORFLOW_C_EAGER_C_API_H_
#define KEENFLOW_TENSORFLOW_C_EAGER_C_API_H_

#include "tensorflow/c/c_api.h"

KF_BEGIN_C

typedef struct TFE_Context TFE_Context;
typedef struct TFE_ContextOptions TFE_ContextOptions;
typedef struct TFE_Op TFE_Op;
typedef struct TFE_TensorDebugInfo TFE_TensorDebugInfo;
typedef struct TFE_TensorHandle TFE_TensorHandle;

typedef enum TFE_ContextDevicePlacementPolicy {
  TFE_DEVICE_PLACEMENT_EXPLICIT = 0,
  TFE_DEVICE_PLACEMENT_WARN = 1,
  TFE_DEVICE_PLACEMENT_SILENT = 2,
  TFE_DEVICE_PLACEMENT_SILENT_FOR_INT32 = 3,
} TFE_ContextDevicePlacementPolicy;

/* functions */

KF_END_C

#endif
