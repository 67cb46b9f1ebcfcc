// Number formats and layouts, as the planted kernels have them. They share nothing with reference/, so that the two
// sides cannot share a mistake. All is constexpr, and so serves device code too.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>

namespace ulpgate::faults {

inline constexpr int64_t kBlock = 32;
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
inline constexpr float kLog2E = 1.44269504F;
inline constexpr float kLn2 = 0.693147181F;

constexpr int64_t tiles_of(int64_t size, int64_t tile) { return (size + tile - 1) / tile; }
constexpr int64_t padded(int64_t size, int64_t tile) { return tiles_of(size, tile) * tile; }

constexpr uint32_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }
constexpr uint32_t magnitude_bits(float value) { return bits_of(value) & 0x7FFFFFFF; }
constexpr bool is_nan(float value) { return magnitude_bits(value) > 0x7F800000; }
constexpr double two_to(int64_t exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(1023 + exponent) << 52);
}

constexpr float bf16_value(uint16_t code) { return std::bit_cast<float>(uint32_t{code} << 16); }
constexpr uint16_t bf16_code(float value) {
  const uint32_t bits = bits_of(value);
  return static_cast<uint16_t>(is_nan(value) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}
constexpr float in_bf16(float value) { return bf16_value(bf16_code(value)); }

constexpr float scale_value(uint32_t byte) {
  return byte == 255 ? kNan : std::bit_cast<float>(byte == 0 ? 1U << 22 : byte << 23);
}

enum class Ties : uint8_t { kEven, kAway, kZero };
enum class Rule : uint8_t { kEven, kFloor, kRceil, kCeil, kNearest };

struct Minifloat {
  enum class Specials : uint8_t { kNone, kNanOnly, kInfAndNan, kNanForNegativeZero };

  int mantissa_bits;
  int bias;
  uint32_t largest;  // code
  uint32_t sign;     // bit
  Specials specials;

  constexpr int top_exponent() const { return static_cast<int>(largest >> mantissa_bits) - bias; }
  constexpr uint32_t nan() const { return specials == Specials::kNanForNegativeZero ? sign : sign - 1; }

  constexpr float value(uint32_t code) const {
    const uint32_t magnitude = code & (sign - 1);
    if (code == sign && specials == Specials::kNanForNegativeZero) return kNan;
    float result = magnitude == largest + 1 && specials == Specials::kInfAndNan ? kInfinity : kNan;
    if (magnitude <= largest) {
      const uint32_t binade = std::max(magnitude >> mantissa_bits, 1U);
      const uint32_t steps = magnitude - ((binade - 1) << mantissa_bits);
      result = static_cast<float>(steps * two_to(static_cast<int>(binade) - bias - mantissa_bits));
    }
    return (code & sign) != 0 ? -result : result;
  }

  constexpr uint32_t code(double x, Ties ties = Ties::kEven, bool saturates = true) const {
    const auto bits = std::bit_cast<uint64_t>(x);
    const auto magnitude = std::bit_cast<double>(bits << 1 >> 1);
    if (bits << 1 > std::bit_cast<uint64_t>(double{kInfinity}) << 1) return nan();
    uint32_t result = magnitude < two_to(top_exponent() + 1) ? nearest(magnitude, ties) : largest + 1;
    if (result > largest && (saturates || specials == Specials::kNone)) result = largest;
    if (result > largest && specials != Specials::kInfAndNan) return nan();
    const bool is_signed = bits >> 63 != 0 && (result != 0 || specials != Specials::kNanForNegativeZero);
    return is_signed ? result | sign : result;
  }

  constexpr uint32_t nearest(double magnitude, Ties ties) const {
    const int exponent = std::max(static_cast<int>(std::bit_cast<uint64_t>(magnitude) >> 52) - 1023, 1 - bias);
    const double steps = magnitude * two_to(mantissa_bits - exponent);
    const auto whole = static_cast<uint32_t>(steps);
    const bool tie_goes_up = ties == Ties::kAway || (ties == Ties::kEven && whole % 2 == 1);
    const bool goes_up = tie_goes_up ? steps - whole >= 0.5 : steps - whole > 0.5;
    return (static_cast<uint32_t>(exponent + bias - 1) << mantissa_bits) + whole + (goes_up ? 1 : 0);
  }

  // The e8m0 byte for a block whose largest magnitude has these bits.
  constexpr uint32_t scale_byte(uint32_t amax, Rule rule) const {
    if (amax >= 0x7F800000) return 255;
    uint32_t carry = 0;  // into the exponent
    if (rule == Rule::kEven) carry = 1U << (22 - mantissa_bits);
    if (rule == Rule::kRceil) carry = 0x7FFFFF - (bits_of(value(largest)) & 0x7FFFFF);
    if (rule == Rule::kCeil) carry = 0x7FFFFF;
    if (rule == Rule::kNearest) carry = amax >> 23 == 2 ? 0x7FFFFF : 0x400000;
    return std::max(static_cast<int>((amax + carry) >> 23) - top_exponent(), 0);
  }
};

inline constexpr Minifloat kE2m1{1, 1, 0x7, 0x8, Minifloat::Specials::kNone};
inline constexpr Minifloat kE2m3{3, 1, 0x1F, 0x20, Minifloat::Specials::kNone};
inline constexpr Minifloat kE3m2{2, 3, 0x1F, 0x20, Minifloat::Specials::kNone};
inline constexpr Minifloat kE4m3fn{3, 7, 0x7E, 0x80, Minifloat::Specials::kNanOnly};
inline constexpr Minifloat kE4m3fnuz{3, 8, 0x7F, 0x80, Minifloat::Specials::kNanForNegativeZero};
inline constexpr Minifloat kE5m2{2, 15, 0x7B, 0x80, Minifloat::Specials::kInfAndNan};
inline constexpr Minifloat kE5m2fnuz{2, 16, 0x7F, 0x80, Minifloat::Specials::kNanForNegativeZero};
inline constexpr Minifloat kBf16{7, 127, 0x7F7F, 0x8000, Minifloat::Specials::kInfAndNan};

// Twice the magnitudes of e2m1, a nibble each.
constexpr float fp4_value(uint32_t code) {
  return static_cast<float>(0xC8643210U >> (code % 8 * 4) & 15) * ((code & 8) != 0 ? -0.5F : 0.5F);
}

// In the layouts weight_16x16 and scale_e8m0. `columns` is the length of a row in memory.
constexpr int64_t shuffled_code_at(int64_t row, int64_t byte, int64_t columns) {
  return (row >> 4) * 16 * columns + (byte >> 4) * 256 + (row & 15) * 16 + (byte & 15);
}
constexpr int64_t shuffled_scale_at(int64_t row, int64_t block, int64_t columns) {
  return (row >> 5) * 32 * columns + (block >> 3) * 256 + (block & 3) * 64 + (row & 15) * 4 + (block >> 2 & 1) * 2 +
         (row >> 4 & 1);
}

// MXFP4 rows of `blocks` blocks.
struct Fp4Matrix {
  const uint8_t* codes;
  const uint8_t* scales;
  int64_t blocks;
  bool is_shuffled;

  constexpr const uint8_t* block_codes(int64_t row, int64_t block) const {
    return codes + (is_shuffled ? shuffled_code_at(row, block * 16, blocks * 16) : (row * blocks + block) * 16);
  }
  constexpr uint8_t scale(int64_t row, int64_t block) const {
    return scales[is_shuffled ? shuffled_scale_at(row, block, padded(blocks, 8)) : row * blocks + block];
  }
};

}  // namespace ulpgate::faults
