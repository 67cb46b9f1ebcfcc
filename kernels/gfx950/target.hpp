// gfx950's part of kernels/common/target.cuh.
#pragma once

#include "kernels/gfx950/isa/convert.hpp"
#include "kernels/gfx950/isa/lanes.hpp"

#define ULPGATE_GRID_CONSTANT

namespace ulpgate::kernels::gfx950 {

using Stream = hipStream_t;
inline constexpr int kMisalignedStatus = hipErrorInvalidValue;
inline int launch_status() { return hipGetLastError(); }

ULPGATE_DEVICE uint4 load16(const void* from) { return *static_cast<const uint4*>(from); }
ULPGATE_DEVICE uint2 load8(const void* from) { return *static_cast<const uint2*>(from); }
ULPGATE_DEVICE u32 load4(const void* from) { return *static_cast<const u32*>(from); }

template <u32 kLanes>
ULPGATE_DEVICE u32 max_of_neighbours(u32 value) {
  return reduce_lanes<1, kLanes>(value, [](u32 a, u32 b) { return a > b ? a : b; });
}
ULPGATE_DEVICE u32 wave_max(u32 value) { return max_of_neighbours<kWaveLanes>(value); }

ULPGATE_DEVICE u32 bf16_amax(uint4 x) {
  return amax_bits<8>([&](int i) { return bf16_value(u32x4{x.x, x.y, x.z, x.w}, i); });
}
ULPGATE_DEVICE u32 bf16_amax(uint4 x, uint4 y) { return max(bf16_amax(x), bf16_amax(y)); }

// The instruction always saturates.
template <bool kSaturates = true>
ULPGATE_DEVICE u32 bf16_to_fp4(uint4 x, u32 scale, float /*factor*/) {
  return narrow_to_fp4([&](int i) { return bf16_value(u32x4{x.x, x.y, x.z, x.w}, i); }, scale);
}

template <class Value>
ULPGATE_DEVICE uint2 convert_to_fp8(Value value, bool is_e5m2) {
  f32x4 halves[2];
  ULPGATE_UNROLL for (int i = 0; i < 8; ++i) halves[i / 4][i % 4] = clamp_magnitude(value(i), is_e5m2 ? 57344 : 448);
  if (is_e5m2) return {to_e5m2x4(halves[0]), to_e5m2x4(halves[1])};
  return {to_e4m3x4(halves[0]), to_e4m3x4(halves[1])};
}

}  // namespace ulpgate::kernels::gfx950
