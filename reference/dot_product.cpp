#include "reference/dot_product.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "reference/formats/fp4_values.hpp"
#include "reference/formats/wide.hpp"
#include "reference/matrix.hpp"
#include "reference/parallel.hpp"
#include "reference/unit_error.hpp"

namespace ulpgate {
namespace {

using formats::ceil_div;
using formats::kBlockSize;
using formats::power_of_two;

constexpr int64_t kTileRows = 256;
constexpr int64_t kPanelBlocks = 16;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
// Stands for any exponent of a zero block. Even with a real one added, it is above every real sum.
constexpr int16_t kNoExponent = 4000;

// What is known of each block. Each dot product needs the least sum of its two operands' exponents, over its blocks.
enum Exponent : uint8_t { kQuantum, kScale, kNegatedScale, kExponentCount };
using Exponents = std::array<int16_t, kExponentCount>;

// What counts toward S. Dense units align a subnormal as if it were the least normal. NaN and Inf go by rule.
double magnitude(double value) {
  const double size = std::abs(value);
  const double aligned = size > kLeastNormal ? size : kLeastNormal;
  return size > 0 && size < kInfinity ? aligned : 0;
}

BlockMeasure measure_values(const std::array<double, kBlockSize>& values) {
  double squares = 0;
  double largest = 0;
  double finest = kInfinity;
#pragma omp simd reduction(+ : squares) reduction(max : largest) reduction(min : finest)
  for (size_t i = 0; i < kBlockSize; ++i) {
    const double size = magnitude(values[i]);
    const double bit = size > 0 ? lowest_bit(values[i]) : kInfinity;
    squares += size * size;
    largest = size > largest ? size : largest;
    finest = bit < finest ? bit : finest;
  }
  return {squares, largest, finest};
}

// Two fp4 codes, and a tally that can be added up over a block: six bits that count each nonzero magnitude, from the
// least up, and above those the sum of the squares, in quarters.
struct alignas(32) CodePair {
  using Values = double __attribute__((vector_size(16)));
  static constexpr int kCountBits = 6;
  static constexpr int kSquaresShift = 7 * kCountBits;

  static constexpr uint64_t counts_of(int code) { return 63ULL << kCountBits * (code - 1); }

  Values values;
  uint64_t tally;
};

constexpr auto kCodePairs = [] {
  std::array<CodePair, 256> pairs{};
  for (uint32_t byte = 0; byte < pairs.size(); ++byte) {
    pairs[byte].values = CodePair::Values{formats::kFp4Pairs[byte][0], formats::kFp4Pairs[byte][1]};
    for (const uint32_t code : {byte & 7, byte >> 4 & 7}) {
      if (code == 0) continue;
      const auto halves = static_cast<uint64_t>(2 * decode(formats::kE2m1, code));
      pairs[byte].tally += (1ULL << CodePair::kCountBits * (code - 1)) + (halves * halves << CodePair::kSquaresShift);
    }
  }
  return pairs;
}();

BlockMeasure measure_codes(uint64_t tally, double factor) {
  const uint64_t counts = tally % (1ULL << CodePair::kSquaresShift);
  const auto has = [&](int code, int other) {
    return (counts & (CodePair::counts_of(code) | CodePair::counts_of(other))) != 0;
  };
  // The codes are 0.5, 1, 1.5, 2, 3, 4 and 6.
  const double quantum = has(1, 3) ? 0.5 : has(2, 5) ? 1 : has(4, 7) ? 2 : 4;
  const double largest =
      kCodePairs[ceil_div(static_cast<int64_t>(std::bit_width(counts)), CodePair::kCountBits)].values[0];
  return {factor * factor * static_cast<double>(tally >> CodePair::kSquaresShift) / 4, factor * largest,
          factor * quantum};
}

// Some rows of an operand, decoded one panel of K at a time.
class Strip {
 public:
  Strip(const Operand& operand, int64_t first, const Profile& profile)
      : operand_(operand), profile_(profile), first_(first), rows_(std::min(kTileRows, operand.rows - first)) {}

  struct Row {
    double squares = 0;
    double largest = 0;
    double largest_scale = 0;
    bool outside_profile = false;
  };

