/* What all the headers share. */
#ifndef KEENFLOW_TENSORFLOW_C_C_API_MACROS_H_
#define KEENFLOW_TENSORFLOW_C_C_API_MACROS_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TF_CAPI_EXPORT __attribute__((visibility("default")))
#define TF_Bool unsigned char

#ifdef __cplusplus
#define KF_BEGIN_C extern "C" {
#define KF_END_C }
#define KF_DEFAULT(value) = value
#else
#define KF_BEGIN_C
#define KF_END_C
#define KF_DEFAULT(value)
#endif

#endif
