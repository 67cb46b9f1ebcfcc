// Conversions among f32, bf16, fp8 and fp4. All round to nearest even. A `scale` is an e8m0 byte.
#pragma once

#include "kernels/gfx950/isa/base.hpp"

namespace ulpgate::kernels::gfx950 {

ULPGATE_DEVICE float low_value(u32 pair) { return bits_as<float>(pair << 16); }
ULPGATE_DEVICE float high_value(u32 pair) { return bits_as<float>(pair & 0xFFFF0000); }

ULPGATE_DEVICE u32 to_bf16x2(float low, float high) {
  return bits_as<u32>(__builtin_convertvector(f32x2{low, high}, Vector<__bf16, 2>));
}

// Element `index` of eight bf16.
ULPGATE_DEVICE float bf16_value(u32x4 pairs, int index) {
  return index % 2 == 0 ? low_value(pairs[index / 2]) : high_value(pairs[index / 2]);
}

// Each of the four nibbles of `selector` picks a byte of b:a.
ULPGATE_DEVICE u32 permute(u32 a, u32 b, u32 selector) {
  return __builtin_amdgcn_perm(
      b, a, (selector & 7) | (selector & 0x70) << 4 | (selector & 0x700) << 8 | (selector & 0x7000) << 12);
}

// The conversions read only the exponent field, so this is right for bytes 0 and 255 too.
ULPGATE_DEVICE float scale_operand(u32 scale) { return bits_as<float>(scale << 23); }

// The largest magnitude of value(0) to value(kCount - 1), as f32 bits. NaN wins. It takes one instruction a pair.
template <int kCount, class Value>
ULPGATE_DEVICE u32 amax_bits(Value value) {
  float amax = __builtin_fabsf(value(0));
  ULPGATE_UNROLL for (int i = 1; i < kCount; ++i) amax = __builtin_elementwise_maximum(amax, __builtin_fabsf(value(i)));
  return bits_as<u32>(amax) & 0x7FFFFFFF;
}

// value(0) to value(7) over the scale, as packed e2m1, saturating. What the hardware makes of NaN is not known, so
// scale 255 gives codes of 1. Values go through f32, since its handling of subnormal bf16 is not known either.
template <class Value>
ULPGATE_DEVICE u32 narrow_to_fp4(Value value, u32 scale) {
  auto codes = bits_as<u32>(value(0));  // all of it is overwritten, and this register is free
  unrolled<4>([&](auto byte) {
    codes = __builtin_amdgcn_cvt_scalef32_pk_fp4_f32(codes, value(2 * byte), value(2 * byte + 1), scale_operand(scale),
                                                     byte.value);
  });
  return scale == 255 ? 0x22222222 : codes;
}

// Eight e2m1 times the scale, as bf16. Only for scales from 2 to 252, where every result is normal or zero.
ULPGATE_DEVICE u32x4 widen_normal_fp4(u32 codes, u32 scale) {
  u32x4 pairs;
  unrolled<4>([&](auto byte) {
    pairs[byte.value] =
        bits_as<u32>(__builtin_amdgcn_cvt_scalef32_pk_bf16_fp4(codes, scale_operand(scale), byte.value));
  });
  return pairs;
}

// The same for every scale, in twice the instructions. Exact up to 252; above, large codes become Inf.
ULPGATE_DEVICE u32x4 widen_any_fp4(u32 codes, u32 scale) {
  u32x4 pairs;
  unrolled<4>([&](auto byte) {
    const f32x2 values = __builtin_amdgcn_cvt_scalef32_pk_f32_fp4(codes, scale_operand(scale), byte.value);
    pairs[byte.value] = to_bf16x2(values.x, values.y);
  });
  return pairs;
}

// Four values as e4m3. Beyond 448 they give NaN, not 448.
ULPGATE_DEVICE u32 to_e4m3x4(f32x4 x) {
  return __builtin_amdgcn_cvt_pk_fp8_f32(x.z, x.w, __builtin_amdgcn_cvt_pk_fp8_f32(x.x, x.y, 0, false), true);
}
ULPGATE_DEVICE u32 to_e5m2x4(f32x4 x) {
  return __builtin_amdgcn_cvt_pk_bf8_f32(x.z, x.w, __builtin_amdgcn_cvt_pk_bf8_f32(x.x, x.y, 0, false), true);
}

ULPGATE_DEVICE f32x4 from_e4m3x4(u32 codes) {
  const f32x2 low = __builtin_amdgcn_cvt_pk_f32_fp8(static_cast<int>(codes), false);
  const f32x2 high = __builtin_amdgcn_cvt_pk_f32_fp8(static_cast<int>(codes), true);
  return {low.x, low.y, high.x, high.y};
}

// NaN may be lost.
ULPGATE_DEVICE float clamp_magnitude(float value, float limit) { return __builtin_amdgcn_fmed3f(value, -limit, limit); }

}  // namespace ulpgate::kernels::gfx950