  // Decodes blocks [begin, end). With `measure`, it also takes their exponents and adds them to the row totals.
  void decode(int64_t begin, int64_t end, bool measure) {
    values_.resize(rows_, (end - begin) * kBlockSize);
    for (std::vector<int16_t>& of_blocks : exponents_) of_blocks.resize(rows_ * (end - begin));
    totals_.resize(rows_);
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t index = begin; index < end; ++index) {
        const OperandBlock block = operand_.block(first_ + row, index);
        std::memcpy(&values_.row(row)[(index - begin) * kBlockSize], block.values.data(), sizeof block.values);
        if (!measure) continue;
        const Exponents measured = measure_block(block, totals_[row]);
        for (size_t kind = 0; kind < kExponentCount; ++kind)
          exponents_[kind][(index - begin) * rows_ + row] = measured[kind];
      }
    }
  }

  int64_t rows() const { return rows_; }
  Matrix& values() { return values_; }
  const Row& totals(int64_t row) const { return totals_[row]; }
  // Of each row, in one block of the panel.
  const int16_t* exponents(size_t kind, int64_t block) const { return &exponents_[kind][block * rows_]; }

 private:
  Exponents measure_block(const OperandBlock& block, Row& totals) const {
    const BlockMeasure measure = block.measure ? *block.measure : measure_values(block.values);
    if (measure.largest == 0) return {kNoExponent, kNoExponent, kNoExponent};
    totals.squares += measure.squares;
    totals.largest = std::max(totals.largest, measure.largest);
    const int quantum = formats::exponent_of(measure.quantum);
    if (block.scale_byte >= 0) {
      totals.largest_scale = std::max(totals.largest_scale, power_of_two(block.scale_byte - 127));
      totals.outside_profile |=
          block.scale_byte < profile_.min_scale_byte || block.scale_byte > profile_.max_scale_byte;
    }
    return {static_cast<int16_t>(quantum), static_cast<int16_t>(block.scale_byte),
            static_cast<int16_t>(-block.scale_byte)};
  }

  const Operand& operand_;
  const Profile& profile_;
  int64_t first_;
  int64_t rows_;
  Matrix values_;
  std::array<std::vector<int16_t>, kExponentCount> exponents_;
  std::vector<Row> totals_;
};

// The profile's error terms for one length of K.
class ErrorModel {
 public:
  ErrorModel(const Profile& profile, int64_t k)
      : k_(static_cast<double>(k)),
        steps_(UnitError(profile, k).steps),
        alpha_(UnitError(profile, k).alpha),
        wide_alpha_(std::max(profile.product_error_u, profile.wide_product_error_u) * kUnitRoundoff),
        gamma_(UnitError(profile, k).gamma),
        exact_bits_(static_cast<int>(profile.exact_bits)),
        scale_span_(profile.scale_span) {}

  static bool may_overflow(double magnitudes) { return magnitudes >= 0x1p127; }

  size_t exponents_needed() const { return scale_span_ < kAnyScaleSpan ? kExponentCount : 1; }
  bool is_wide(const Exponents& least) const { return -least[kNegatedScale] - least[kScale] > scale_span_; }

  bool is_exact(double magnitudes, const Exponents& least) const {
    const int quantum = least[kQuantum];
    if (quantum > kNoExponent / 2) return true;  // every product is zero
    return quantum >= -126 && magnitudes < power_of_two(quantum + exact_bits_) && !may_overflow(magnitudes) &&
           !is_wide(least);
  }

  // What the steps lose to their largest products. Kernels group products as they like, so it needs no order.
  double product_error(double magnitudes, const Strip::Row& a, const Strip::Row& b, const Exponents& least) const {
    if (!is_wide(least)) return alpha_ * std::min(magnitudes, steps_ * a.largest * b.largest);
    // The subnormal code 0.5 is aligned as if it were 1.
    const double largest = std::max(a.largest, a.largest_scale) * std::max(b.largest, b.largest_scale);
    return wide_alpha_ * std::min(4 * magnitudes, steps_ * largest);
  }

