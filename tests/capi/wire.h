/* Writes and reads small protobuf messages. Include it after common.h. */
#include <stdarg.h>

typedef struct Bytes {
  size_t size;
  char data[2040];
} Bytes;

static inline void append(Bytes* bytes, const void* data, size_t size) {
  CHECK(bytes->size + size < sizeof bytes->data);
  if (size) memcpy(bytes->data + bytes->size, data, size);
  bytes->size += size;
}

static inline void append_varint(Bytes* bytes, uint64_t value) {
  do {
    unsigned char byte = (value & 127) | (value > 127) << 7;
    append(bytes, &byte, 1);
  } while (value >>= 7);
}

static inline Bytes number_field(int field, int64_t value) {
  Bytes bytes = {0};
  append_varint(&bytes, field << 3);
  append_varint(&bytes, value);
  return bytes;
}

static inline Bytes bytes_field(int field, const void* data, size_t size) {
  Bytes bytes = {0};
  append_varint(&bytes, field << 3 | 2);
  append_varint(&bytes, size);
  append(&bytes, data, size);
  return bytes;
}

static inline Bytes text_field(int field, const char* text) {
  return bytes_field(field, text, strlen(text));
}

static inline Bytes nested(int field, Bytes message) {
  return bytes_field(field, message.data, message.size);
}

#define JOIN(...) joined(sizeof((Bytes[]){__VA_ARGS__}) / sizeof(Bytes), __VA_ARGS__)

static inline Bytes joined(int count, ...) {
  Bytes all = {0};
  va_list parts;
  va_start(parts, count);
  while (count--) {
    Bytes part = va_arg(parts, Bytes);
    append(&all, part.data, part.size);
  }
  va_end(parts);
  return all;
}

static inline Bytes map_entry(int field, const char* key, Bytes value) {
  return nested(field, JOIN(text_field(1, key), value));
}

static inline uint64_t read_varint(const char** place) {
  uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    unsigned char byte = *(*place)++;
    value |= (uint64_t)(byte & 127) << shift;
    if (byte < 128) return value;
  }
}

/* The payload of the field's occurrence at `index`. Its data is null if there is none. */
static inline TF_Buffer field_at(TF_Buffer message, int field, int index) {
  TF_Buffer found = {NULL, 0, NULL};
  const char *place = (const char*)message.data, *end = place + message.length;
  while (place < end) {
    uint64_t tag = read_varint(&place);
    size_t size = tag % 8 == 2 ? read_varint(&place) : tag % 8 == 1 ? 8 : tag % 8 == 5 ? 4 : 0;
    const char* payload = place;
    if (tag % 8 == 0) read_varint(&place);
    place += size;
    if (tag / 8 == (uint64_t)field && index-- == 0) {
      found.data = payload;
      found.length = place - payload;
    }
  }
  return found;
}

static inline bool has_text(TF_Buffer payload, const char* text) {
  return payload.length == strlen(text) && !memcmp(payload.data, text, payload.length);
}

/* The parts of a FunctionDef */

static inline Bytes argument(int field, const char* name, TF_DataType type) {
  return nested(field, JOIN(text_field(1, name), number_field(3, type)));
}

static inline Bytes input_arg(const char* name, TF_DataType type) { return argument(2, name, type); }
static inline Bytes output_arg(TF_DataType type) { return argument(3, "out", type); }

static inline Bytes node_attr(const char* name, Bytes value) {
  return map_entry(5, name, nested(2, value));
}

static inline Bytes float_attr(const char* name) {
  return node_attr(name, number_field(6, TF_FLOAT));
}

static inline Bytes node_input(const char* name) { return text_field(3, name); }

static inline Bytes node(const char* name, const char* op, Bytes inputs_and_attrs) {
  return nested(3, JOIN(text_field(1, name), text_field(2, op), inputs_and_attrs));
}

static inline Bytes function_def(const char* name, Bytes arguments, Bytes nodes,
                                 const char* result) {
  return JOIN(nested(1, JOIN(text_field(1, name), arguments)), nodes,
              map_entry(4, "out", text_field(2, result)));
}

/* `op(x, x)`, of a float32. */
static inline Bytes with_itself(const char* name, const char* op) {
  return function_def(name, JOIN(input_arg("x", TF_FLOAT), output_arg(TF_FLOAT)),
                      node("y", op, JOIN(node_input("x"), node_input("x"), float_attr("T"))),
                      "y:z:0");
}

static inline void add_function(TFE_Context* to, Bytes definition, TF_Status* outcome) {
  TFE_ContextAddFunctionDef(to, definition.data, definition.size, outcome);
}
