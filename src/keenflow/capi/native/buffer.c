/* Buffers: bytes, and how to free them. */
#include "embed.h"

static void release(void* data, size_t size) { free(data); }

bool kf_fill_buffer(TF_Buffer* buffer, const void* data, size_t size) {
  char* copy = size < SIZE_MAX ? malloc(size + 1) : NULL;
  if (!copy) return false;
  if (size) memcpy(copy, data, size);
  copy[size] = '\0';
  *buffer = (TF_Buffer){copy, size, release};
  return true;
}

/* Declared in tensorflow/c/tf_buffer.h */

TF_CAPI_EXPORT TF_Buffer* TF_NewBuffer(void) { return calloc(1, sizeof(TF_Buffer)); }

TF_CAPI_EXPORT TF_Buffer* TF_NewBufferFromString(const void* proto, size_t proto_len) {
  TF_Buffer* buffer = TF_NewBuffer();
  if (buffer && kf_fill_buffer(buffer, proto, proto_len)) return buffer;
  free(buffer);
  return NULL;
}

TF_CAPI_EXPORT void TF_DeleteBuffer(TF_Buffer* buffer) {
  if (buffer && buffer->data_deallocator) {
    buffer->data_deallocator((void*)buffer->data, buffer->length);
  }
  free(buffer);
}

TF_CAPI_EXPORT TF_Buffer TF_GetBuffer(TF_Buffer* buffer) { return *buffer; }
