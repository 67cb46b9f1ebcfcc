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

constexpr float f16_value(uint32_t bits) { return widen<kF16Format>(bits); }
constexpr float bf16_value(uint32_t bits) { return float_of(bits << 16); }

constexpr uint32_t f16_bits(double x) { return formats::encode(kF16Format, x); }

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
  return x == x ? static_cast<Integer>(x) : 0;
}

}  // namespace ulpgate::sim
