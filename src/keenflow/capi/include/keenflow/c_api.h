/* What TensorFlow's library lacks: tapes, gradient registries, parallel devices and clusters. */
#ifndef KEENFLOW_C_API_H_
#define KEENFLOW_C_API_H_

#include "tensorflow/c/eager/c_api_experimental.h"
#include "tensorflow/c/eager/c_api_unified_experimental.h"

KF_BEGIN_C

typedef struct KF_Cluster KF_Cluster;
typedef struct KF_GradientRegistry KF_GradientRegistry;
typedef struct KF_Tape KF_Tape;

/* The op that a gradient has reached, which the gradient function borrows. An unused output has a
   null `output_gradients` entry. The function sets `input_gradients`, which start as null, to
   handles that it gives up. Under KF_TapeAbstractGradient, all are TF_AbstractTensors. */
typedef struct KF_GradientCall {
  const TFE_OpAttrs* attrs;
  int num_inputs;
  TFE_TensorHandle* const* inputs;
  int num_outputs;
  TFE_TensorHandle* const* outputs;
  TFE_TensorHandle* const* output_gradients;
  TFE_TensorHandle** input_gradients;
} KF_GradientCall;

/* functions */

KF_END_C

#endif
