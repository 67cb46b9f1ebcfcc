// The e8m0 scale format, and the rules that choose a block's scale from its largest magnitude.
#pragma once

#include <cstdint>
#include <limits>

#include "reference/formats/element.hpp"

namespace ulpgate::formats {

inline constexpr int kScaleBias = 127;
inline constexpr uint8_t kNanScale = 255;

// Byte s means 2^(s - 127). There is no zero and no Inf, so `s << 23` as f32 bits is wrong at both ends.
constexpr double decode_scale(uint8_t scale) {
  return scale == kNanScale ? std::numeric_limits<double>::quiet_NaN() : power_of_two(scale - kScaleBias);
}

enum class ScaleRule : uint8_t {
  kFloor,    // round amax down to a power of two
  kEven,     // round amax to the format's mantissa first; a tie always goes up
  kRceil,    // the least scale that clips nothing
  kCeil,     // round amax up to a power of two
  kNearest,  // round amax to the nearest power of two; e2m1 only
};

// `amax` is the block's largest magnitude. If it is Inf or NaN, the scale is NaN.
uint8_t choose_scale(const ElementFormat& format, ScaleRule rule, float amax);

}  // namespace ulpgate::formats
