// Loads and copies. The loads are volatile, or ptxas sinks a prefetch down to its first use.
#pragma once

#include "kernels/sm90/ptx/base.cuh"

namespace ulpgate::kernels::sm90 {

ULPGATE_DEVICE uint4 load16(const void* from) {
  uint4 r;
  asm volatile("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w) : "l"(from));
  return r;
}

// For data that is read once.
ULPGATE_DEVICE uint2 load8(const void* from) {
  uint2 r;
  asm volatile("ld.global.nc.L1::no_allocate.v2.u32 {%0, %1}, [%2];" : "=r"(r.x), "=r"(r.y) : "l"(from));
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

ULPGATE_DEVICE void prefetch_to_l2(const void* line) { asm volatile("prefetch.global.L2 [%0];" ::"l"(line)); }

// Predicated, so that a run of these has no branch.
ULPGATE_DEVICE void store4_if(bool wanted, void* to, u32 value) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.u32 [%0], %1;}" ::"l"(to), "r"(value),
               "r"(wanted ? 1 : 0)
               : "memory");
}

// Between blocks, with no order among them.
ULPGATE_DEVICE void store_relaxed(uint4* to, uint4 v) {
  asm volatile("st.relaxed.gpu.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w)
               : "memory");
}
ULPGATE_DEVICE uint4 load_relaxed_or(uint4 v, bool wanted, const uint4* from) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %5, 0; @p ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];}"
               : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)
               : "l"(from), "r"(wanted ? 1 : 0)
               : "memory");
  return v;
}
// Counters between blocks, of 32 bits. A count publishes what the block wrote before its last barrier.
ULPGATE_DEVICE void count_up(void* counter) {
  asm volatile("red.release.gpu.global.add.s32 [%0], 1;" ::"l"(counter) : "memory");
}
ULPGATE_DEVICE int count_and_read(int* counter) {
  int before = 0;
  asm volatile("atom.acq_rel.gpu.global.add.s32 %0, [%1], 1;" : "=r"(before) : "l"(counter) : "memory");
  return before;
}
template <class Count>
ULPGATE_DEVICE Count read_counter(const Count* counter) {
  Count value = 0;
  asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(value) : "l"(counter) : "memory");
  return value;
}
// Counts up to `last`, and then back to zero. Returns the count before.
ULPGATE_DEVICE u32 count_around(void* counter, u32 last) {
  asm volatile("atom.relaxed.gpu.global.inc.u32 %0, [%1], %0;" : "+r"(last) : "l"(counter) : "memory");
  return last;
}

ULPGATE_DEVICE u32 shared_address(const void* pointer) { return static_cast<u32>(__cvta_generic_to_shared(pointer)); }

// From shared memory, and predicated.
ULPGATE_DEVICE void read16_if(bool wanted, u32 address, uint4& v) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %5, 0; @p ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];}"
               : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)
               : "r"(address), "r"(wanted ? 1 : 0)
               : "memory");
}
ULPGATE_DEVICE void read1_if(bool wanted, u32 address, u32& value) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %2, 0; @p ld.shared.u8 %0, [%1];}"
               : "+r"(value)
               : "r"(address), "r"(wanted ? 1 : 0)
               : "memory");
}

// Hides how a value was made: the compiler neither makes it anew at each use, nor hoists what follows from it.
ULPGATE_DEVICE u32 kept(u32 value) {
  asm volatile("" : "+r"(value));
  return value;
}

ULPGATE_DEVICE const u8* kept(const u8* pointer) {
  asm volatile("" : "+l"(pointer));
  return pointer;
}

// The thread's number, read anew. What follows from it is then not hoisted over a main loop, where it would spill.
ULPGATE_DEVICE int fresh_thread_index() {
  int index = 0;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
  return index;
}

template <class Layout>
struct WarpAndShared {
  u32 warp;
  Layout* shared;
};

// The warp's number and the dynamic shared memory, through one shuffle. So ptxas knows the first to be the same in all
// lanes, and does not make the second anew from a slow special register at each use.
template <class Layout>
ULPGATE_DEVICE WarpAndShared<Layout> warp_and_shared() {
  extern __shared__ __align__(1024) u8 dynamic_bytes[];
  const u32 both = __shfl_sync(kAllLanes, shared_address(dynamic_bytes) + threadIdx.x / 32, 0);
  return {both % 32, static_cast<Layout*>(__cvta_shared_to_generic(both / 1024 * 1024))};
}

// Four 8 by 8 matrices of 16-bit items. Each quad supplies a row of each; lane i gives the address of row i.
ULPGATE_DEVICE void store_matrices(u32 address, uint4 words) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(words.x),
               "r"(words.y), "r"(words.z), "r"(words.w)
               : "memory");
}

}  // namespace ulpgate::kernels::sm90
