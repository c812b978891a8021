/* Statuses and buffers. */
#include <errno.h>

#include "common.h"

static void show_payload(const char* key, const char* value, void* label) {
  printf("%s: %s = %s\n", (const char*)label, key, value);
}

static void release(void* data, size_t length) { printf("released %zu bytes\n", length); }

int main(void) {
  TF_Status* status = TF_NewStatus();
  printf("new: code %d '%s'\n", TF_GetCode(status), TF_Message(status));
  TF_SetPayload(status, "key", "ignored");
  TF_ForEachPayload(status, show_payload, (void*)"ok");
  TF_SetStatus(status, TF_CANCELLED, "stop");
  TF_SetPayload(status, "key", "first");
  TF_SetPayload(status, "key", "second");
  printf("set: code %d '%s'\n", TF_GetCode(status), TF_Message(status));
  TF_ForEachPayload(status, show_payload, (void*)"cancelled");
  TF_SetStatus(status, TF_OK, "ignored");
  printf("cleared: code %d '%s'\n", TF_GetCode(status), TF_Message(status));
  TF_ForEachPayload(status, show_payload, (void*)"cleared");
  TF_SetStatusFromIOError(status, ENOENT, "model.pb");
  printf("%s\ncodes of errno:", TF_Message(status));
  for (int number = 0; number <= EHWPOISON; number++) {
    TF_SetStatusFromIOError(status, number, "file");
    printf(" %d", TF_GetCode(status));
  }
  printf("\n");
  TF_MakeInternalErrorStatus(status, "broken");
  show_code("internal", status);
  TF_DeleteStatus(status);
  TF_DeleteStatus(NULL);

  TF_Buffer* buffer = TF_NewBufferFromString("a\0b", 3);
  TF_Buffer copy = TF_GetBuffer(buffer);
  printf("buffer: %zu bytes, equal %d\n", copy.length, memcmp(copy.data, "a\0b", 3) == 0);
  TF_DeleteBuffer(buffer);
  buffer = TF_NewBuffer();
  printf("empty: %zu bytes, null %d\n", buffer->length, buffer->data == NULL);
  buffer->length = 7;
  buffer->data_deallocator = release;
  TF_DeleteBuffer(buffer);
  TF_DeleteBuffer(NULL);
}
