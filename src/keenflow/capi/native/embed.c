/* Starts the interpreter that built this library, and lets any thread call into it. */
#include "embed.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "settings.h"
#include "tensorflow/c/c_api.h"

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t thread_key;
static __thread bool thread_is_known;
static char failure[1024];
static PyObject *resolve, *describe;

static void report(const char* function, TF_Code code, const char* message, TF_Status* status) {
  if (status) {
    TF_SetStatus(status, code, message);
  } else {
    fprintf(stderr, "keenflow: %s: %s\n", function, message);
  }
}

static void fail_to_start(const char* cause) {
  snprintf(failure, sizeof failure, "Cannot start keenflow in %s: %s. Run build-capi again",
           KF_PYTHON, cause);
}

static void forget_thread(void* state) {
  thread_is_known = false;
  PyEval_RestoreThread(state);
  PyThreadState_Clear(state);
  PyThreadState_DeleteCurrent();
}

/* It leaves the program's signals, locale and streams alone, and reads no PYTHON* variable. */
static bool start_python(void) {
  /* Extension modules look for Python's symbols among the global ones. */
  dlopen(KF_PYTHON_LIBRARY, RTLD_NOW | RTLD_GLOBAL);
  PyPreConfig early;
  PyPreConfig_InitIsolatedConfig(&early);
  early.utf8_mode = 1;
  early.isolated = 0;
  PyStatus status = Py_PreInitialize(&early);

  PyConfig config;
  PyConfig_InitIsolatedConfig(&config);
  config.isolated = 0;
  config.user_site_directory = KF_USER_SITE;
  /* The interpreter is never finalized, so nothing would flush what an op prints. */
  config.buffered_stdio = 0;
  config.module_search_paths_set = 1;
  const char* paths[] = {KF_SEARCH_PATH};
  for (size_t i = 0; i < sizeof paths / sizeof *paths && !PyStatus_Exception(status); i++) {
    wchar_t* path = Py_DecodeLocale(paths[i], NULL);
    status = path ? PyWideStringList_Append(&config.module_search_paths, path) : PyStatus_NoMemory();
    PyMem_RawFree(path);
  }
  if (!PyStatus_Exception(status)) {
    status = PyConfig_SetBytesString(&config, &config.executable, KF_PYTHON);
  }
  if (!PyStatus_Exception(status)) status = Py_InitializeFromConfig(&config);
  PyConfig_Clear(&config);
  if (PyStatus_Exception(status)) {
    fail_to_start(status.err_msg ? status.err_msg : "Python exited");
    return false;
  }
  /* The first import of this module takes Ctrl-C, whatever the configuration says. */
  struct sigaction interrupt;
  sigaction(SIGINT, NULL, &interrupt);
  Py_XDECREF(PyImport_ImportModule("_signal"));
  sigaction(SIGINT, &interrupt, NULL);
  PyEval_SaveThread();
  return true;
}

#define NAMED(function) #function, PyLong_FromVoidPtr((void*)function)

static void import_keenflow(void) {
  PyObject* module = PyImport_ImportModule("keenflow.capi.calling");
  PyObject* started = module ? PyObject_CallMethod(
      module, "start", "({sNsNsNsNsNsNsNsN})", NAMED(TF_NewStatus), NAMED(TF_DeleteStatus),
      NAMED(TF_GetCode), NAMED(TF_Message), NAMED(TF_DeleteBuffer), NAMED(TF_StringCopy),
      NAMED(TF_StringDealloc), NAMED(kf_fill_buffer)) : NULL;
  if (started) describe = PyObject_GetAttrString(module, "describe");
  if (describe) resolve = PyObject_GetAttrString(module, "resolve");
  if (!resolve) {
    PyObject *kind, *value, *traceback;
    PyErr_Fetch(&kind, &value, &traceback);
    PyObject* text = PyObject_Str(value);
    const char* cause = text ? PyUnicode_AsUTF8(text) : NULL;
    fail_to_start(cause ? cause : "its import failed");
    PyErr_Clear();
  }
}

/* A program that forks while it is outside the library leaves a child that can use it too. */
static __thread PyGILState_STATE fork_gil;
static __thread bool is_forking;

static void before_fork(void) {
  /* With the GIL held, it is Python that forks, and it makes these calls itself. */
  is_forking = !PyGILState_Check();
  /* The thread gets a lasting state, since the child would have none left after a passing one. */
  is_forking = is_forking && kf_enter(&fork_gil, NULL);
  if (is_forking) PyOS_BeforeFork();
}

static void after_fork(void (*notify)(void)) {
  if (!is_forking) return;
  notify();
  PyGILState_Release(fork_gil);
}

static void in_parent(void) { after_fork(PyOS_AfterFork_Parent); }
static void in_child(void) { after_fork(PyOS_AfterFork_Child); }

