// What a profile's unit can lose in one sum of products. docs/verdict.md derives the terms.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "reference/formats/element.hpp"
#include "reference/formats/layout.hpp"
#include "reference/profile.hpp"

namespace ulpgate {

inline constexpr double kLeastNormal = 0x1p-126;  // of f32 and bf16

// What the lowest set bit of a finite value is worth. It counts no zeros, so that loops over it vectorize.
inline double lowest_bit(double value) {
  const double size = std::abs(value);
  const auto bits = std::bit_cast<uint64_t>(size);
  const bool is_power_of_two = bits << 12 == 0;
  return size - std::bit_cast<double>(is_power_of_two ? 0 : bits & (bits - 1));
}

struct UnitError {
  UnitError(const Profile& profile, int64_t products)
      : steps(
            static_cast<double>(formats::ceil_div(formats::round_up(products, profile.k_tile), profile.step_products))),
        alpha(profile.product_error_u * kUnitRoundoff),
        gamma((profile.accumulator_error_u * steps + static_cast<double>(profile.splits - 1)) * kUnitRoundoff) {}

  // All that the sum can lose, relative to the sum of its products' magnitudes. It is void from 1 on.
  double relative() const { return gamma < 0.5 ? (alpha + gamma) / (1 - gamma) : 1; }

  double steps;
  double alpha;  // what one step can lose, relative to its largest product
  double gamma;  // what all steps can lose, relative to the largest accumulator
};

}  // namespace ulpgate
