/* The elements of string tensors, laid out as the inline code of TensorFlow's headers expects.

   The low two bits of the first byte give the form, and the bits above them the size. A small
   string has its bytes in place. A large one owns a block from malloc. A view points at another's
   bytes, and may hold a reference to their owner. An offset string's bytes lie further on. */
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/tf_tstring.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the form is in the first byte");

enum { FORM_BITS = 2, SMALL_CAPACITY = sizeof(TF_TString) - 2, BLOCK_GRAIN = 16 };
/* The words that each form uses. */
enum { SIZE = 0, LARGE_CAPACITY = 1, LARGE_BLOCK = 2, VIEW_BYTES = 1, VIEW_OWNER = 2 };

typedef struct owner {
  void (*hold)(struct owner* self);
  bool (*release)(struct owner* self);
} owner;

/* Declared in tensorflow/c/tf_tstring.h */

TF_CAPI_EXPORT void TF_StringInit(TF_TString* string) { memset(string, 0, sizeof *string); }

TF_CAPI_EXPORT TF_TString_Type TF_StringGetType(const TF_TString* string) {
  return string->words[SIZE] & TF_TSTR_TYPE_MASK;
}

TF_CAPI_EXPORT size_t TF_StringGetSize(const TF_TString* string) {
  uint64_t word = string->words[SIZE];
  switch (TF_StringGetType(string)) {
    case TF_TSTR_SMALL: return (uint8_t)word >> FORM_BITS;
    case TF_TSTR_OFFSET: return (uint32_t)word >> FORM_BITS;
    default: return word >> FORM_BITS;
  }
}

TF_CAPI_EXPORT size_t TF_StringGetCapacity(const TF_TString* string) {
  switch (TF_StringGetType(string)) {
    case TF_TSTR_SMALL: return SMALL_CAPACITY;
    case TF_TSTR_LARGE: return string->words[LARGE_CAPACITY];
    default: return 0;
  }
}

TF_CAPI_EXPORT const char* TF_StringGetDataPointer(const TF_TString* string) {
  switch (TF_StringGetType(string)) {
    case TF_TSTR_SMALL: return (const char*)string + 1;
    case TF_TSTR_LARGE: return (const char*)string->words[LARGE_BLOCK];
    case TF_TSTR_OFFSET: return (const char*)string + (string->words[SIZE] >> 32);
    default: return (const char*)string->words[VIEW_BYTES];
  }
}

TF_CAPI_EXPORT void TF_StringDealloc(TF_TString* string) {
  if (TF_StringGetType(string) == TF_TSTR_LARGE) {
    free((void*)string->words[LARGE_BLOCK]);
    TF_StringInit(string);
  } else if (TF_StringGetType(string) == TF_TSTR_VIEW && string->words[VIEW_OWNER]) {
    owner* held = (owner*)string->words[VIEW_OWNER];
    held->release(held);
    TF_StringInit(string);
  }
}

TF_CAPI_EXPORT void TF_StringCopy(TF_TString* target, const char* source, size_t size) {
  TF_TString made = {{size << FORM_BITS}};
  char* bytes = (char*)&made + 1;
  if (size > SMALL_CAPACITY) {
    size_t room = (size + BLOCK_GRAIN) / BLOCK_GRAIN * BLOCK_GRAIN;
    bytes = malloc(room);
    made = (TF_TString){{size << FORM_BITS | TF_TSTR_LARGE, room - 1, (uintptr_t)bytes}};
    bytes[size] = '\0';
  }
  if (size) memcpy(bytes, source, size);
  TF_StringDealloc(target);
  *target = made;
}

TF_CAPI_EXPORT void TF_StringAssignView(TF_TString* target, const char* source, size_t size) {
  TF_StringDealloc(target);
  *target = (TF_TString){{size << FORM_BITS | TF_TSTR_VIEW, (uintptr_t)source, 0}};
}
