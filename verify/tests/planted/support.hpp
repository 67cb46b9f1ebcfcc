// What the planted host kernels share: typed views of a call, and dot products as different units add them.
#pragma once

#include <ulpgate/kernel.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <string_view>

#include "reference/formats/element.hpp"

namespace ulpgate::planted {

// Null if the call has no such tensor.
template <class Item>
Item* data(const ulpgate_call* call, const char* name) {
  const ulpgate_tensor* tensor = ulpgate_find_tensor(call, name);
  return tensor != nullptr ? static_cast<Item*>(tensor->data) : nullptr;
}

inline int64_t length(const ulpgate_call* call, const char* name, int axis) {
  return ulpgate_find_tensor(call, name)->shape[axis];
}
inline bool is(const ulpgate_call* call, const char* name, std::string_view value) {
  return ulpgate_text(call, name) == value;
}
inline float real(const ulpgate_call* call, const char* name) {
  return static_cast<float>(ulpgate_find_param(call, name)->real);
}

inline float rounded(const formats::ElementFormat& format, float value) {
  return static_cast<float>(round_to(format, value));
}
inline uint16_t bf16_code(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>(std::isnan(value) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

inline float fp4_value(uint32_t code) {
  static constexpr std::array<float, 16> kValues{0, .5, 1, 1.5, 2, 3, 4, 6, -0., -.5, -1, -1.5, -2, -3, -4, -6};
  return kValues[code & 15];
}
inline float scale_value(uint8_t byte) {
  return byte == 255 ? NAN : static_cast<float>(formats::power_of_two(byte - 127));
}

// As hardware's approximate exp2: up to `ulps` off either way, and subnormals flushed.
inline float coarse_exp2(float x, int ulps) {
  const float value = std::exp2(x);
  if (value < 0x1p-126F) return 0;
  if (x == 0 || !std::isfinite(value)) return value;
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::bit_cast<float>(std::min(bits + (bits * 0x9E3779B1U >> 16) % (2 * ulps + 1) - ulps, 0x7F7FFFFFU));
}

enum class Unit : uint8_t {
  kForward,   // f32 adds, from the start
  kBackward,  // and from the end
  kHopper,  // steps of 16: the products and the accumulator are cut at 2^-25 of the largest, and the sum is cut to f32
  kFp8,     // steps of 128: the products are cut at 2^-13 of the largest, and their sum is added in f32
};

// The rows of a matrix, `stride` items apart.
struct Rows {
  const float* first;
  size_t stride;

  const float* operator[](size_t row) const { return first + row * stride; }
};

inline constexpr size_t kStepColumns = 64;

inline void aligned_step(std::span<float> sums, std::span<const float> factors, Rows rows, bool is_hopper) {
  std::array<double, kStepColumns> scales{};
  std::array<double, kStepColumns> totals{};
  for (size_t n = 0; n < sums.size(); ++n)
    scales[n] = is_hopper ? std::max(std::abs(double{sums[n]}), 0x1p-500) : 0x1p-500;
  for (size_t k = 0; k < factors.size(); ++k) {
    for (size_t n = 0; n < sums.size(); ++n) scales[n] = std::max(scales[n], std::abs(double{factors[k]} * rows[k][n]));
  }
  for (size_t n = 0; n < sums.size(); ++n) {
    const auto binade = std::bit_cast<double>(std::bit_cast<uint64_t>(scales[n]) >> 52 << 52);
    scales[n] = (is_hopper ? 0x1p25 : 0x1p13) / binade;
    totals[n] = is_hopper ? std::trunc(sums[n] * scales[n]) : 0;
  }
  for (size_t k = 0; k < factors.size(); ++k) {
    for (size_t n = 0; n < sums.size(); ++n) totals[n] += std::trunc(double{factors[k]} * rows[k][n] * scales[n]);
  }
  for (size_t n = 0; n < sums.size(); ++n) {
    const double total = totals[n] / scales[n];
    sums[n] = static_cast<float>(is_hopper ? std::bit_cast<double>(std::bit_cast<uint64_t>(total) >> 29 << 29)
                                           : sums[n] + total);
  }
}

// sums[n] += the sum over k of factors[k] * rows[k][n]
inline void accumulate(std::span<float> sums, std::span<const float> factors, Rows rows, Unit unit) {
  if (unit == Unit::kForward || unit == Unit::kBackward) {
    for (size_t i = 0; i < factors.size(); ++i) {
      const size_t k = unit == Unit::kForward ? i : factors.size() - 1 - i;
      const float factor = factors[k];
      for (size_t n = 0; n < sums.size(); ++n) sums[n] += factor * rows[k][n];
    }
    return;
  }
  const size_t step = unit == Unit::kHopper ? 16 : 128;
  for (size_t n = 0; n < sums.size(); n += kStepColumns) {
    for (size_t k = 0; k < factors.size(); k += step) {
      aligned_step(sums.subspan(n, std::min(kStepColumns, sums.size() - n)),
                   factors.subspan(k, std::min(step, factors.size() - k)), {rows[k] + n, rows.stride},
                   unit == Unit::kHopper);
    }
  }
}

}  // namespace ulpgate::planted
