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

// Predicated, so that a run of these has no branch.
ULPGATE_DEVICE void store4_if(bool wanted, void* to, u32 value) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.u32 [%0], %1;}" ::"l"(to), "r"(value),
               "r"(wanted ? 1 : 0)
               : "memory");
}

ULPGATE_DEVICE u32 shared_address(const void* pointer) { return static_cast<u32>(__cvta_generic_to_shared(pointer)); }

// Four 8 by 8 matrices of 16-bit items. Each quad supplies a row of each; lane i gives the address of row i.
ULPGATE_DEVICE void store_matrices(u32 address, uint4 words) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(words.x),
               "r"(words.y), "r"(words.z), "r"(words.w)
               : "memory");
}

}  // namespace ulpgate::kernels::sm90