  // `accumulator` stands for each step's accumulator.
  double error(double magnitudes, double accumulator, double products, int quantum) const {
    if (may_overflow(magnitudes) || gamma_ >= 0.5) return kInfinity;
    const double flushed = quantum < -126 ? 2 * k_ * kLeastNormal : 0;
    const double own_rounding = k_ * 0x1p-53 * magnitudes;
    // The divisor covers second order: an accumulator also holds the errors so far.
    return (products + gamma_ * accumulator + flushed + own_rounding) / (1 - gamma_);
  }

  double honest_slope(bool any_wide) const { return (any_wide ? wide_alpha_ : alpha_) + gamma_; }

 private:
  double k_;
  double steps_;
  double alpha_;
  double wide_alpha_;
  double gamma_;  // all that a sum can lose, relative to its largest accumulator
  int exact_bits_;
  int64_t scale_span_;
};

// Up to 256 by 256 of the result.
class Tile {
 public:
  Tile(Strip a, Strip b, int64_t blocks) : a_(std::move(a)), b_(std::move(b)), blocks_(blocks) {}

  // Writes into `sums`, whose rows are `stride` long, from element `corner` on.
  void compute(const ErrorModel& model, Sums& sums, int64_t corner, int64_t stride) {
    multiply(model.exponents_needed());
    const bool with_noise = !sums.noise.empty();
    const bool certified = certified_by_norms(model);
    if (!certified) multiply_magnitudes(with_noise);
    for (int64_t i = 0; i < a_.rows(); ++i) {
      for (int64_t j = 0; j < b_.rows(); ++j) {
        const int64_t at = corner + i * stride + j;
        const double y = sums.value[at] = values_.row(i)[j];
        if (std::isnan(y)) continue;
        if (a_.totals(i).outside_profile || b_.totals(j).outside_profile) {
          sums.error[at] = std::numeric_limits<float>::infinity();
          continue;
        }
        if (certified) continue;
        const double s = magnitudes_.row(i)[j];
        const Exponents least = least_at(i, j);
        // An infinite product decides the sum, unless a finite part can overflow against it.
        if (model.is_exact(s, least) || (std::isinf(y) && !ErrorModel::may_overflow(s))) continue;
        any_wide_ |= model.is_wide(least);
        const double products = model.product_error(s, a_.totals(i), b_.totals(j), least);
        const double worst = (s + std::abs(y)) / 2;
        sums.error[at] = rounded_up_error(model.error(s, worst, products, least[kQuantum]));
        if (!with_noise) continue;
        // With random signs, partial sums in any order stay near the line from 0 to y, within the products' norm.
        const double typical = std::min(worst, std::abs(y) + std::sqrt(squares_.row(i)[j]));
        sums.noise[at] = rounded_up_error(model.error(s, typical, products, least[kQuantum]));
      }
    }
  }

  bool any_wide() const { return any_wide_; }

 private:
  void accumulate(Matrix& total) { add_transposed_product(total, 0, a_.values(), b_.values()); }

  void multiply(size_t kinds) {
    values_ = Matrix(a_.rows(), b_.rows());
    for (std::vector<int16_t>& least : least_) least.assign(a_.rows() * b_.rows(), kNoExponent);
    for (int64_t begin = 0; begin < std::max<int64_t>(blocks_, 1); begin += kPanelBlocks) {
      const int64_t end = std::min(begin + kPanelBlocks, blocks_);
      a_.decode(begin, end, /*measure=*/true);
      b_.decode(begin, end, /*measure=*/true);
      accumulate(values_);
      for (int64_t block = 0; block < end - begin; ++block) {
        for (size_t kind = 0; kind < kinds; ++kind)
          lower(least_[kind], a_.exponents(kind, block), b_.exponents(kind, block));
      }
    }
  }

  // A min-plus product over blocks. It stays sharp where one operand's scales rise as the other's fall.
  ULPGATE_WIDE_LOOPS void lower(std::vector<int16_t>& least, const int16_t* of_a, const int16_t* of_b) const {
    const int64_t columns = b_.rows();
    for (int64_t i = 0; i < a_.rows(); ++i) {
      int16_t* row = &least[i * columns];
      const int16_t left = of_a[i];
      for (int64_t j = 0; j < columns; ++j) row[j] = std::min(row[j], static_cast<int16_t>(left + of_b[j]));
    }
  }

