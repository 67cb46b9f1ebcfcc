/* Stands in for ROCm's device libraries where there are none for gfx950, as on Debian 12. Compile with
 *
 *   clang++-22 -x hip --offload-arch=gfx950 --rocm-path=/usr -nogpulib -D__AMDGCN_WAVEFRONT_SIZE=64 -include THIS_FILE
 *
 * It defines what ordinary HIP calls: indices, fences, votes and integer helpers. clang expands expf, logf, sqrtf and
 * their kin itself. Anything else (printf, tanhf, erff) fails to link, with the name of the missing function. */
#pragma once

#ifdef __HIP_DEVICE_COMPILE__
#include <hip/hip_runtime.h>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the names are ROCm's
#define ULPGATE_LIBRARY extern "C" __device__ inline __attribute__((always_inline))
#define ULPGATE_BY_AXIS(builtin) (axis == 0 ? builtin##_x() : axis == 1 ? builtin##_y() : builtin##_z())

ULPGATE_LIBRARY size_t __ockl_get_local_id(unsigned axis) { return ULPGATE_BY_AXIS(__builtin_amdgcn_workitem_id); }
ULPGATE_LIBRARY size_t __ockl_get_group_id(unsigned axis) { return ULPGATE_BY_AXIS(__builtin_amdgcn_workgroup_id); }
ULPGATE_LIBRARY size_t __ockl_get_local_size(unsigned axis) { return ULPGATE_BY_AXIS(__builtin_amdgcn_workgroup_size); }
/* The hidden arguments of code object versions 5 and 6 open with the three counts of workgroups. */
ULPGATE_LIBRARY size_t __ockl_get_num_groups(unsigned axis) {
  return ((const __attribute__((address_space(4))) unsigned*)__builtin_amdgcn_implicitarg_ptr())[axis];
}
ULPGATE_LIBRARY size_t __ockl_get_global_size(unsigned axis) {
  return __ockl_get_num_groups(axis) * __ockl_get_local_size(axis);
}
ULPGATE_LIBRARY size_t __ockl_get_global_id(unsigned axis) {
  return __ockl_get_group_id(axis) * __ockl_get_local_size(axis) + __ockl_get_local_id(axis);
}
ULPGATE_LIBRARY uint32_t __ockl_lane_u32() { return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0)); }

#define ULPGATE_FENCE(order)                                                          \
  if (scope == __memory_scope_work_group) __builtin_amdgcn_fence(order, "workgroup"); \
  if (scope == __memory_scope_device) __builtin_amdgcn_fence(order, "agent");         \
  if (scope == __memory_scope_all_svm_devices) __builtin_amdgcn_fence(order, "");     \
  if (scope == __memory_scope_sub_group) __builtin_amdgcn_fence(order, "wavefront");

ULPGATE_LIBRARY void __atomic_work_item_fence(__cl_mem_fence_flags, __memory_order order, __memory_scope scope) {
  if (order == __memory_order_acquire) {
    ULPGATE_FENCE(__ATOMIC_ACQUIRE)
  } else if (order == __memory_order_release) {
    ULPGATE_FENCE(__ATOMIC_RELEASE)
  } else if (order != __memory_order_relaxed) {
    ULPGATE_FENCE(__ATOMIC_SEQ_CST)
  }
}

ULPGATE_LIBRARY bool __ockl_wfany_i32(int vote) { return __builtin_amdgcn_ballot_w64(vote != 0) != 0; }
ULPGATE_LIBRARY bool __ockl_wfall_i32(int vote) { return __builtin_amdgcn_ballot_w64(vote == 0) == 0; }

ULPGATE_LIBRARY unsigned __ockl_clz_u32(unsigned x) { return __builtin_clzg(x, 32); }
ULPGATE_LIBRARY uint64_t __ockl_clz_u64(uint64_t x) { return __builtin_clzg(x, 64); }
ULPGATE_LIBRARY unsigned __ockl_mul24_u32(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
ULPGATE_LIBRARY int __ockl_mul24_i32(int a, int b) { return int(unsigned(a << 8 >> 8) * unsigned(b << 8 >> 8)); }
ULPGATE_LIBRARY unsigned __ockl_mul_hi_u32(unsigned a, unsigned b) { return unsigned(uint64_t{a} * b >> 32); }
ULPGATE_LIBRARY int __ockl_mul_hi_i32(int a, int b) { return int(int64_t{a} * b >> 32); }

ULPGATE_LIBRARY float __ocml_floor_f32(float x) { return __builtin_floorf(x); }
ULPGATE_LIBRARY float __ocml_ceil_f32(float x) { return __builtin_ceilf(x); }
ULPGATE_LIBRARY float __ocml_rint_f32(float x) { return __builtin_rintf(x); }
ULPGATE_LIBRARY float __ocml_trunc_f32(float x) { return __builtin_truncf(x); }
ULPGATE_LIBRARY float __ocml_fmin_f32(float a, float b) { return __builtin_fminf(a, b); }
ULPGATE_LIBRARY float __ocml_fmax_f32(float a, float b) { return __builtin_fmaxf(a, b); }
ULPGATE_LIBRARY float __ocml_rsqrt_f32(float x) { return 1.0f / __builtin_sqrtf(x); }

/* A failed assert traps without its message. */
ULPGATE_LIBRARY uint64_t __ockl_fprintf_stderr_begin() { return 0; }
ULPGATE_LIBRARY uint64_t __ockl_fprintf_append_string_n(uint64_t, const char*, uint64_t, uint32_t) { return 0; }
ULPGATE_LIBRARY uint64_t __ockl_fprintf_append_args(uint64_t, uint32_t, uint64_t, uint64_t, uint64_t, uint64_t,
                                                    uint64_t, uint64_t, uint64_t, uint32_t) {
  return 0;
}

#undef ULPGATE_FENCE
#undef ULPGATE_BY_AXIS
#undef ULPGATE_LIBRARY
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
#endif
