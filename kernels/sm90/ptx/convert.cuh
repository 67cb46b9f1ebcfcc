// Eight values at a time to fp4 or fp8 codes.
#pragma once

#include "kernels/sm90/ptx/bf16x2.cuh"

namespace ulpgate::kernels::sm90 {

// bf16 times `factor` to packed e2m1, ties to even. As a function of the magnitude y, the code is
// min(2y, y + 2, y / 2 + 4, 7), rounded. One fma rounds each line, as a count of the ulps of 2, which are 2^-6.
// `factor` is a power of two from 2^-126 on, so that each slope is a bf16. Without kSaturates, y must be below 7.
template <bool kSaturates = true>
ULPGATE_DEVICE u32 encode_fp4(uint4 x, float factor) {
  constexpr u32 kTwo = 0x4000;
  const u32 factors = splat_high(__float_as_uint(factor));
  const u32 halves = mul2(factors, both_halves(0x3D00));  // 2^-5
  const u32 ones = mul2(factors, both_halves(0x3C80));
  const u32 twos = mul2(factors, both_halves(0x3C00));
  const auto magnitudes = [&](u32 pair) {
    const u32 size = abs2(pair);
    const u32 least = __vimin3_u16x2(fma2(size, halves, both_halves(kTwo)), fma2(size, ones, both_halves(kTwo + 2)),
                                     fma2(size, twos, both_halves(kTwo + 4)));
    return kSaturates ? __vminu2(least, both_halves(kTwo + 7)) : least;
  };
  // One byte each for elements 0, 2, 1 and 3 of two pairs. Its upper four bits are junk.
  const auto codes = [&](u32 first, u32 second) {
    return select_bits(0x07070707, magnitudes(second) * 256 + magnitudes(first), permute(first, second, 0xFBD9));
  };
  const u32 low = codes(x.x, x.y);
  const u32 high = codes(x.z, x.w);
  return select_bits(0x0F0F0F0F, permute(low, high, 0x5410), permute(low, high, 0x7632) * 16);
}

// value(0) to value(7) as e4m3fn or e5m2: ties to even, saturating.
template <class Value>
ULPGATE_DEVICE uint2 convert_to_fp8(Value value, bool is_e5m2) {
  u16 pairs[4];
  ULPGATE_UNROLL for (int i = 0; i < 4; ++i) {
    const float low = value(2 * i);
    const float high = value(2 * i + 1);
    if (is_e5m2) {  // NOLINT(bugprone-branch-clone): the instructions differ
      asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pairs[i]) : "f"(high), "f"(low));
    } else {
      asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pairs[i]) : "f"(high), "f"(low));
    }
  }
  return {permute(pairs[0], pairs[1], 0x5410), permute(pairs[2], pairs[3], 0x5410)};
}

}  // namespace ulpgate::kernels::sm90
