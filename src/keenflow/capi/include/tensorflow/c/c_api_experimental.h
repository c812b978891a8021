/* Configs, checkpoints and collectives. */
#ifndef KEENFLOW_TENSORFLOW_C_C_API_EXPERIMENTAL_H_
#define KEENFLOW_TENSORFLOW_C_C_API_EXPERIMENTAL_H_

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

KF_BEGIN_C

typedef struct TF_CheckpointReader TF_CheckpointReader;

/* Readable text, which the caller frees with `free`. `len` gets its length. */
TF_CAPI_EXPORT const char* TF_GraphDebugString(TF_Graph* graph, size_t* len);
TF_CAPI_EXPORT char* TF_FunctionDebugString(TF_Function* func, size_t* len);

/* functions */

KF_END_C

#endif
