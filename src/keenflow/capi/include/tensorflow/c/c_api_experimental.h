/* Configs, checkpoints and collectives. */
#ifndef KEENFLOW_TENSORFLOW_C_C_API_EXPERIMENTAL_H_
#define KEENFLOW_TENSORFLOW_C_C_API_EXPERIMENTAL_H_

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

KF_BEGIN_C

typedef struct TF_CheckpointReader TF_CheckpointReader;

/* functions */

KF_END_C

#endif
