#include "reference/formats/scale.hpp"

#include <algorithm>
#include <bit>

namespace ulpgate::formats {
namespace {

constexpr int kFractionBits = 23;
constexpr uint32_t kOne = 1U << kFractionBits;

// The least f32 fraction field at which the rule takes the next power of two.
uint32_t bump_threshold(const ElementFormat& format, ScaleRule rule, int exponent_field) {
  const int unused_bits = kFractionBits - format.mantissa_bits;
  switch (rule) {
    case ScaleRule::kFloor:
      return kOne;
    case ScaleRule::kEven:
      return kOne - (1U << (unused_bits - 1));
    case ScaleRule::kRceil:
      return (format.largest_code() << unused_bits) % kOne + 1;
    case ScaleRule::kCeil:
      return 1;
    case ScaleRule::kNearest:
      break;
  }
  // The one exception that the rule's producers make: at exponent field 2, any fraction goes up.
  return exponent_field == 2 ? 1 : kOne / 2;
}

}  // namespace

uint8_t choose_scale(const ElementFormat& format, ScaleRule rule, float amax) {
  const auto bits = std::bit_cast<uint32_t>(amax);
  const int exponent_field = static_cast<int>(bits >> kFractionBits & 0xFF);
  if (exponent_field == 0xFF) return kNanScale;
  const int bump = bits % kOne >= bump_threshold(format, rule, exponent_field) ? 1 : 0;
  return static_cast<uint8_t>(std::max(exponent_field + bump - format.max_exponent(), 0));
}

}  // namespace ulpgate::formats
