/* Handles to and from a DLManagedTensor. As in TensorFlow, the symbols are those of C++. */
#ifndef KEENFLOW_TENSORFLOW_C_EAGER_DLPACK_H_
#define KEENFLOW_TENSORFLOW_C_EAGER_DLPACK_H_

#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
namespace tensorflow {
const char* const kDlTensorCapsuleName = "dltensor";
#endif

/* functions */

#ifdef __cplusplus
}
#endif

#endif
