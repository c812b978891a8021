/* Opens the library that its argument names, as a plug-in host does, and prints through an op. */
#include <dlfcn.h>

#include "common.h"

#define CALL(name, ...) ((__typeof__(name)*)dlsym(library, #name))(__VA_ARGS__)

static void print_from(const char* path, const char* text) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  CHECK(library);
  TF_Status* status = CALL(TF_NewStatus);
  TFE_Context* context = CALL(TFE_NewContext, CALL(TFE_NewContextOptions), status);
  CALL(TFE_ContextSetLogDevicePlacement, context, 1, status);
  TF_Tensor* tensor = CALL(TFE_AllocateHostTensor, context, TF_STRING, NULL, 0, status);
  CALL(TF_StringCopy, CALL(TF_TensorData, tensor), text, strlen(text));
  TFE_Op* op = CALL(TFE_NewOp, context, "PrintV2", status);
  CALL(TFE_OpSetAttrString, op, "output_stream", "stdout", 6);
  CALL(TFE_OpAddInput, op, CALL(TFE_NewTensorHandle, tensor, status), status);
  int count = 0;
  CALL(TFE_Execute, op, NULL, &count, status);
  CHECK(CALL(TF_GetCode, status) == TF_OK);
  CALL(TFE_DeleteContext, context);
  dlclose(library);
}

int main(int count, char** arguments) {
  print_from(arguments[1], "opened");
  print_from(arguments[1], "opened again");
}
