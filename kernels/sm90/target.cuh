// sm90's part of kernels/common/target.cuh.
#pragma once

#include "kernels/sm90/ptx/approximate.cuh"
#include "kernels/sm90/ptx/convert.cuh"
#include "kernels/sm90/ptx/memory.cuh"

#define ULPGATE_GRID_CONSTANT __grid_constant__

namespace ulpgate::kernels::sm90 {

using Stream = cudaStream_t;
inline constexpr int kMisalignedStatus = cudaErrorMisalignedAddress;
inline int launch_status() { return cudaGetLastError(); }

inline constexpr u32 kWaveLanes = 32;

template <u32 kLanes>
ULPGATE_DEVICE u32 max_of_neighbours(u32 value) {
  ULPGATE_UNROLL for (u32 distance = 1; distance < kLanes; distance *= 2) {
    value = max(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}
ULPGATE_DEVICE u32 wave_max(u32 value) { return __reduce_max_sync(kAllLanes, value); }

ULPGATE_DEVICE u32 bf16_amax(u32 pair) { return absmax2(splat_low(pair), splat_high(pair)) & 0x7FFF0000; }
ULPGATE_DEVICE u32 bf16_amax(uint4 x) { return bf16_amax(absmax8(x)); }
ULPGATE_DEVICE u32 bf16_amax(uint4 x, uint4 y) { return bf16_amax(absmax2(absmax8(x), absmax8(y))); }

template <bool kSaturates = true>
ULPGATE_DEVICE u32 bf16_to_fp4(uint4 x, u32 /*scale*/, float factor) {
  return encode_fp4<kSaturates>(x, factor);
}

}  // namespace ulpgate::kernels::sm90
