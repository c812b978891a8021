/* Strings that are small, large or views, with and without NULs, through ops and back. */
#include "eager.h"

static void describe(const char* label, const TF_TString* string) {
  printf("%s: form %d, size %zu, capacity %zu,", label, TF_StringGetType(string),
         TF_StringGetSize(string), TF_StringGetCapacity(string));
  for (size_t i = 0; i < TF_StringGetSize(string); i++) {
    printf(" %02x", (unsigned char)TF_StringGetDataPointer(string)[i]);
  }
  printf("\n");
}

static void release(void* data, size_t size, void* unused) {
  for (size_t i = 0; i < size / sizeof(TF_TString); i++) TF_StringDealloc((TF_TString*)data + i);
  free(data);
}

int main(void) {
  start();
  static const char letters[] = "ab\0defghij\xff" "lmnopqrstuvwxyz0123456789ABCDEFGHIJKLMNOP\0";
  const size_t sizes[] = {0, 3, 22, 23, 31, 32, sizeof letters - 1};
  int64_t count = COUNT(sizes) + 1;
  TF_TString* strings = (TF_TString*)malloc(count * sizeof(TF_TString));
  for (int i = 0; i < count; i++) {
    TF_StringInit(strings + i);
    if (i < COUNT(sizes)) {
      TF_StringCopy(strings + i, letters, sizes[i]);
    } else {
      TF_StringAssignView(strings + i, letters + 1, 4);
      printf("a view is in place %d\n", TF_StringGetDataPointer(strings + i) == letters + 1);
    }
    describe("made", strings + i);
  }
  TF_Tensor* tensor = TF_NewTensor(TF_STRING, &count, 1, strings, count * 24, release, NULL);
  Handle handle = TFE_NewTensorHandle(tensor, status);
  TF_DeleteTensor(tensor);
  show_run("lengths", OP("StringLength", handle));
  Handle doubled = run(OP("Add", handle, handle));
  TFE_DeleteTensorHandle(handle);
  tensor = TFE_TensorHandleResolve(doubled, status);
  TFE_DeleteTensorHandle(doubled);
  printf("%zu bytes\n", TF_TensorByteSize(tensor));
  for (int i = 0; i < count; i++) {
    const TF_TString* string = (const TF_TString*)TF_TensorData(tensor) + i;
    size_t half = TF_StringGetSize(string) / 2;
    const char *data = TF_StringGetDataPointer(string), *source = letters + (i == COUNT(sizes));
    printf("twice %zu, equal %d\n", half,
           !memcmp(data, source, half) && !memcmp(data + half, source, half));
  }
  TF_DeleteTensor(tensor);

  tensor = TFE_AllocateHostTensor(context, TF_STRING, NULL, 0, status);
  TF_StringCopy((TF_TString*)TF_TensorData(tensor), letters + 11, 30);
  handle = TFE_NewTensorHandleFromTensor(context, tensor, status);
  TF_DeleteTensor(tensor);
  show("scalar", handle);
  TFE_DeleteTensorHandle(handle);

  TF_TString reused;
  TF_StringInit(&reused);
  TF_StringCopy(&reused, letters, 30);
  TF_StringCopy(&reused, letters, 2);
  describe("large, then small", &reused);
  TF_StringDealloc(&reused);
  finish();
}
