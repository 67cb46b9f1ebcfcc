// Floating-point element formats, from e2m1 to f32: what a code is worth, and which code a value rounds to.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <string_view>

namespace ulpgate::formats {

// Which codes are not finite numbers.
enum class Specials : uint8_t {
  kNone,          // fp4, fp6
  kNanOnly,       // the largest magnitude is NaN ("fn")
  kUnsignedZero,  // the code of -0 is NaN ("fnuz")
  kIeee,          // the top exponent holds Inf and NaN
};

enum class Ties : uint8_t { kEven, kAway, kTowardZero };

// From the top bit down a code holds a sign, an exponent field and a mantissa field. Subnormals are never flushed.
struct ElementFormat {
  std::string_view name;
  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;

  constexpr int bits() const { return 1 + exponent_bits + mantissa_bits; }
  constexpr uint32_t sign_bit() const { return 1U << (bits() - 1); }
  constexpr uint32_t largest_code() const {
    if (specials == Specials::kIeee) return sign_bit() - 1 - (1U << mantissa_bits);
    return sign_bit() - (specials == Specials::kNanOnly ? 2 : 1);
  }
  constexpr int min_exponent() const { return 1 - bias; }
  constexpr int max_exponent() const { return static_cast<int>(largest_code() >> mantissa_bits) - bias; }
};

inline constexpr ElementFormat kE2m1{"e2m1", 2, 1, 1, Specials::kNone};
inline constexpr ElementFormat kE2m3{"e2m3", 2, 3, 1, Specials::kNone};
inline constexpr ElementFormat kE3m2{"e3m2", 3, 2, 3, Specials::kNone};
inline constexpr ElementFormat kE4m3fn{"e4m3fn", 4, 3, 7, Specials::kNanOnly};
inline constexpr ElementFormat kE4m3fnuz{"e4m3fnuz", 4, 3, 8, Specials::kUnsignedZero};
inline constexpr ElementFormat kE5m2{"e5m2", 5, 2, 15, Specials::kIeee};
inline constexpr ElementFormat kE5m2fnuz{"e5m2fnuz", 5, 2, 16, Specials::kUnsignedZero};
inline constexpr ElementFormat kBf16{"bf16", 8, 7, 127, Specials::kIeee};
inline constexpr ElementFormat kF32{"f32", 8, 23, 127, Specials::kIeee};

inline constexpr std::array kByteFormats{&kE2m1, &kE2m3, &kE3m2, &kE4m3fn, &kE4m3fnuz, &kE5m2, &kE5m2fnuz};

// 2^exponent, for exponents from -1022 to 1023.
constexpr double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

// floor(log2 |x|). It is -1023 for zero and 1024 for Inf and NaN.
constexpr int exponent_of(double x) { return static_cast<int>(std::bit_cast<uint64_t>(x) >> 52 & 0x7FF) - 1023; }

constexpr bool is_nan(const ElementFormat& format, uint32_t code) {
  if (format.specials == Specials::kUnsignedZero) return code == format.sign_bit();
  const uint32_t last_number = format.largest_code() + (format.specials == Specials::kIeee ? 1 : 0);
  return (code & (format.sign_bit() - 1)) > last_number;
}

// Exact: every value of every format is a double.
constexpr double decode(const ElementFormat& format, uint32_t code) {
  const uint32_t magnitude = code & (format.sign_bit() - 1);
  if (is_nan(format, code)) return std::numeric_limits<double>::quiet_NaN();
  double value = std::numeric_limits<double>::infinity();
  if (magnitude <= format.largest_code()) {
    const int field = std::max(static_cast<int>(magnitude >> format.mantissa_bits), 1);
    const uint32_t significand = magnitude - (static_cast<uint32_t>(field - 1) << format.mantissa_bits);
    value = significand * power_of_two(field - format.bias - format.mantissa_bits);
  }
  return (code & format.sign_bit()) != 0 ? -value : value;
}

constexpr double largest(const ElementFormat& format) { return decode(format, format.largest_code()); }

// The gap between neighbouring values at |x|.
constexpr double ulp(const ElementFormat& format, double x) {
  return power_of_two(std::clamp(exponent_of(x), format.min_exponent(), format.max_exponent()) - format.mantissa_bits);
}

// Formats without NaN give 0, which stands for "unspecified".
constexpr uint32_t nan_code(const ElementFormat& format) {
  switch (format.specials) {
    case Specials::kNone:
      return 0;
    case Specials::kNanOnly:
      return format.sign_bit() - 1;
    case Specials::kUnsignedZero:
      return format.sign_bit();
    case Specials::kIeee:
      break;
  }
  return format.largest_code() + 1 + (1U << (format.mantissa_bits - 1));
}

// Rounds once, to the nearest code. A value overflows if it rounds to an imagined code one step above the largest.
// It then gives the largest if `saturate` is set or the format has no specials, else Inf, else NaN.
constexpr uint32_t encode(const ElementFormat& format, double x, Ties ties = Ties::kEven, bool saturate = false) {
  const auto bits = std::bit_cast<uint64_t>(x);
  const uint64_t fraction = bits & ((1ULL << 52) - 1);
  const int exponent = exponent_of(x);
  if (exponent == 1024 && fraction != 0) return nan_code(format);

  // Magnitude codes count up through the binades, so a carry out of the mantissa is already the right code.
  const int binade = std::max(exponent, format.min_exponent());
  const int dropped = std::min(52 - format.mantissa_bits + binade - exponent, 60);
  const uint64_t significand = fraction | 1ULL << 52;
  const uint64_t tie_goes_up = ties == Ties::kEven ? significand >> dropped & 1 : uint64_t{ties == Ties::kAway};
  uint64_t magnitude = (static_cast<uint64_t>(binade - format.min_exponent()) << format.mantissa_bits) +
                       ((significand + (1ULL << (dropped - 1)) - 1 + tie_goes_up) >> dropped);

  if (magnitude > format.largest_code()) {
    const bool clamps = saturate || format.specials == Specials::kNone;
    if (!clamps && format.specials != Specials::kIeee) return nan_code(format);
    magnitude = format.largest_code() + (clamps ? 0 : 1);
  }
  if (magnitude == 0 && format.specials == Specials::kUnsignedZero) return 0;
  return static_cast<uint32_t>(magnitude) | static_cast<uint32_t>(bits >> 63) * format.sign_bit();
}

// The nearest value of the format, ties to even.
constexpr double round_to(const ElementFormat& format, double x) {
  // Between the subnormals and the top binade, the double's own bits can be rounded.
  const int exponent = exponent_of(x);
  const bool is_ordinary =
      exponent >= format.min_exponent() && exponent < (1 << format.exponent_bits) - format.bias - 2;
  if (!is_ordinary) return x == 0 && format.specials != Specials::kUnsignedZero ? x : decode(format, encode(format, x));
  const auto bits = std::bit_cast<uint64_t>(x);
  const int dropped = 52 - format.mantissa_bits;
  return std::bit_cast<double>((bits + (1ULL << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped << dropped);
}

constexpr float bf16_to_float(uint16_t code) { return std::bit_cast<float>(static_cast<uint32_t>(code) << 16); }

}  // namespace ulpgate::formats
