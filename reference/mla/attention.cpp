#include "reference/mla/attention.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "reference/formats/wide.hpp"
#include "reference/matrix.hpp"
#include "reference/mla/weight_error.hpp"
#include "reference/operators/operators.hpp"

namespace ulpgate::mla {
namespace {

constexpr int64_t kTileTokens = 64;
constexpr int64_t kBlocks = kKeyWidth / formats::kBlockSize;
constexpr int64_t kMostScores = 1 << 20;
// An accumulator holds unnormalized weights, which a lagging maximum and a scale for fp8 can each raise by 2^8.
constexpr double kLargestSum = 0x1p111;

// `q` and `q_scale`, where the kernel is to quantize the queries itself.
Tensors quantize_queries(const ModelRequest& request) {
  const Tensor& q = request.inputs.at("q");
  if (request.params.is("q_quant", "none")) return {};
  const Params params = quant_contract().complete({{"scheme", "tensor"},
                                                   {"arith", request.params.text("q_quant")},
                                                   {"m", std::to_string(q.rows())},
                                                   {"k", std::to_string(q.columns())}});
  const Expectations quantized = quant_contract().model({params, {{"x", q}}});
  return {{"q", quantized.at("q").bits}, {"q_scale", quantized.at("scale").bits}};
}

// What all tasks of one case share.
struct Setting {
  Setting(const ModelRequest& request, const Batch& of_batch)
      : profile(request.profile),
        batch(of_batch),
        quantized_queries(quantize_queries(request)),
        queries(quantized_queries.empty() ? request.inputs : quantized_queries, "q"),
        cache(request.inputs, "kv"),
        score_error(request.profile),
        heads(request.params.integer("heads")),
        score_scale(request.params.real("sm_scale") * queries.scale() * cache.scale()),
        is_causal(request.params.is("causal", "1")),
        rounds_weights(request.params.is("p_dtype", "e4m3fn")),
        noise_is_advice(request.noise_is_advice) {}

  // Kernels multiply the scales together in f32.
  bool scales_are_tame() const {
    const auto is_tame = [](double scale) {
      return scale == 0 || (std::abs(scale) > 0x1p-100 && std::abs(scale) < 0x1p100);
    };
    return is_tame(score_scale) && is_tame(cache.scale()) && is_tame(queries.scale() * cache.scale());
  }

  const Profile& profile;
  const Batch& batch;
  Tensors quantized_queries;
  RowSource queries;
  RowSource cache;
  ScoreError score_error;
  int64_t heads;
  double score_scale;
  bool is_causal;
  bool rounds_weights;
  bool noise_is_advice;
};

// Sums over the weights of one row.
struct Totals {
  double weight = 0;  // Z
  double error = 0;
  double tiny = 0;
  double variance = 0;
  double variance_squares = 0;
  double largest_variance = 0;
  double offsets = 0;  // of the scores from the largest
  double offset_squares = 0;

  void add(const WeightError::Weight& one, double offset) {
    weight += one.value;
    error += one.error;
    tiny += one.is_tiny ? one.value : 0;
    variance += one.variance;
    variance_squares += one.variance * one.variance;
    largest_variance = std::max(largest_variance, one.variance);
    offsets += offset;
    offset_squares += offset * offset;
  }

  // Equal scores round alike, lost weights are all lost one way, and a dominant key's value crowds its result.
  bool errors_are_random(double tokens) const {
    const double spread = offset_squares / tokens - offsets * offsets / (tokens * tokens);
    return spread >= 0.25 * 0.25 && tiny < 0.001 * weight && weight >= 2;
  }
};

// Some rows of one job: heads of its queries, counted from the first.
class Task {
 public:
  Task(const Setting& setting, const Job& job, ItemRange rows, bool with_noise)
      : setting_(setting), job_(job), first_row_(rows.begin), rows_(rows.end - rows.begin), with_noise_(with_noise) {}

  // Returns the honest slope.
  double run(Results& results) {
    read_queries();
    score();
    for (int64_t row = 0; row < rows_; ++row) errors_.emplace_back(setting_.profile, describe(row));
    weigh();
    double slope = 0;
    for (int64_t row = 0; row < rows_; ++row) {
      write(row, job_.first_result * setting_.heads + first_row_ + row, results);
      slope = std::max(slope, errors_[row].honest_slope() + setting_.score_error.relative());
    }
    return slope;
  }

 private:
  int64_t tokens() const { return job_.tokens.end - job_.tokens.begin; }

  int64_t visible(int64_t row) const {
    if (!setting_.is_causal) return tokens();
    const Sequence& sequence = *job_.sequence;
    const int64_t query = job_.queries.begin + (first_row_ + row) / setting_.heads - sequence.first_query;
    return std::clamp<int64_t>(query + sequence.tokens - sequence.queries + 1 - job_.tokens.begin, 0, tokens());
  }

  int64_t slot(int64_t token) const { return setting_.batch.slot(*job_.sequence, job_.tokens.begin + token); }

