// What the tests' kernels share. It needs no HIP header, so they compile quickly.
#pragma once

#include <cstdint>

#define KERNEL __attribute__((global))
#define SHARED __attribute__((shared))
#define DEVICE __attribute__((device, always_inline)) inline

#ifndef __HIP_DEVICE_COMPILE__
// For clang-tidy, which reads the host's side: a kernel's stub calls it.
// NOLINTBEGIN(readability-identifier-naming)
struct dim3 {
  uint32_t x, y, z;
};
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, uint64_t, void*);
// NOLINTEND(readability-identifier-naming)
#endif

DEVICE uint32_t item() { return __builtin_amdgcn_workitem_id_x(); }
DEVICE uint32_t workgroup() { return __builtin_amdgcn_workgroup_id_x(); }

// Hides a value from the optimizer.
DEVICE uint32_t opaque(uint32_t value) {
  asm volatile("" : "+v"(value));
  return value;
}

DEVICE void barrier() { asm volatile("s_barrier" : : : "memory"); }
DEVICE void synchronize() { asm volatile("s_waitcnt lgkmcnt(0)\n s_barrier" : : : "memory"); }
DEVICE void wait_for_memory() { asm volatile("s_waitcnt vmcnt(0)" : : : "memory"); }
DEVICE void release() { asm volatile("buffer_wbl2 sc1\n s_waitcnt vmcnt(0)" : : : "memory"); }

inline constexpr int kDeviceScope = 4;
DEVICE uint32_t load_coherently(uint32_t* from) { return __hip_atomic_load(from, __ATOMIC_RELAXED, kDeviceScope); }
DEVICE void store_coherently(uint32_t* to, uint32_t value) {
  __hip_atomic_store(to, value, __ATOMIC_RELAXED, kDeviceScope);
}
DEVICE uint32_t add_atomically(uint32_t* to, uint32_t value) {
  return __hip_atomic_fetch_add(to, value, __ATOMIC_RELAXED, kDeviceScope);
}

DEVICE auto buffer(void* base, int bytes) { return __builtin_amdgcn_make_buffer_rsrc(base, 0, bytes, 0x00020000); }

template <class T>
DEVICE auto in_lds(T* pointer) {
  return (__attribute__((address_space(3))) T*)pointer;
}

template <class T, int kCount>
using Vector = T __attribute__((ext_vector_type(kCount)));
