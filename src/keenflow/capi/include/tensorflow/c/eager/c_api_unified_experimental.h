/* One model, run eagerly or traced. */
#ifndef KEENFLOW_TENSORFLOW_C_EAGER_C_API_UNIFIED_EXPERIMENTAL_H_
#define KEENFLOW_TENSORFLOW_C_EAGER_C_API_UNIFIED_EXPERIMENTAL_H_

#include "tensorflow/c/eager/c_api.h"

KF_BEGIN_C

typedef struct TF_AbstractFunction TF_AbstractFunction;
typedef struct TF_AbstractOp TF_AbstractOp;
typedef struct TF_AbstractTensor TF_AbstractTensor;
typedef struct TF_ExecutionContext TF_ExecutionContext;
typedef struct TF_OutputList TF_OutputList;

/* `num_dims` is -1 for an unknown rank, and a size is -1 if it is unknown. */
typedef struct TF_Shape {
  int num_dims;
  int64_t* dim_sizes;
} TF_Shape;

/* functions */

KF_END_C

#endif
