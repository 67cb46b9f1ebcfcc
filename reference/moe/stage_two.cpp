#include "reference/moe/stage_two.hpp"

#include <algorithm>
#include <cmath>

#include "reference/matrix.hpp"
#include "reference/unit_error.hpp"

namespace ulpgate::moe {
namespace {

using formats::kBf16;
using formats::kBlockSize;
using Certainty = Intermediate::Certainty;

constexpr int64_t kPairsAtOnce = 4096;
constexpr int64_t kWeightRowsAtOnce = 32;
constexpr double kLargestSum = 0x1p126;

// For pairs whose operand is in doubt, no sum is certified: each product can move by its radius, and the unit can lose
// its share of the largest that it may be.
void widen_for_doubt(const Layer& layer, const Intermediate& h, const Job& job, Sums& sums) {
  std::vector<int64_t> rows;
  for (int64_t row = 0; row < std::ssize(job.pairs); ++row) {
    if (h.certainty[job.pairs[row]] == Certainty::kBounded) rows.push_back(row);
  }
  if (rows.empty()) return;
  const Profile& unit = layer.profile.second();
  // A flipped scale may also widen the span, and a wide step aligns the code 0.5 as 1 on both sides.
  const double relative = UnitError(unit, h.width).relative() + 4 * unit.wide_product_error_u * kUnitRoundoff;
  const auto aligned = [](double size) { return size > 0 ? std::max(size, kLeastNormal) : 0; };
  Matrix slack(std::ssize(rows), h.width);
  for (int64_t i = 0; i < slack.rows(); ++i) {
    for (int64_t k = 0, at = job.pairs[rows[i]] * h.width; k < h.width; ++k, ++at) {
      slack.row(i)[k] = h.radii[at] + relative * aligned(std::abs(h.values[at]) + double{h.radii[at]});
    }
  }
  const Operand weights = layer.w2.operand(job.expert, layer.hidden);
  Matrix errors(slack.rows(), layer.hidden);
  Matrix sizes(kWeightRowsAtOnce, h.width);
  for (int64_t first = 0; first < layer.hidden; first += kWeightRowsAtOnce) {
    for (int64_t block = 0; block < std::ssize(sizes.items()) / kBlockSize; ++block) {
      const int64_t blocks = h.width / kBlockSize;
      std::ranges::transform(weights.block(first + block / blocks, block % blocks).values,
                             &sizes.items()[block * kBlockSize],
                             [&](double value) { return aligned(std::abs(value)); });
    }
    add_transposed_product(errors, first, slack, sizes);
  }
  for (int64_t i = 0; i < errors.rows(); ++i) {
    for (int64_t column = 0; column < layer.hidden; ++column) {
      const double error = errors.row(i)[column] + 2 * static_cast<double>(h.width) * kLeastNormal;
      float& stored = sums.error[rows[i] * layer.hidden + column];
      stored = std::max(stored, error < relative * kLargestSum ? rounded_up_error(error) : HUGE_VALF);
    }
  }
}

Sums project(const Layer& layer, const Intermediate& h, const Job& job) {
  const Operand rows{std::ssize(job.pairs), [&](int64_t row, int64_t index) { return h.block(job.pairs[row], index); }};
  Sums sums = dot_products(rows, layer.w2.operand(job.expert, layer.hidden), h.width / kBlockSize,
                           layer.profile.second(), /*zero_mean_inputs=*/false);
  widen_for_doubt(layer, h, job, sums);
  return sums;
}

// The sum of one output's terms, in any order.
struct Reduction {
  double value = 0;
  double error = 0;  // of the terms themselves
  double magnitudes = 0;
  // For bf16 atomics: half an ulp of each term, an upper variance of those roundings, and what they come to.
  double roundings = 0;
  double variance = 0;
  double rounded_away = 0;

  void add(double weight, double sum, double sum_error, double bias, bool is_atomic) {
    const double term = weight * (sum + bias);
    const bool is_zero = (weight == 0 && std::isfinite(sum_error)) || (sum == 0 && sum_error == 0 && bias == 0);
    value += term;
    if (is_zero) return;
    // The weight may meet the sum and the bias together or apart.
    const double own =
        std::abs(weight) *
            (sum_error + 3 * kUnitRoundoff * (std::abs(sum) + sum_error + std::abs(bias)) + kLeastNormal) +
        kLeastNormal;
    error += own;
    magnitudes += std::abs(term) + own;
    if (!is_atomic) return;
    const double gap = ulp(kBf16, std::abs(term) + own);
    roundings += gap / 2;
    const double forced = round_to(kBf16, term) - term;
    variance += std::max(gap * gap / 12, forced * forced);
    rounded_away += forced;
  }

