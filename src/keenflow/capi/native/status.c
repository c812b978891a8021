/* Statuses. They need no interpreter, so that they can say why it did not start. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api_experimental.h"

typedef struct payload {
  char *key, *value;
  struct payload* next;
} payload;

struct TSL_Status {
  TF_Code code;
  char* message;
  payload* payloads;
};

static void clear(TF_Status* status) {
  for (payload *each = status->payloads, *next; each; each = next) {
    next = each->next;
    free(each->key);
    free(each->value);
    free(each);
  }
  free(status->message);
  *status = (TF_Status){TF_OK, NULL, NULL};
}

static TF_Code code_of_errno(int number) {
  switch (number) {
    case 0:
      return TF_OK;
    case E2BIG: case EDESTADDRREQ: case EDOM: case EFAULT: case EILSEQ: case EINVAL:
    case ENAMETOOLONG: case ENOPROTOOPT: case ENOSTR: case ENOTSOCK: case ENOTTY: case EPROTOTYPE:
    case ESPIPE:
      return TF_INVALID_ARGUMENT;
    case ETIME: case ETIMEDOUT:
      return TF_DEADLINE_EXCEEDED;
    case ENODEV: case ENOENT: case ENXIO: case ESRCH:
      return TF_NOT_FOUND;
    case EADDRNOTAVAIL: case EALREADY: case EEXIST:
      return TF_ALREADY_EXISTS;
    case EACCES: case EPERM: case EROFS:
      return TF_PERMISSION_DENIED;
    case EADDRINUSE: case EBADF: case EBUSY: case ECHILD: case EISCONN: case EISDIR: case ENOTBLK:
    case ENOTCONN: case ENOTDIR: case ENOTEMPTY: case EPIPE: case ESHUTDOWN: case ETXTBSY:
      return TF_FAILED_PRECONDITION;
    case EDQUOT: case EMFILE: case EMLINK: case ENFILE: case ENOBUFS: case ENODATA: case ENOMEM:
    case ENOSPC: case ENOSR: case EUSERS:
      return TF_RESOURCE_EXHAUSTED;
    case EFBIG: case EOVERFLOW: case ERANGE:
      return TF_OUT_OF_RANGE;
    case EAFNOSUPPORT: case ENOSYS: case ENOTSUP: case EPFNOSUPPORT: case EPROTONOSUPPORT:
    case ESOCKTNOSUPPORT: case EXDEV:
      return TF_UNIMPLEMENTED;
    case EAGAIN: case ECONNABORTED: case ECONNREFUSED: case ECONNRESET: case EHOSTDOWN:
    case EHOSTUNREACH: case EINTR: case ENETDOWN: case ENETRESET: case ENETUNREACH: case ENOLCK:
    case ENOLINK: case ENONET:
      return TF_UNAVAILABLE;
    case EDEADLK: case ESTALE:
      return TF_ABORTED;
    case ECANCELED:
      return TF_CANCELLED;
    default:
      return TF_UNKNOWN;
  }
}

/* Declared in tensorflow/c/tf_status.h */

TF_CAPI_EXPORT TF_Status* TF_NewStatus(void) { return calloc(1, sizeof(TF_Status)); }

TF_CAPI_EXPORT void TF_DeleteStatus(TF_Status* status) {
  if (status) clear(status);
  free(status);
}

TF_CAPI_EXPORT void TF_SetStatus(TF_Status* status, TF_Code code, const char* message) {
  /* Copied first, since it may be the status's own. */
  char* copy = code != TF_OK && message ? strdup(message) : NULL;
  if (status->code != TF_OK) clear(status);
  status->code = code;
  status->message = copy;
}

TF_CAPI_EXPORT void TF_SetStatusFromIOError(TF_Status* status, int error_code,
                                            const char* context) {
  const char* cause = strerror(error_code);
  size_t size = strlen(context) + strlen(cause) + 3;
  char* message = malloc(size);
  if (message) snprintf(message, size, "%s; %s", context, cause);
  TF_SetStatus(status, code_of_errno(error_code), message);
  free(message);
}

TF_CAPI_EXPORT TF_Code TF_GetCode(const TF_Status* status) { return status->code; }

TF_CAPI_EXPORT const char* TF_Message(const TF_Status* status) {
  return status->message ? status->message : "";
}

TF_CAPI_EXPORT void TF_SetPayload(TF_Status* status, const char* key, const char* value) {
  if (status->code == TF_OK) return;
  payload** link = &status->payloads;
  while (*link && strcmp((*link)->key, key) != 0) link = &(*link)->next;
  if (!*link) {
    *link = calloc(1, sizeof(payload));
    if (!*link) return;
    (*link)->key = strdup(key);
  }
  char* copy = strdup(value);
  free((*link)->value);
  (*link)->value = copy;
}

TF_CAPI_EXPORT void TF_ForEachPayload(const TF_Status* status, TF_PayloadVisitor visitor,
                                      void* capture) {
  for (payload* each = status->payloads; each; each = each->next) {
    visitor(each->key, each->value, capture);
  }
}

/* Declared in tensorflow/c/c_api_experimental.h */

TF_CAPI_EXPORT void TF_MakeInternalErrorStatus(TF_Status* status, const char* message) {
  TF_SetStatus(status, TF_INTERNAL, message);
}
