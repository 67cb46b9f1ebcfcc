// How far a kernel's scores and softmax weights can be from the exact ones. docs/verdict.md derives each term.
#pragma once

#include <cstdint>

#include "reference/mla/operands.hpp"
#include "reference/unit_error.hpp"

namespace ulpgate::mla {

// Of q . k, before the softmax scale.
class ScoreError {
 public:
  explicit ScoreError(const Profile& profile);

  // On a unit as fine as f32 adds, proving a sum exact gains nothing beside the other terms, and quanta cost time.
  // Only a huge query makes such a unit's error void the row.
  bool needs_quanta(const RowMeasure& query) const { return unit_.relative() > 0x1p-12 || query.largest >= 0x1p15; }
  double relative() const { return unit_.relative(); }
  // `magnitudes` is an upper limit of S. Inf where the sum may overflow.
  double of(const RowMeasure& query, const RowMeasure& key, double product, double magnitudes) const;

 private:
  UnitError unit_;
  int exact_bits_;
  double query_floor_;
};

// Of the weights of one row, exp(score - top), where `top` is its largest score.
class WeightError {
 public:
  struct Row {
    int64_t tokens;
    double top;
    double overshoot;   // how far above `top` a kernel's largest score can be
    bool is_flat;       // the query is zero, so every weight is exactly 1
    bool sum_is_exact;  // and then the second product does not round either
  };

  struct Weight {
    double value;
    double error;     // the worst case, with its share of what the second product and the merge lose
    double variance;  // an upper limit, where values have random signs
    bool is_tiny;     // under the floor of the weights' format
  };

  WeightError(const Profile& profile, const Row& row);

  Weight of(double score, double score_error) const;
  // Relative to the result: the additions of the denominator.
  double denominator_error() const { return denominator_; }
  // Relative errors that follow the result itself, not the single values.
  double shared_noise() const { return accumulator_ + partial_; }
  double honest_slope() const { return rounding_ * rounding_ / 2 + product_ + accumulator_; }

 private:
  double top_;
  double exponent_ = 0;  // added to each score's error
  double rounding_ = 0;  // u_P
  double floor_ = 0;     // t
  double product_ = 0;   // alpha of the second product
  double accumulator_;   // its gamma, the rescalings and the merge's sums
  double partial_;       // the rounding of a split's output
  double denominator_ = 0;
};

// What the LSE of `parts` terms loses in its logarithm and its last sums.
double lse_rounding(double lse, double top, double parts);

}  // namespace ulpgate::mla