  // The worst error, and an upper RMS.
  std::pair<double, double> finish(double terms, bool is_atomic) const {
    if (magnitudes == 0) return {0, 0};
    // No partial sum passes that of the terms of one sign.
    const double partial = (magnitudes + std::abs(value) + error) / 2;
    const double adds = terms - 1;
    if (!is_atomic) {
      const double worst = error + adds * (kUnitRoundoff * partial * (1 + 0x1p-16) + kLeastNormal);
      return {worst, worst};
    }
    const double gap = ulp(kBf16, partial * std::pow(1 + 0x1p-8, terms));
    // The sum of two bf16 numbers is a tie half of the time, which makes the variance ulp^2 / 8.
    return {error + roundings + adds * (gap / 2 + kLeastNormal), error + std::sqrt(variance + adds * gap * gap / 8)};
  }
};

// Jobs run side by side, and their terms are then added in order, so the bits do not depend on the threads.
void add_terms(const Layer& layer, const Intermediate& h, std::span<const Job> jobs, std::vector<Reduction>& totals,
               double& slope) {
  std::vector<Sums> sums(jobs.size());
  parallel_for(std::ssize(jobs), 1, [&](int64_t i, int64_t /*end*/) { sums[i] = project(layer, h, jobs[i]); });
  for (const Sums& one : sums) slope = std::max(slope, one.honest_slope);
  const Tensor& weights = layer.inputs->at("topk_weights");
  parallel_for(layer.hidden, 1024, [&](int64_t begin, int64_t end) {
    for (size_t i = 0; i < jobs.size(); ++i) {
      for (int64_t row = 0; row < std::ssize(jobs[i].pairs); ++row) {
        const int64_t pair = jobs[i].pairs[row];
        for (int64_t column = begin, at = row * layer.hidden + begin; column < end; ++column, ++at) {
          totals[pair / layer.topk * layer.hidden + column].add(
              weights.value(pair), sums[i].value[at], sums[i].error[at], layer.w2.bias(jobs[i].expert, column),
              layer.profile.bf16_atomic_reduction);
        }
      }
    }
  });
}

struct Token {
  double terms = 0;
  Certainty certainty = Certainty::kExact;
};

void finish_token(const Layer& layer, const Token& token, std::span<const Reduction> totals, int64_t first, Sums& out) {
  const bool is_finite = std::ranges::all_of(totals, [](const Reduction& total) { return std::isfinite(total.value); });
  for (int64_t i = 0; i < layer.hidden; ++i) {
    const Reduction& total = totals[i];
    out.value[first + i] = token.certainty == Certainty::kVoid ? NAN : total.value;
    const bool has_bound = is_finite && token.certainty != Certainty::kVoid && total.magnitudes < kLargestSum;
    const auto [error, noise] =
        has_bound ? total.finish(token.terms, layer.profile.bf16_atomic_reduction) : std::pair{HUGE_VAL, 0.0};
    out.error[first + i] = error == 0 ? 0 : rounded_up_error(error);
    // One flipped code is no noise: it moves a whole row at once.
    if (layer.with_noise && noise > 0 && (layer.noise_is_advice || token.certainty == Certainty::kExact))
      out.noise[first + i] = rounded_up_error(noise);
  }
}

// Terms of few products take few distinct values, so their roundings to bf16 need not average out.
double slope_of_rounded_terms(const std::vector<Reduction>& totals, const Sums& out) {
  double along = 0;
  double squares = 0;
  for (size_t i = 0; i < out.noise.size(); ++i) {
    if (out.noise[i] == 0) continue;
    const double x = out.value[i] / out.noise[i];
    along += totals[i].rounded_away / out.noise[i] * x;
    squares += x * x;
  }
  return squares > 0 ? std::abs(along) / squares : 0;
}

}  // namespace

Sums stage_two(const Layer& layer, const Intermediate& h) {
  const auto count = static_cast<size_t>(layer.tokens * layer.hidden);
  std::vector<Reduction> totals(count);
  std::vector<Token> tokens(layer.tokens);
  double slope = 0;
  size_t first = 0;
  int64_t pairs = 0;
  for (size_t i = 0; i < layer.jobs.size(); ++i) {
    for (const int64_t pair : layer.jobs[i].pairs) {
      Token& token = tokens[pair / layer.topk];
      token = {token.terms + 1, std::max(token.certainty, h.certainty[pair])};
    }
    pairs += std::ssize(layer.jobs[i].pairs);
    if (pairs < kPairsAtOnce && i + 1 < layer.jobs.size()) continue;
    add_terms(layer, h, std::span(layer.jobs).subspan(first, i + 1 - first), totals, slope);
    first = i + 1;
    pairs = 0;
  }
  Sums out{std::vector<double>(count), std::vector<float>(count), std::vector<float>(layer.with_noise ? count : 0),
           slope + (layer.profile.bf16_atomic_reduction ? 0x1p-17 * static_cast<double>(layer.topk) : 0)};
  parallel_for(layer.tokens, 16, [&](int64_t begin, int64_t end) {
    for (int64_t token = begin; token < end; ++token) {
      finish_token(layer, tokens[token], std::span(totals).subspan(token * layer.hidden, layer.hidden),
                   token * layer.hidden, out);
    }
  });
  out.honest_slope += slope_of_rounded_terms(totals, out);
  return out;
}

}  // namespace ulpgate::moe
