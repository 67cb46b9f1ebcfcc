#include "reference/formats/runs.hpp"

#include <cmath>

#include "reference/formats/wide.hpp"

namespace ulpgate::formats {
namespace {

// A double's own addition does the rounding: the last bit of size + shifter(size) is worth the format's ulp.
struct Rounder {
  explicit Rounder(const ElementFormat& format)
      : least_normal(power_of_two(format.min_exponent())),
        lift(power_of_two(52 - format.mantissa_bits)),
        overflow(largest(format) + ulp(format, largest(format))) {}

  // |x|, or the imagined value one step above the largest if it is past that, or NaN.
  double size_of(double x) const { return std::abs(x) < overflow ? std::abs(x) : overflow; }
  double binade(double size) const { return binade_of(size > least_normal ? size : least_normal); }
  double shifter(double size) const { return binade(size) * lift; }

  double least_normal;
  double lift;
  double overflow;
};

int64_t bits_of(double x) { return std::bit_cast<int64_t>(x); }

// Not encode_each itself: g++ does not clone a template that is used before it is defined.
template <class Code>
ULPGATE_WIDE_LOOPS void encode_run(const ElementFormat& format, std::span<const double> values, Code* __restrict codes,
                                   bool saturate) {
  const Rounder rounder(format);
  const int binade_shift = 52 - format.mantissa_bits;
  const int sign_shift = 64 - format.bits();
  const int64_t top = format.largest_code();
  const int64_t nan = nan_code(format);
  // Each of these is a code, and the sign bit if that code has one.
  const int64_t past_top = encode(format, -rounder.overflow, Ties::kEven, saturate);
  const int64_t zero = encode(format, -0.0);
  const int64_t magnitude_bits = format.specials == Specials::kUnsignedZero && !saturate ? ~0LL : format.sign_bit() - 1;
  for (size_t i = 0; i < values.size(); ++i) {
    const double size = rounder.size_of(values[i]);
    const auto binades = static_cast<uint64_t>(bits_of(rounder.binade(size)) - bits_of(rounder.least_normal));
    const int64_t magnitude = static_cast<int64_t>(binades >> binade_shift) +
                              (bits_of(size + rounder.shifter(size)) - bits_of(rounder.shifter(size)));
    const auto sign = static_cast<int64_t>((std::bit_cast<uint64_t>(values[i]) & 1ULL << 63) >> sign_shift);
    int64_t code = magnitude == 0 ? zero & sign : magnitude | sign;
    code = magnitude > top ? past_top & (magnitude_bits | sign) : code;
    codes[i] = static_cast<Code>(std::isnan(values[i]) ? nan : code);
  }
}

}  // namespace

ULPGATE_WIDE_LOOPS void round_each(const ElementFormat& format, std::span<double> values) {
  using Limits = std::numeric_limits<double>;
  const Rounder rounder(format);
  for (double& value : values) {
    const double size = rounder.size_of(value);
    const double rounded = size + rounder.shifter(size) - rounder.shifter(size);
    const double result = std::copysign(rounded < rounder.overflow ? rounded : Limits::infinity(), value);
    value = std::isnan(value) ? Limits::quiet_NaN() : result;
  }
}

template <class Code>
void encode_each(const ElementFormat& format, std::span<const double> values, Code* codes, bool saturate) {
  encode_run(format, values, codes, saturate);
}

template void encode_each(const ElementFormat&, std::span<const double>, uint8_t*, bool);
template void encode_each(const ElementFormat&, std::span<const double>, uint16_t*, bool);
template void encode_each(const ElementFormat&, std::span<const double>, uint32_t*, bool);

}  // namespace ulpgate::formats
