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
inline uint16_t bf16_code(float value) { return static_cast<uint16_t>(encode(formats::kBf16, value)); }

inline float fp4_value(uint32_t code) {
  constexpr std::array<float, 16> kValues{0, .5, 1, 1.5, 2, 3, 4, 6, -0., -.5, -1, -1.5, -2, -3, -4, -6};
  return kValues[code & 15];
}
inline float scale_value(uint8_t byte) { return byte == 255 ? NAN : std::ldexp(1.0F, byte - 127); }

// As hardware's approximate exp2: up to `ulps` off either way, and subnormals flushed.
inline float coarse_exp2(float x, int ulps) {
  const float value = std::exp2(x);
  if (value < 0x1p-126F) return 0;
  if (x == 0 || !std::isfinite(value)) return value;
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::bit_cast<float>(std::min(bits + (bits * 0x9E3779B1U >> 16) % (2 * ulps + 1) - ulps, 0x7F7FFFFFU));
}

enum class Unit : uint8_t {
  kLanes,     // eight f32 sums side by side
  kBackward,  // one f32 sum, from the end
  kHopper,    // steps of 16: the products and the accumulator are cut at 2^-25 of the largest, and so is the sum to f32
  kFp8,       // steps of 128: the products are cut at 2^-13 of the largest, and their sum is added in f32
};

inline float aligned_step(float sum, std::span<const float> a, const float* b, Unit unit) {
  double largest = unit == Unit::kHopper ? std::abs(sum) : 0;
  for (size_t i = 0; i < a.size(); ++i) largest = std::max(largest, std::abs(double{a[i]} * b[i]));
  const int kept = unit == Unit::kHopper ? 25 : 13;
  const int last = std::clamp(formats::exponent_of(largest), -500, 500) - kept;
  const double inverse = formats::power_of_two(-last);
  double total = unit == Unit::kHopper ? std::trunc(sum * inverse) : 0;
  for (size_t i = 0; i < a.size(); ++i) total += std::trunc(double{a[i]} * b[i] * inverse);
  total *= formats::power_of_two(last);
  if (unit == Unit::kFp8) return static_cast<float>(sum + total);
  const auto nearest = static_cast<float>(total);
  return std::abs(nearest) > std::abs(total) ? std::nextafter(nearest, 0.0F) : nearest;
}

// sum + a . b
inline float dot(float sum, std::span<const float> a, const float* b, Unit unit) {
  if (unit == Unit::kBackward) {
    for (size_t i = a.size(); i-- > 0;) sum += a[i] * b[i];
  } else if (unit == Unit::kLanes) {
    std::array<float, 8> lanes{};
    const size_t whole = a.size() / lanes.size() * lanes.size();
    for (size_t i = 0; i < whole; i += lanes.size()) {
      for (size_t lane = 0; lane < lanes.size(); ++lane) lanes[lane] += a[i + lane] * b[i + lane];
    }
    for (size_t i = whole; i < a.size(); ++i) lanes[0] += a[i] * b[i];
    for (const float lane : lanes) sum += lane;
  } else {
    const size_t step = unit == Unit::kHopper ? 16 : 128;
    for (size_t i = 0; i < a.size(); i += step)
      sum = aligned_step(sum, a.subspan(i, std::min(step, a.size() - i)), b + i, unit);
  }
  return sum;
}

}  // namespace ulpgate::planted
