// Per-tensor fp8: one f32 scale for the whole tensor. A code is worth decode(code) * scale.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "reference/formats/runs.hpp"

namespace ulpgate::formats {

// Both forms divide in f32; a product with the reciprocal gives other codes.
enum class Arithmetic : uint8_t {
  kInBf16,  // each quotient is rounded again, to bf16; amax is at least 1e-12; codes saturate
  kInF32,   // an all-zero tensor gets scale 0 and NaN codes
};

inline float tensor_scale(const ElementFormat& format, Arithmetic arithmetic, float amax) {
  const auto top = static_cast<float>(largest(format));
  if (arithmetic == Arithmetic::kInF32 || std::isnan(amax)) return amax / top;
  const auto least_amax = static_cast<float>(round_to(kBf16, 1e-12));
  return static_cast<float>(round_to(kBf16, std::max(amax, least_amax) / top));
}

// `values` are f32 numbers, and are overwritten.
inline void encode_scaled(const ElementFormat& format, Arithmetic arithmetic, std::span<double> values, float scale,
                          uint8_t* codes) {
  for (double& value : values) value = static_cast<float>(value) / scale;
  if (arithmetic == Arithmetic::kInBf16) round_each(kBf16, values);
  encode_each(format, values, codes, /*saturate=*/arithmetic == Arithmetic::kInBf16);
}

}  // namespace ulpgate::formats
