// Loads and copies. The loads are volatile, or ptxas sinks a prefetch down to its first use.
#pragma once

#include "kernels/sm90/ptx/base.cuh"

namespace ulpgate::kernels::sm90 {

ULPGATE_DEVICE uint4 load16(const void* from) {
  uint4 r;
  asm volatile("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w) : "l"(from));
  return r;
}

ULPGATE_DEVICE uint2 load8(const void* from) {
  uint2 r;
  asm volatile("ld.global.nc.v2.u32 {%0, %1}, [%2];" : "=r"(r.x), "=r"(r.y) : "l"(from));
  return r;
}

ULPGATE_DEVICE u32 load4(const void* from) {
  u32 r = 0;
  asm volatile("ld.global.nc.u32 %0, [%1];" : "=r"(r) : "l"(from));
  return r;
}

ULPGATE_DEVICE u32 load1(const void* from) {
  u32 r = 0;
  asm volatile("ld.global.nc.u8 %0, [%1];" : "=r"(r) : "l"(from));
  return r;
}

ULPGATE_DEVICE void prefetch_to_l2(const void* at) { asm volatile("prefetch.global.L2 [%0];" ::"l"(at)); }

ULPGATE_DEVICE u32 shared_address(const void* pointer) { return static_cast<u32>(__cvta_generic_to_shared(pointer)); }

// Global to shared memory, in the background. It reads `valid` of the kBytes bytes, and fills the rest with zeros.
template <int kBytes>
ULPGATE_DEVICE void copy_async(u32 to, const void* from, u32 valid = kBytes) {
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(valid) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from), "n"(kBytes), "r"(valid) : "memory");
  }
}

ULPGATE_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Until at most kPending of this thread's committed groups are still in flight.
template <int kPending>
ULPGATE_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

}  // namespace ulpgate::kernels::sm90
