/* The one interface between ulpgate and a kernel, ours or yours. Plain C, with no dependency.
 *
 * A plug-in is a shared library that defines ulpgate_kernels(). docs/plugins.md walks through one.
 *
 * Compatibility: ulpgate reads a kernel's struct by the version that it states. Later versions only append fields
 * to ulpgate_kernel, ulpgate_call and ulpgate_plan, and values to the enums. The structs that sit in arrays are frozen.
 */
#ifndef ULPGATE_KERNEL_H
#define ULPGATE_KERNEL_H

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this header is C. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ULPGATE_INTERFACE_VERSION 1
#define ULPGATE_MAX_RANK 8

/* What a tensor's items hold. An item is one byte, except in the first three. */
typedef enum ulpgate_format {
  ULPGATE_F32 = 0,
  ULPGATE_BF16 = 1,
  ULPGATE_I32 = 2,
  ULPGATE_BYTES = 3,
  ULPGATE_E2M1_PAIR = 4, /* the even element in the low nibble */
  ULPGATE_E2M1 = 5,      /* one code in the low bits, as for the two fp6 formats */
  ULPGATE_E2M3 = 6,
  ULPGATE_E3M2 = 7,
  ULPGATE_E4M3FN = 8,
  ULPGATE_E4M3FNUZ = 9,
  ULPGATE_E5M2 = 10,
  ULPGATE_E5M2FNUZ = 11,
  ULPGATE_E8M0 = 12
} ulpgate_format;

/* Shape and strides count items. The last stride is 1. ulpgate aligns `data` to 256 bytes. */
typedef struct ulpgate_tensor {
  const char* name; /* as in docs/operators.md */
  void* data;       /* memory of the kernel's target; null during plan, and may be null if there are no items */
  int32_t format;   /* a ulpgate_format */
  int32_t rank;
  int64_t shape[ULPGATE_MAX_RANK];
  int64_t strides[ULPGATE_MAX_RANK];
} ulpgate_tensor;

/* One parameter of the case. `text` is always set; the other two are its value where it is a number. */
typedef struct ulpgate_param {
  const char* name;
  const char* text;
  int64_t integer;
  double real;
} ulpgate_param;

/* Everything here belongs to the caller. The structs and strings live until the callback returns. */
typedef struct ulpgate_call {
  const ulpgate_param* params;
  size_t param_count;
  const ulpgate_tensor* tensors; /* the inputs, then the outputs to fill */
  size_t tensor_count;
  int32_t config;  /* an index into the kernel's configs, or ULPGATE_AUTO_CONFIG */
  void* workspace; /* holds junk at the start of each run */
  void* prepared;  /* holds what prepare wrote */
  void* stream;    /* the cudaStream_t or hipStream_t to launch on; null on the host */
  void* state;     /* zero before the first run, then as the last run left it. Runs that share it never overlap. */
} ulpgate_call;

#define ULPGATE_AUTO_CONFIG (-1)

/* Arrives zeroed. */
typedef struct ulpgate_plan {
  size_t workspace_bytes;
  size_t prepared_bytes;
  char refusal[256]; /* why, when plan returns nonzero */
  size_t state_bytes;
} ulpgate_plan;

/* A way to run the kernel, such as a tiling. It must not change what the kernel computes. */
typedef struct ulpgate_config {
  const char* name;   /* letters, digits, '_', '-' and '.' */
  const char* domain; /* conditions beyond the kernel's own, or null */
} ulpgate_config;

typedef enum ulpgate_flag {
  ULPGATE_DETERMINISTIC = 1, /* equal inputs give equal bits */
  ULPGATE_CAPTURABLE = 2     /* run can be captured in a graph */
} ulpgate_flag;

typedef enum ulpgate_assumption {
  ULPGATE_ASSUMES_ZERO_PADDING = 1, /* the padding inside inputs is zero, and so are unused cache slots */
  ULPGATE_ASSUMES_FINITE_INPUTS = 2 /* no input holds NaN or Inf */
} ulpgate_assumption;

typedef struct ulpgate_kernel {
  uint32_t interface_version; /* ULPGATE_INTERFACE_VERSION */
  const char* name;
  const char* op;      /* "gemm", "quant", ... */
  const char* target;  /* "host", "sm90" or "gfx950" */
  const char* profile; /* a profile of tolerances.toml, or null for the operator's default */
  /* The cases that it takes, such as "k % 64 == 0 && rule in even,floor". A choice that is not named here keeps its
   * default; a size that is not named takes every legal value. May be null. */
  const char* domain;
  uint32_t assumptions; /* ulpgate_assumption bits */
  uint32_t flags;       /* ulpgate_flag bits */
  const ulpgate_config* configs;
  size_t config_count;
  /* Optional. Sees shapes and strides only. Returns nonzero to refuse the case, which is then a skip. */
  int (*plan)(const ulpgate_call* call, ulpgate_plan* plan);
  /* Optional and untimed. Repacks constant weights into call->prepared; other tensors have no data here. */
  int (*prepare)(const ulpgate_call* call);
  /* Launches the work and returns its launch status, 0 for success. */
  int (*run)(const ulpgate_call* call);
} ulpgate_kernel;

/* The plug-in's entry point: kernel number `index`, or null past the last one. */
__attribute__((visibility("default"))) const ulpgate_kernel* ulpgate_kernels(size_t index);

/* The named tensor, or null if this call has none. */
static inline const ulpgate_tensor* ulpgate_find_tensor(const ulpgate_call* call, const char* name) {
  for (size_t i = 0; i < call->tensor_count; i++) {
    if (strcmp(call->tensors[i].name, name) == 0) return &call->tensors[i];
  }
  return NULL;
}

/* The named parameter, or null if this call has none. */
static inline const ulpgate_param* ulpgate_find_param(const ulpgate_call* call, const char* name) {
  for (size_t i = 0; i < call->param_count; i++) {
    if (strcmp(call->params[i].name, name) == 0) return &call->params[i];
  }
  return NULL;
}

/* The named parameter as an integer; 0 if this call has none. */
static inline int64_t ulpgate_integer(const ulpgate_call* call, const char* name) {
  const ulpgate_param* param = ulpgate_find_param(call, name);
  return param ? param->integer : 0;
}

/* The named parameter as text; "" if this call has none. */
static inline const char* ulpgate_text(const ulpgate_call* call, const char* name) {
  const ulpgate_param* param = ulpgate_find_param(call, name);
  return param ? param->text : "";
}

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif
