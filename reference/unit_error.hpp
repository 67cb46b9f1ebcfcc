// What a profile's unit can lose in one sum of products. docs/verdict.md derives the terms.
#pragma once

#include <bit>
#include <cstdint>

#include "reference/formats/element.hpp"
#include "reference/formats/layout.hpp"
#include "reference/profile.hpp"

namespace ulpgate {

inline constexpr double kLeastNormal = 0x1p-126;  // of f32 and bf16

// The exponent of the lowest set bit of a finite, nonzero value.
inline int quantum_exponent(double value) {
  return formats::exponent_of(value) - 52 + std::countr_zero(std::bit_cast<uint64_t>(value) | 1ULL << 52);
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
