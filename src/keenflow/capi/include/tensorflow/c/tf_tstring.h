/* The elements of string tensors. Start each with TF_StringInit. */
#ifndef KEENFLOW_TENSORFLOW_C_TF_TSTRING_H_
#define KEENFLOW_TENSORFLOW_C_TF_TSTRING_H_

#include "tensorflow/c/tf_tensor.h"

KF_BEGIN_C

typedef enum TF_TString_Type {
  TF_TSTR_SMALL = 0,
  TF_TSTR_LARGE = 1,
  TF_TSTR_OFFSET = 2,
  TF_TSTR_VIEW = 3,
  TF_TSTR_TYPE_MASK = 3,
} TF_TString_Type;

typedef struct TF_TString {
  uint64_t words[3];
} TF_TString;

#define TF_TString_Init TF_StringInit
#define TF_TString_Copy TF_StringCopy
#define TF_TString_AssignView TF_StringAssignView
#define TF_TString_Dealloc TF_StringDealloc
#define TF_TString_GetCapacity TF_StringGetCapacity
#define TF_TString_GetDataPointer TF_StringGetDataPointer
#define TF_TString_GetSize TF_StringGetSize
#define TF_TString_GetType TF_StringGetType

/* functions */

KF_END_C

#endif
