#include "reference/mla/weight_error.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "reference/mla/batch.hpp"

namespace ulpgate::mla {
namespace {

constexpr double kU = kUnitRoundoff;
// The roundings of a score's scaling, its difference from the maximum, and a split's stored LSE, relative to the
// scores.
constexpr double kArgumentRoundings = 24;
// A running maximum may lag the true one by this much, in natural-log units.
constexpr double kMostLag = 8;
// A running maximum moves at most once a step, and a kernel with wide steps may still take this few tokens at a time.
constexpr int64_t kLeastTile = 16;

double two_to(int64_t exponent) { return formats::power_of_two(static_cast<int>(exponent)); }

}  // namespace

ScoreError::ScoreError(const Profile& profile)
    : unit_(profile, kKeyWidth),
      exact_bits_(static_cast<int>(profile.exact_bits)),
      query_floor_(two_to(profile.query_floor_log2)) {}

double ScoreError::of(const RowMeasure& query, const RowMeasure& key, double product, double magnitudes) const {
  if (magnitudes == 0) return 0;
  if (magnitudes >= 0x1p127 || unit_.gamma >= 0.5) return std::numeric_limits<double>::infinity();
  const double rounded_query = query_floor_ * query.largest * std::sqrt(kKeyWidth) * key.norm;
  const int quantum = query.quantum + key.quantum;
  if (needs_quanta(query) && quantum >= -126 && magnitudes < two_to(quantum + exact_bits_)) return rounded_query;
  const double products = unit_.alpha * std::min(magnitudes, unit_.steps * query.largest * key.largest);
  const double accumulators = unit_.gamma * (magnitudes + std::abs(product)) / 2;
  return rounded_query + (products + accumulators + 2 * kKeyWidth * kLeastNormal) / (1 - unit_.gamma);
}

WeightError::WeightError(const Profile& profile, const Row& row)
    : top_(row.top), partial_(two_to(-profile.partial_bits)) {
  const auto tokens = static_cast<double>(row.tokens);
  const double splits = std::min(static_cast<double>(profile.second().splits), tokens);
  // The merge weighs each split by one more exp, of a logarithm.
  exponent_ = (profile.exp_error_u + 8 * (std::log(tokens) + kMostLag)) * kU;
  accumulator_ = (2 * splits + 8) * kU;
  if (!row.sum_is_exact) {
    const UnitError unit(profile.second(), row.tokens);
    product_ = unit.alpha;
    accumulator_ += unit.relative() - unit.alpha;
  }
  if (row.is_flat) return;
  const auto rescalings =
      static_cast<double>(formats::ceil_div(row.tokens, std::min(profile.second().step_products, kLeastTile)));
  exponent_ += ((rescalings + 1) * (profile.exp_error_u + 1) + kArgumentRoundings * std::abs(top_)) * kU;
  accumulator_ += rescalings * kU;
  rounding_ = two_to(-profile.probability_bits);
  floor_ = two_to(profile.probability_floor_log2) * std::exp(row.overshoot);
  denominator_ = tokens * kU;
}

WeightError::Weight WeightError::of(double score, double score_error) const {
  const double weight = std::exp(score - top_);
  const double delta = score_error + exponent_ + kArgumentRoundings * kU * std::abs(score);
  // delta / (1 - delta) is at least exp(delta) - 1, and far cheaper.
  const double drift = delta < 0.125 ? weight * delta / (1 - delta) : std::exp(score - top_ + delta) - weight;
  const double most = weight + drift;
  const double rounding = std::max(rounding_ * most, std::min(most, floor_));
  // The unit aligns a subnormal weight as the least normal one, which is floor / u_P.
  const double aligned = std::max(most + rounding, rounding_ > 0 && 2 * most >= floor_ ? floor_ / rounding_ : 0);
  const double sums = product_ * aligned + (accumulator_ + partial_) * (most + rounding);

  const bool is_tiny = weight < floor_;
  const double rounding_variance = is_tiny ? most * most : rounding * rounding / 3;
  // Partial sums of products with random signs stay within three times their norm.
  const double others = drift + product_ * aligned + (3 * accumulator_ + partial_) * weight;
  return {weight, drift + rounding + sums, rounding_variance + others * others, is_tiny};
}

double lse_rounding(double lse, double top, double parts) {
  return (8 * (std::abs(lse) + std::abs(top)) + parts + 8) * kU;
}

}  // namespace ulpgate::mla
