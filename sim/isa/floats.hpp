// Floating-point building blocks without branches, so that loops over lanes vectorize.
#pragma once

#include <bit>
#include <cstdint>

#include "reference/formats/element.hpp"

namespace ulpgate::sim {

using formats::ElementFormat;

inline constexpr ElementFormat kF16Format{"f16", 5, 10, 15, formats::Specials::kIeee};

// Fields of the MODE register.
inline constexpr uint32_t kModeRounding = 0xF, kModeF32InputDenormals = 1U << 4, kModeF32OutputDenormals = 1U << 5;
inline constexpr uint32_t kModeOtherDenormals = 3U << 6, kModeDx10Clamp = 1U << 8, kModeIeee = 1U << 9;
inline constexpr uint32_t kModeSaturates = 1U << 23;  // FP16_OVFL

constexpr uint32_t bits_of(float x) { return std::bit_cast<uint32_t>(x); }
constexpr float float_of(uint32_t bits) { return std::bit_cast<float>(bits); }

constexpr bool is_nan_bits(uint32_t f32) { return (f32 & 0x7FFFFFFF) > 0x7F800000; }
constexpr uint32_t flush_bits(uint32_t f32) { return (f32 & 0x7F800000) == 0 ? f32 & 0x80000000 : f32; }
constexpr float flush(float x) { return float_of(flush_bits(bits_of(x))); }

// The value of a code, for formats with fewer exponent bits than f32. Bits above the code are ignored.
template <const ElementFormat& kFormat>
constexpr float widen(uint32_t code) {
  constexpr auto kSmallest = static_cast<float>(formats::decode(kFormat, 1));
  constexpr int kShift = 23 - kFormat.mantissa_bits;
  constexpr auto kLargest = static_cast<int32_t>(kFormat.largest_code());
  const auto magnitude = static_cast<int32_t>(code & (kFormat.sign_bit() - 1));
  uint32_t bits = (magnitude << kShift) + ((127 - kFormat.bias) << 23);
  bits = magnitude < 1 << kFormat.mantissa_bits ? bits_of(static_cast<float>(magnitude) * kSmallest) : bits;
  if (kFormat.specials != formats::Specials::kNone) bits = magnitude > kLargest ? bits | 0x7F800000 : bits;
  return float_of(bits | (code & kFormat.sign_bit()) << (32 - kFormat.bits()));
}

// formats::encode with ties to even, in 32 bits. A NaN gives the largest code of a format that has no NaN.
template <const ElementFormat& kFormat>
constexpr uint32_t narrow(float x, bool saturates = false) {
  constexpr int kShift = 23 - kFormat.mantissa_bits;
  constexpr auto kLargest = static_cast<int32_t>(kFormat.largest_code());
  constexpr int32_t kLeastNormal = (127 + kFormat.min_exponent()) << 23;
  // Adding it rounds at the format's smallest step, and leaves the code in the low bits.
  constexpr int32_t kRounder = kLeastNormal + (kShift << 23);
  constexpr bool kHasSpecials = kFormat.specials != formats::Specials::kNone;
  const auto size = static_cast<int32_t>(bits_of(x) & 0x7FFFFFFF);
  const int32_t normal = (size - kLeastNormal + (1 << 23) + (1 << (kShift - 1)) - 1 + (size >> kShift & 1)) >> kShift;
  const int32_t small = static_cast<int32_t>(bits_of(float_of(size) + float_of(kRounder))) - kRounder;
  const int32_t most = kLargest + (kHasSpecials && !saturates ? 1 : 0);
  const int32_t rounded = std::min(size < kLeastNormal ? small : normal, most);
  constexpr uint32_t kNan = kHasSpecials ? formats::nan_code(kFormat) : kLargest;
  const uint32_t code = rounded | (bits_of(x) >> 31) * kFormat.sign_bit();
  const uint32_t number = kFormat.specials == formats::Specials::kNanOnly && rounded > kLargest ? kNan : code;
  return size > 0x7F800000 ? kNan : number;
}

constexpr float f16_value(uint32_t bits) { return widen<kF16Format>(bits); }
constexpr float bf16_value(uint32_t bits) { return float_of(bits << 16); }

constexpr uint32_t f16_bits(float x) { return narrow<kF16Format>(x); }

constexpr uint32_t bf16_bits(float x) {
  const uint32_t bits = bits_of(x);
  return is_nan_bits(bits) ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// Rounds to odd, so that a second rounding to a narrower format is as good as one.
constexpr float to_odd(double x) {
  const auto bits = std::bit_cast<uint64_t>(x);
  constexpr uint64_t kDropped = (uint64_t{1} << 29) - 1;
  return static_cast<float>(std::bit_cast<double>((bits | ((bits & kDropped) + kDropped)) & ~kDropped));
}

// Truncates and saturates. NaN gives 0.
template <class Integer, class Float>
constexpr Integer to_integer(Float x) {
  constexpr Integer kLeast = std::numeric_limits<Integer>::min(), kMost = std::numeric_limits<Integer>::max();
  if (x >= static_cast<Float>(kMost)) return kMost;
  if (x <= static_cast<Float>(kLeast)) return kLeast;
  return __builtin_isnan(x) ? 0 : static_cast<Integer>(x);
}

}  // namespace ulpgate::sim
