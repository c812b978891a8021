/* What the generated functions use to call Python. A handle is a PyObject* under another name. */
#ifndef KEENFLOW_EMBED_H_
#define KEENFLOW_EMBED_H_

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "tensorflow/c/tf_buffer.h"
#include "tensorflow/c/tf_status.h"

typedef struct {
  const char* name;
  const char* module;
  const char* prototype;
  PyObject* function;
} kf_export;

/* With no status, these write their error to standard error. */
bool kf_refuse_null(const kf_export* self, const char* parameter, TF_Status* status);
/* Starts Python if need be, and takes the GIL. */
bool kf_enter(PyGILState_STATE* gil, TF_Status* status);
/* Sets the status from Python's exception, drops the result and releases the GIL. */
void kf_leave(const kf_export* self, PyObject* result, PyGILState_STATE gil, TF_Status* status);
/* Drops the arguments, of which any may be null after an exception. */
PyObject* kf_call(kf_export* self, PyObject** arguments, int count);
void kf_drop(void* handle);
bool kf_fill_buffer(TF_Buffer* buffer, const void* data, size_t size);

static inline bool kf_require(bool holds, const kf_export* self, const char* parameter,
                              TF_Status* status) {
  return holds || kf_refuse_null(self, parameter, status);
}

/* Arguments */

static inline PyObject* kf_handle(const void* handle) {
  return Py_NewRef(handle ? (PyObject*)handle : Py_None);
}

static inline PyObject* kf_address(const void* pointer) {
  return pointer ? PyLong_FromVoidPtr((void*)pointer) : Py_NewRef(Py_None);
}

static inline PyObject* kf_text(const char* text) {
  return text ? PyUnicode_DecodeUTF8(text, strlen(text), "surrogateescape") : Py_NewRef(Py_None);
}

static inline PyObject* kf_bytes(const void* data, size_t size) {
  if (size > PY_SSIZE_T_MAX) return PyErr_Format(PyExc_ValueError, "%zu bytes are too many", size);
  return data || !size ? PyBytes_FromStringAndSize(data, size) : Py_NewRef(Py_None);
}

static inline PyObject* kf_array(const void* elements, int64_t count) {
  if (count < 0 || (count && !elements)) return Py_NewRef(Py_None);
  return Py_BuildValue("(NL)", PyLong_FromVoidPtr((void*)elements), (long long)count);
}

/* Results */

static inline void* kf_borrowed_handle(PyObject* result) {
  return result == Py_None ? NULL : result;
}

static inline void* kf_new_handle(PyObject* result) {
  return result == Py_None ? NULL : Py_NewRef(result);
}

static inline void* kf_pointer(PyObject* result) {
  return result == Py_None ? NULL : PyLong_AsVoidPtr(result);
}

static inline uint64_t kf_integer(PyObject* result) {
  return PyLong_AsUnsignedLongLongMask(result);
}

static inline char* kf_kept_text(PyObject* result) {
  return result == Py_None ? NULL : PyBytes_AsString(result);
}

static inline TF_Buffer* kf_new_buffer(PyObject* result) {
  const char* data = kf_kept_text(result);
  return data ? TF_NewBufferFromString(data, PyBytes_GET_SIZE(result)) : NULL;
}

static inline void kf_copy_struct(PyObject* result, void* target, size_t size) {
  memcpy(target, PyBytes_AS_STRING(result), size);
}

static inline int kf_store_handles(PyObject* list, void** handles, int room) {
  if (!PyList_Check(list) || PyList_GET_SIZE(list) > (room > 0 ? room : 0)) {
    PyErr_SetString(PyExc_ValueError, "there is too little room for the results");
    return room;
  }
  int count = PyList_GET_SIZE(list);
  for (int i = 0; i < count; i++) handles[i] = kf_new_handle(PyList_GET_ITEM(list, i));
  return count;
}

#endif
