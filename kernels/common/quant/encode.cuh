// Eight values at a time, from memory to codes.
#pragma once

#include "kernels/common/mx_format.hpp"
#include "kernels/common/target.cuh"

namespace ulpgate::kernels {

// Eight neighbouring elements of a row, as bf16 or as f32.
template <bool kIsF32>
struct Octet {
  static constexpr u32 kItemBytes = kIsF32 ? 4 : 2;
  uint4 words[kIsF32 ? 2 : 1] = {};

  ULPGATE_DEVICE void load(const u8* from) {
    words[0] = load16(from);
    if constexpr (kIsF32) words[1] = load16(from + 16);
  }

  // At any alignment. Elements from `count` on stay zero.
  ULPGATE_DEVICE void load(const u8* from, int count) {
    if (count >= 8 && reinterpret_cast<uintptr_t>(from) % 16 == 0) {
      load(from);
      return;
    }
    u32 item[8];
    ULPGATE_UNROLL for (int i = 0; i < 8; ++i) {
      item[i] = 0;
      if (i < count) item[i] = kIsF32 ? reinterpret_cast<const u32*>(from)[i] : reinterpret_cast<const u16*>(from)[i];
    }
    if constexpr (kIsF32) {
      words[0] = {item[0], item[1], item[2], item[3]};
      words[1] = {item[4], item[5], item[6], item[7]};
    } else {
      words[0] = {item[0] | item[1] << 16, item[2] | item[3] << 16, item[4] | item[5] << 16, item[6] | item[7] << 16};
    }
  }

  ULPGATE_DEVICE float operator[](int i) const {
    const uint4 four = words[kIsF32 ? i / 4 : 0];
    const u32 word[4] = {four.x, four.y, four.z, four.w};
    if (kIsF32) return __uint_as_float(word[i % 4]);
    return i % 2 == 0 ? low_value(word[i / 2]) : high_value(word[i / 2]);
  }

  // The largest magnitude as f32 bits, which order NaN above Inf.
  ULPGATE_DEVICE u32 amax() const {
    if constexpr (kIsF32) {
      u32 bits = 0;
      ULPGATE_UNROLL for (int i = 0; i < 8; ++i) bits = max(bits, __float_as_uint((*this)[i]) & 0x7FFFFFFF);
      return bits;
    } else {
      return bf16_amax(words[0]);
    }
  }
};

// Any format and tie rule. A magnitude that rounds above the largest becomes `overflow_code`.
ULPGATE_DEVICE u32 encode(float value, const CodeTraits& traits, Ties ties, u32 overflow_code) {
  const float size = fabsf(value);
  const u32 field = max(__float_as_uint(size) >> 23, traits.least_field);
  const float steps = size * __uint_as_float((254 + traits.mantissa_bits - field) << 23);
  const float nearest = rintf(steps);
  const bool is_tie = fabsf(steps - nearest) == 0.5F && ties != Ties::kEven;
  const float rounded = is_tie ? steps + (ties == Ties::kAway ? 0.5F : -0.5F) : nearest;
  u32 code = ((field - traits.least_field) << traits.mantissa_bits) + __float2uint_rz(rounded);
  if (code > traits.largest_code) code = overflow_code;
  const bool is_signed = (__float_as_uint(value) >> 31) != 0 && (code != 0 || traits.has_negative_zero);
  return code | (is_signed ? traits.sign_bit : 0);
}

// One code a byte. `value(i)` gives element i, already scaled.
template <class Value>
ULPGATE_DEVICE uint2 encode_bytes(Value value, const CodeTraits& traits, Ties ties, u32 overflow_code) {
  u32 words[2] = {};
  ULPGATE_UNROLL for (int i = 0; i < 8; ++i) words[i / 4] |= encode(value(i), traits, ties, overflow_code) << i % 4 * 8;
  return {words[0], words[1]};
}

}  // namespace ulpgate::kernels