  void read_queries() {
    queries_.resize(rows_, kKeyWidth);
    query_norms_.resize(rows_, kBlocks);
    for (int64_t row = 0; row < rows_; ++row) {
      setting_.queries.decode(job_.queries.begin * setting_.heads + first_row_ + row, queries_.row(row));
      query_measures_.push_back(
          setting_.queries.measure(queries_.row(row), /*with_quantum=*/true, query_norms_.row(row)));
    }
  }

  void read_tile(int64_t first, int64_t width) {
    tile_.resize(std::min(kTileTokens, tokens() - first), width);
    for (int64_t i = 0; i < tile_.rows(); ++i) setting_.cache.decode(slot(first + i), tile_.row(i));
  }

  void score() {
    const bool with_quanta = std::ranges::any_of(query_measures_, [&](const RowMeasure& query) {
      return query.norm == 0 || setting_.score_error.needs_quanta(query);
    });
    for (Matrix* matrix : {&products_, &magnitudes_}) *matrix = Matrix(rows_, tokens());
    Matrix key_norms;
    for (int64_t first = 0; first < tokens(); first += kTileTokens) {
      read_tile(first, kKeyWidth);
      add_transposed_product(products_, first, queries_, tile_);
      key_norms.resize(tile_.rows(), kBlocks);
      for (int64_t i = 0; i < tile_.rows(); ++i) {
        const RowMeasure& key =
            key_measures_.emplace_back(setting_.cache.measure(tile_.row(i), with_quanta, key_norms.row(i)));
        is_checkable_ &= std::isfinite(key.norm) && setting_.cache.is_covered(slot(first + i), setting_.profile);
        largest_value_ = std::max(largest_value_, key.largest);
        value_quantum_ = std::min(value_quantum_, key.quantum);
      }
      add_transposed_product(magnitudes_, first, query_norms_, key_norms);
    }
    is_checkable_ &=
        setting_.scales_are_tame() &&
        largest_value_ * std::max(std::abs(setting_.cache.scale()), 1.0) * static_cast<double>(tokens()) < kLargestSum;
  }

  double score_of(int64_t row, int64_t token) const { return setting_.score_scale * products_.row(row)[token]; }

  double score_error_of(int64_t row, int64_t token) const {
    return std::abs(setting_.score_scale) * setting_.score_error.of(query_measures_[row], key_measures_[token],
                                                                    products_.row(row)[token],
                                                                    magnitudes_.row(row)[token] * (1 + 0x1p-20));
  }

  WeightError::Row describe(int64_t row) {
    const int64_t count = visible(row);
    double top = -HUGE_VAL;
    double highest = -HUGE_VAL;
    for (int64_t token = 0; token < count; ++token) {
      top = std::max(top, score_of(row, token));
      highest = std::max(highest, score_of(row, token) + score_error_of(row, token));
    }
    tops_.push_back(top);
    const bool is_flat = query_measures_[row].norm == 0;
    const double exact_limit = std::ldexp(1, value_quantum_ + static_cast<int>(setting_.profile.second().exact_bits));
    const bool is_exact =
        is_flat && value_quantum_ >= -126 && static_cast<double>(count) * largest_value_ < exact_limit;
    return {std::max<int64_t>(count, 1), top, highest - top, is_flat, is_exact};
  }

  void weigh_tile(int64_t first, Matrix& weights, Matrix& errors, Matrix& variances) {
    for (Matrix* matrix : {&weights, &errors, &variances}) *matrix = Matrix(rows_, tile_.rows());
    for (int64_t row = 0; row < rows_; ++row) {
      const int64_t count = std::min(tile_.rows(), visible(row) - first);
      for (int64_t i = 0; i < count; ++i) {
        const double score = score_of(row, first + i);
        const WeightError::Weight weight = errors_[row].of(score, score_error_of(row, first + i));
        const double used = setting_.rounds_weights ? round_to(formats::kE4m3fn, weight.value) : weight.value;
        totals_[row].add(weight, score - tops_[row]);
        weights.row(row)[i] = used;
        errors.row(row)[i] = weight.error + std::abs(used - weight.value);
        // Products that turn subnormal are slow, and beside the largest weight's these are nothing.
        variances.row(row)[i] = weight.variance > 0x1p-400 ? weight.variance : 0;
      }
    }
  }

  ULPGATE_WIDE_LOOPS void weigh() {
    totals_.resize(rows_);
    for (Matrix* matrix : {&numerators_, &bounds_, &variances_}) *matrix = Matrix(rows_, kValueWidth);
    Matrix weights;
    Matrix errors;
    Matrix variances;
    const double least = setting_.cache.least_normal();
    for (int64_t first = 0; first < tokens(); first += kTileTokens) {
      read_tile(first, kValueWidth);
      weigh_tile(first, weights, errors, variances);
      add_product(numerators_, weights, tile_);
      for (double& value : tile_.items()) value = value == 0 ? 0 : std::max(std::abs(value), least);
      add_product(bounds_, errors, tile_);
      if (!with_noise_) continue;
      for (double& value : tile_.items()) value *= value;
      add_product(variances_, variances, tile_);
    }
  }