  Exponents least_at(int64_t i, int64_t j) const {
    const int64_t at = i * b_.rows() + j;
    return {least_[kQuantum][at], least_[kScale][at], least_[kNegatedScale][at]};
  }

  // S is at most |a| * |b|. Where that already proves every sum exact, the second product is not needed.
  bool certified_by_norms(const ErrorModel& model) const {
    std::array<double, kTileRows> b_norms;
    for (int64_t j = 0; j < b_.rows(); ++j) b_norms[j] = std::sqrt(b_.totals(j).squares);
    for (int64_t i = 0; i < a_.rows(); ++i) {
      const double a_norm = std::sqrt(a_.totals(i).squares) * (1 + 0x1p-20);
      for (int64_t j = 0; j < b_.rows(); ++j) {
        if (!model.is_exact(a_norm * b_norms[j], least_at(i, j))) return false;
      }
    }
    return true;
  }

  void multiply_magnitudes(bool with_squares) {
    magnitudes_ = Matrix(a_.rows(), b_.rows());
    if (with_squares) squares_ = Matrix(a_.rows(), b_.rows());
    const auto transform = [&](auto function) {
      for (Strip* strip : {&a_, &b_}) {
        for (double& value : strip->values().items()) value = function(value);
      }
    };
    for (int64_t begin = 0; begin < blocks_; begin += kPanelBlocks) {
      const int64_t end = std::min(begin + kPanelBlocks, blocks_);
      if (blocks_ > kPanelBlocks) {  // else the only panel is still there
        a_.decode(begin, end, /*measure=*/false);
        b_.decode(begin, end, /*measure=*/false);
      }
      transform([](double value) { return magnitude(value); });
      accumulate(magnitudes_);
      if (!with_squares) continue;
      transform([](double value) { return value * value; });
      accumulate(squares_);
    }
  }

  Strip a_;
  Strip b_;
  int64_t blocks_;
  Matrix values_;      // y
  Matrix magnitudes_;  // S, the sum of |a * b|
  Matrix squares_;     // the sum of (a * b)^2
  std::array<std::vector<int16_t>, kExponentCount> least_;
  bool any_wide_ = false;
};

}  // namespace

OperandBlock fp4_block(std::span<const uint8_t> codes, uint8_t scale) {
  const double factor = formats::decode_scale(scale);
  OperandBlock block;
  block.scale_byte = scale;
  uint64_t tally = 0;
  for (size_t i = 0; i < formats::kPackedBlockBytes; ++i) {
    const CodePair& pair = kCodePairs[codes[i]];
    const CodePair::Values scaled = factor * pair.values;
    std::memcpy(&block.values[2 * i], &scaled, sizeof scaled);
    tally += pair.tally;
  }
  const bool are_normal = factor / 2 >= kLeastNormal;  // false for NaN
  if (are_normal || tally == 0) block.measure = measure_codes(tally, are_normal ? factor : 0);
  return block;
}

Sums dot_products(const Operand& a, const Operand& b, int64_t blocks, const Profile& profile, bool zero_mean_inputs) {
  const ErrorModel model(profile, blocks * kBlockSize);
  const auto count = static_cast<size_t>(a.rows * b.rows);
  Sums sums{std::vector<double>(count), std::vector<float>(count), std::vector<float>(zero_mean_inputs ? count : 0)};
  std::atomic<bool> any_wide = false;
  const int64_t across = ceil_div(b.rows, kTileRows);
  parallel_for(ceil_div(a.rows, kTileRows) * across, 1, [&](int64_t tile, int64_t /*end*/) {
    const int64_t i = tile / across * kTileRows;
    const int64_t j = tile % across * kTileRows;
    Tile part(Strip(a, i, profile), Strip(b, j, profile), blocks);
    part.compute(model, sums, i * b.rows + j, b.rows);
    if (part.any_wide()) any_wide = true;
  });
  sums.honest_slope = model.honest_slope(any_wide);
  return sums;
}

}  // namespace ulpgate
