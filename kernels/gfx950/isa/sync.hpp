// Waits, barriers, atomics, and what makes one workgroup's stores visible to another.
#pragma once

#include "kernels/gfx950/isa/base.hpp"

namespace ulpgate::kernels::gfx950 {

// Until all but the wave's latest kPending loads, stores and atomics are done. Check a count above 0 in the assembly.
template <u32 kPending = 0>
ULPGATE_DEVICE void wait_for_memory() {
  static_assert(kPending < 64);
  asm volatile("" ::: "memory");
  __builtin_amdgcn_s_waitcnt((kPending & 15) | (kPending >> 4) << 14 | 0x0F70);
  asm volatile("" ::: "memory");
}

// A barrier that completes the wave's LDS reads and writes. Unlike __syncthreads, it leaves loads to LDS in flight.
ULPGATE_DEVICE void lds_barrier() {
  asm volatile("" ::: "memory");
  __builtin_amdgcn_s_waitcnt(0xC07F);
  __builtin_amdgcn_s_barrier();
  asm volatile("" ::: "memory");
}

// For plain stores. Those with Cache::kDevice need only wait_for_memory. clang can drop the fence's own last wait.
ULPGATE_DEVICE void release_to_device() {
  wait_for_memory();
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
  wait_for_memory();
}
// Do not read the data through a const __restrict__ pointer: scalar loads have a cache that this leaves stale.
ULPGATE_DEVICE void acquire_from_device() { __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent"); }

// Counts the wave in, and is true if it is the last of `total`. The counter is then back at zero.
ULPGATE_DEVICE bool arrives_last(u32* counter, u32 total) {
  u32 earlier = 0;
  if (lane_index() == 0) earlier = __builtin_amdgcn_atomic_inc32(counter, total - 1, __ATOMIC_RELAXED, "agent");
  const bool is_last = uniform(earlier) == total - 1;
  asm volatile("" ::: "memory");
  return is_last;
}

ULPGATE_DEVICE void atomic_add(float* to, float value) {
  __builtin_amdgcn_global_atomic_fadd_f32((__attribute__((address_space(1))) float*)to, value);
}
// Each half is rounded to bf16.
ULPGATE_DEVICE void atomic_add_bf16x2(u32* to, u32 pair) {
  using Pair = Vector<int16_t, 2>;
  __builtin_amdgcn_global_atomic_fadd_v2bf16((__attribute__((address_space(1))) Pair*)to, bits_as<Pair>(pair));
}

}  // namespace ulpgate::kernels::gfx950