  ULPGATE_WIDE_LOOPS void write(int64_t row, int64_t result, Results& results) const {
    const auto count = static_cast<double>(visible(row));
    const bool has_finite_inputs = is_checkable_ && std::isfinite(query_measures_[row].norm);
    if (count == 0) {
      if (!has_finite_inputs) results.leave_unchecked(result);
      return;
    }
    const Totals& totals = totals_[row];
    const double scale = setting_.cache.scale();
    const double drift = totals.error + errors_[row].denominator_error() * totals.weight;  // of the denominator
    const double floors =
        (2 * count * kLeastNormal + std::ldexp(largest_value_, static_cast<int>(setting_.profile.partial_floor_log2)));
    for (int64_t i = 0; i < kValueWidth; ++i) {
      const double value = numerators_.row(row)[i] / totals.weight;
      const double error = (bounds_.row(row)[i] + std::abs(value) * drift) / (totals.weight - drift) + floors;
      results.out.value[result * kValueWidth + i] = scale * value;
      results.out.error[result * kValueWidth + i] = rounded_up_error(std::abs(scale) * error + kLeastNormal);
    }
    const double lse = results.lse.value[result] = tops_[row] + std::log(totals.weight);
    results.lse.error[result] = rounded_up_error(lse_rounding(lse, tops_[row], 0) - std::log1p(-drift / totals.weight));
    const bool has_bound = has_finite_inputs && drift < totals.weight / 2;  // false for NaN
    if (!has_bound) {
      results.leave_unchecked(result);
    } else if (with_noise_ && !setting_.rounds_weights &&
               (setting_.noise_is_advice || totals.errors_are_random(count))) {
      write_noise(row, result, floors, results);
    }
  }

  void write_noise(int64_t row, int64_t result, double floors, Results& results) const {
    const Totals& totals = totals_[row];
    const double squared_weight = totals.weight * totals.weight;
    // The denominator's error moves the whole row along the result.
    const double shared = totals.variance / squared_weight + std::pow(errors_[row].shared_noise(), 2);
    const double scale = std::abs(setting_.cache.scale());
    std::array<double, kValueWidth> shares;  // added up afterwards, so that this loop vectorizes
    for (int64_t i = 0; i < kValueWidth; ++i) {
      const double moved = shared * std::pow(numerators_.row(row)[i] / totals.weight, 2);
      const double variance = variances_.row(row)[i] / squared_weight + moved + floors * floors;
      shares[i] = moved / variance;
      results.out.noise[result * kValueWidth + i] = rounded_up_error(scale * std::sqrt(variance));
    }
    const double along_result = std::accumulate(shares.begin(), shares.end(), 0.0);
    // All 512 outputs share the roundings of the same weights.
    constexpr auto kWidth = static_cast<double>(kValueWidth);
    const double squares = kWidth * (1 + kWidth * totals.variance_squares / (totals.variance * totals.variance));
    const double largest = std::pow(1 + std::sqrt(kWidth * totals.largest_variance / totals.variance), 2);
    results.out.correlation[result] = {squares + along_result * (along_result + 2 * largest),
                                       std::min(kWidth, largest + along_result)};
  }

  const Setting& setting_;
  const Job& job_;
  int64_t first_row_;
  int64_t rows_;
  bool with_noise_;

  Matrix queries_;
  Matrix query_norms_;  // [rows, blocks]
  Matrix tile_;         // of the cache
  Matrix products_;     // [rows, tokens]: q . k, before any scale
  Matrix magnitudes_;   // and an upper limit of their S: the products of the norms of their blocks
  std::vector<RowMeasure> query_measures_;
  std::vector<RowMeasure> key_measures_;
  bool is_checkable_ = true;
  double largest_value_ = 0;
  int value_quantum_ = kNoQuantum;

  std::vector<double> tops_;
  std::vector<WeightError> errors_;
  std::vector<Totals> totals_;
  // Each [rows, 512], summed over the tokens: weight * v, error * |v|, variance * v^2.
  Matrix numerators_;
  Matrix bounds_;
  Matrix variances_;
};

}  // namespace

void attend(const ModelRequest& request, const Batch& batch, const std::vector<Job>& jobs, Results& results) {
  const Setting setting(request, batch);
  std::vector<std::pair<const Job*, ItemRange>> tasks;
  for (const Job& job : jobs) {
    const int64_t rows = (job.queries.end - job.queries.begin) * setting.heads;
    const int64_t at_once = std::clamp<int64_t>(kMostScores / (job.tokens.end - job.tokens.begin + 1), 16, 128);
    for (int64_t row = 0; row < rows; row += at_once) tasks.push_back({&job, {row, std::min(row + at_once, rows)}});
  }
  std::vector<double> slopes(tasks.size() + 1);
  parallel_for(std::ssize(tasks), 1, [&](int64_t i, int64_t /*end*/) {
    slopes[i] = Task(setting, *tasks[i].first, tasks[i].second, !results.out.noise.empty()).run(results);
  });
  results.out.honest_slope = std::ranges::max(slopes);
}

}  // namespace ulpgate::mla