/* The interpreter is never finalized, so it does not make this call itself. */
static void rest_before_exit(void) {
  PyGILState_STATE gil;
  if (!kf_enter(&gil, NULL)) return;
  PyObject* module = PyImport_ImportModule("keenflow.core.executors");
  Py_XDECREF(module ? PyObject_CallMethod(module, "rest_before_exit", NULL) : NULL);
  Py_XDECREF(module);
  PyErr_Clear();
  PyGILState_Release(gil);
}

static void start(void) {
  /* Before Python's own key, so that Python still knows a thread when it is forgotten. */
  pthread_key_create(&thread_key, forget_thread);
  bool is_ours = !Py_IsInitialized();
  if (is_ours && !start_python()) return;
  if (is_ours) pthread_atfork(before_fork, in_parent, in_child);
  PyGILState_STATE gil = PyGILState_Ensure();
  import_keenflow();
  PyGILState_Release(gil);
  if (is_ours && resolve) atexit(rest_before_exit);
}

/* A thread keeps one state for its life, since its tapes, policy and executor are in there. */
static bool meet_thread(TF_Status* status) {
  pthread_once(&once, start);
  if (!resolve) {
    report("start", TF_FAILED_PRECONDITION, failure, status);
    return false;
  }
  if (!PyGILState_GetThisThreadState()) {
    PyGILState_Ensure();
    pthread_setspecific(thread_key, PyEval_SaveThread());
  }
  return thread_is_known = true;
}

static int64_t microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Threads that trade the GIL at every short call spend their time waking each other. So one that
   finds another amid such calls stands back, for about as long as Python's threads do. */
static void let_a_busy_thread_go_on(void) {
  enum { SHORT_CALL = 20, FIRST_NAP = 100, LAST_NAP = 6400 };
  static _Atomic(bool*) last_caller;
  static _Atomic int64_t last_call;
  for (int nap = FIRST_NAP; nap <= LAST_NAP && last_caller != &thread_is_known; nap *= 4) {
    if (microseconds() - last_call > SHORT_CALL || PyGILState_Check()) break;
    usleep(nap);
  }
  atomic_store_explicit(&last_caller, &thread_is_known, memory_order_relaxed);
  atomic_store_explicit(&last_call, microseconds(), memory_order_relaxed);
}

bool kf_enter(PyGILState_STATE* gil, TF_Status* status) {
  if (!thread_is_known && !meet_thread(status)) return false;
  let_a_busy_thread_go_on();
  *gil = PyGILState_Ensure();
  return true;
}

bool kf_refuse_null(const kf_export* self, const char* parameter, TF_Status* status) {
  char message[200];
  snprintf(message, sizeof message, "The argument '%s' of %s is null", parameter, self->name);
  report(self->name, TF_INVALID_ARGUMENT, message, status);
  return false;
}

PyObject* kf_call(kf_export* self, PyObject** arguments, int count) {
  PyObject* result = NULL;
  if (!self->function && !PyErr_Occurred()) {
    self->function = PyObject_CallFunction(resolve, "ss", self->module, self->prototype);
  }
  if (!PyErr_Occurred()) result = PyObject_Vectorcall(self->function, arguments, count, NULL);
  for (int i = 0; i < count; i++) Py_XDECREF(arguments[i]);
  return result;
}

static void report_exception(const kf_export* self, TF_Status* status) {
  PyObject *kind, *value, *traceback;
  PyErr_Fetch(&kind, &value, &traceback);
  PyErr_NormalizeException(&kind, &value, &traceback);
  PyObject* described = PyObject_CallOneArg(describe, value);
  int code = TF_INTERNAL;
  const char* message = "An error could not be described";
  Py_ssize_t size;
  if (!described || !PyArg_ParseTuple(described, "iy#", &code, &message, &size)) PyErr_Clear();
  report(self->name, code, message, status);
  Py_XDECREF(described);
  Py_XDECREF(kind);
  Py_XDECREF(value);
  Py_XDECREF(traceback);
}

void kf_leave(const kf_export* self, PyObject* result, PyGILState_STATE gil, TF_Status* status) {
  if (PyErr_Occurred()) {
    report_exception(self, status);
  } else if (status) {
    TF_SetStatus(status, TF_OK, "");
  }
  Py_XDECREF(result);
  PyGILState_Release(gil);
}

void kf_drop(void* handle) {
  PyGILState_STATE gil;
  if (!handle || !kf_enter(&gil, NULL)) return;
  Py_DECREF((PyObject*)handle);
  PyGILState_Release(gil);
}

/* Declared in tensorflow/c/c_api.h */

TF_CAPI_EXPORT const char* TF_Version(void) { return KF_VERSION; }
