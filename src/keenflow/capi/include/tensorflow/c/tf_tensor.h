/* Row-major elements in host memory. */
#ifndef KEENFLOW_TENSORFLOW_C_TF_TENSOR_H_
#define KEENFLOW_TENSORFLOW_C_TF_TENSOR_H_

#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"

KF_BEGIN_C

typedef struct TF_Tensor TF_Tensor;

/* functions */

KF_END_C

#endif
