// The vocabulary of device code that is compiled for both targets. Each target defines:
//
//   Stream, launch_status(), kMisalignedStatus      for launches
//   load16, load8, load4                            of aligned, constant memory
//   permute, low_value, high_value, to_bf16x2       on bytes and pairs of bf16
//   kWaveLanes, wave_max, max_of_neighbours<N>      over a wave, or over aligned runs of N lanes; all lanes take part
//   bf16_amax(x), bf16_amax(x, y)                   the largest magnitude of 8 or 16 bf16 as f32 bits, NaN above Inf
//   bf16_to_fp4<kSaturates>(x, scale, factor)       ties to even; `factor` is the inverse of the e8m0 `scale`.
//                                                   With kSaturates false, the scaled magnitudes must be below 7.
//   convert_to_fp8(value, is_e5m2)                  value(0) to value(7), ties to even, saturating
#pragma once

#ifdef __HIP__
#include "kernels/gfx950/target.hpp"
#define ULPGATE_TARGET gfx950
#define ULPGATE_TARGET_NAME "gfx950"
#else
#include "kernels/sm90/target.cuh"
#define ULPGATE_TARGET sm90
#define ULPGATE_TARGET_NAME "sm90"
#endif

namespace ulpgate::kernels {

using namespace ULPGATE_TARGET;

// The first `count` of up to kBytes bytes, at any alignment.
template <u32 kBytes>
ULPGATE_DEVICE void store_bytes(u8* to, uint2 bytes, int count) {
  if (count >= static_cast<int>(kBytes) && reinterpret_cast<uintptr_t>(to) % kBytes == 0) {
    if (kBytes == 4) *reinterpret_cast<u32*>(to) = bytes.x;
    if (kBytes == 8) *reinterpret_cast<uint2*>(to) = bytes;
    return;
  }
  ULPGATE_UNROLL for (int i = 0; i < static_cast<int>(kBytes); ++i) {
    if (i < count) to[i] = static_cast<u8>((i < 4 ? bytes.x : bytes.y) >> i % 4 * 8);
  }
}

// x / divisor by one multiplication. Exact while x * divisor is below 2^64.
struct Divider {
  u64 inverse;  // 0 stands for a divisor of 1

  explicit Divider(u64 divisor) : inverse(divisor <= 1 ? 0 : ~u64{0} / divisor + 1) {}
  ULPGATE_DEVICE u64 quotient(u64 x) const { return inverse == 0 ? x : __umul64hi(x, inverse); }
};

}  // namespace ulpgate::kernels
