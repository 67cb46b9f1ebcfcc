// The kernels' own account of code formats, scale rules and the scale layout. It shares nothing with reference/.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/common/arguments.hpp"

namespace ulpgate::kernels {

struct CodeTraits {
  uint32_t mantissa_bits;
  uint32_t least_field;  // the f32 exponent field of the least normal
  uint32_t largest_code;
  uint32_t sign_bit;
  uint32_t largest_f32;    // the bits of the largest value
  uint32_t overflow_code;  // without saturation
  bool has_negative_zero;
};

constexpr CodeTraits traits_of(CodeFormat format) {
  constexpr std::array<CodeTraits, 7> kTraits{{
      {1, 127, 0x07, 0x08, 0x40C00000, 0x07, true},   // e2m1: 6
      {3, 127, 0x1F, 0x20, 0x40F00000, 0x1F, true},   // e2m3: 7.5
      {2, 125, 0x1F, 0x20, 0x41E00000, 0x1F, true},   // e3m2: 28
      {3, 121, 0x7E, 0x80, 0x43E00000, 0x7F, true},   // e4m3fn: 448
      {3, 120, 0x7F, 0x80, 0x43700000, 0x80, false},  // e4m3fnuz: 240
      {2, 113, 0x7B, 0x80, 0x47600000, 0x7C, true},   // e5m2: 57344
      {2, 112, 0x7F, 0x80, 0x47600000, 0x80, false},  // e5m2fnuz: 57344
  }};
  return kTraits[static_cast<size_t>(format)];
}

// A scale rule as arithmetic on the f32 bits of a block's largest magnitude.
struct ScaleRounding {
  uint32_t carry = 0;  // added to the bits; it reaches the exponent where the rule rounds up
  uint32_t lift = 0;   // what anything above 2^-125 is raised to first; only `nearest` has one
  int32_t max_exponent = 0;

  constexpr ScaleRounding() = default;
  constexpr ScaleRounding(ScaleRule rule, CodeFormat format)
      : lift(rule == ScaleRule::kNearest ? 0x01400000 : 0),
        max_exponent(static_cast<int32_t>(traits_of(format).largest_f32 >> 23) - 127) {
    if (rule == ScaleRule::kEven) carry = 0x400000 >> traits_of(format).mantissa_bits;
    if (rule == ScaleRule::kRceil) carry = ~traits_of(format).largest_f32 & 0x7FFFFF;
    if (rule == ScaleRule::kCeil) carry = 0x7FFFFF;
    if (rule == ScaleRule::kNearest) carry = 0x400000;
  }

  constexpr uint32_t scale_byte(uint32_t amax) const {
    const uint32_t lifted = amax > 0x01000000 && amax < lift ? lift : amax;
    const int32_t byte = static_cast<int32_t>((lifted + carry) >> 23) - max_exponent;
    if (amax >= 0x7F800000) return 255;
    return byte > 0 ? byte : 0;
  }
};

// The layout scale_e8m0: 256-byte tiles of 32 rows by 8 blocks, with `tiles_across` of them in a row of tiles.
// An aligned word holds rows r and r + 16 of blocks c and c + 4.
constexpr uint64_t shuffled_scale_offset(uint64_t row, uint32_t block, uint32_t tiles_across) {
  const auto inner = static_cast<uint32_t>(row);
  return (row / 32 * tiles_across + block / 8) * 256 +
         (block % 4 * 64 + inner % 16 * 4 + (block & 4) / 2 + inner / 16 % 2);
}

// The first row and block that word number `word` of that layout holds.
struct ScaleWord {
  uint64_t row;
  uint32_t block;

  constexpr ScaleWord(uint64_t word, uint32_t tiles_across)
      : row(word / 64 / tiles_across * 32 + word % 16),
        block(static_cast<uint32_t>(word / 64 % tiles_across * 8 + word / 16 % 4)) {}

  constexpr uint64_t row_of(uint32_t byte) const { return row + (byte % 2 == 1 ? 16 : 0); }
  constexpr uint32_t block_of(uint32_t byte) const { return block + byte / 2 * 4; }
};

constexpr int64_t shuffled_scale_words(int64_t rows, int64_t blocks) {
  return ceil_div<int64_t>(rows, 256) * ceil_div<int64_t>(blocks, 8) * 512;
}

}  // namespace ulpgate::kernels
