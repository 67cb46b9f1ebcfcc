// A precision profile: how a kernel may round. tolerances.toml names them, and docs/verdict.md derives the bounds.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace ulpgate {

inline constexpr double kUnitRoundoff = 0x1p-24;  // u, of f32
inline constexpr int64_t kAnyScaleSpan = 2 * 254;

// The defaults describe f32 additions that round to nearest.
struct Profile {
  std::string name;
  std::string description;

  // A dot product runs in steps of `step_products` exact products. One step errs by at most
  // product_error_u * u * (its largest product) + accumulator_error_u * u * (its larger accumulator).
  int64_t step_products = 1;
  double product_error_u = 0;
  double accumulator_error_u = 1;
  // K may be filled with zeros up to a multiple of this, and the last products spread over all of those steps.
  int64_t k_tile = 1;
  // Partial sums that are joined by f32 additions, beyond the steps.
  int64_t splits = 1;
  // A sum is exact if its magnitudes add up to less than 2^exact_bits times the least quantum of its products.
  int64_t exact_bits = 24;
  // For units that take MXFP4 blocks with their scales. Where the sums of the two scale bytes, over a dot product's
  // nonzero blocks, differ by more than scale_span, it is never exact and wide_product_error_u applies.
  int64_t scale_span = kAnyScaleSpan;
  double wide_product_error_u = 0;
  // Outputs that depend on a nonzero block with a finite scale outside this range are unchecked.
  int64_t min_scale_byte = 0;
  int64_t max_scale_byte = 254;

  // The unit of an operator's second product (weights times values; stage 2), where it is not the one above.
  std::shared_ptr<const Profile> second_unit{};
  const Profile& second() const { return second_unit ? *second_unit : *this; }

  // The relative error of one exp, beyond the rounding of its argument.
  double exp_error_u = 5;
  // Attention weights round to this many significant bits, and may also err by 2^floor of the row's largest.
  int64_t probability_bits = 24;
  int64_t probability_floor_log2 = -126;
  // An element of a query may err by 2^this of its head's largest.
  int64_t query_floor_log2 = -1000;
  // A split's output rounds to this many bits, and may also err by 2^floor of the sequence's largest value.
  int64_t partial_bits = 24;
  int64_t partial_floor_log2 = -1000;

  // The relative error of an MoE activation, beyond the rounding of its sigmoid's argument.
  double activation_error_u = 12;
  // Each expert's term is rounded to bf16 and added to a bf16 output, in any order. Otherwise the sum is f32.
  bool bf16_atomic_reduction = false;
};

}  // namespace ulpgate
