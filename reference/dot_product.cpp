#include "reference/dot_product.hpp"

#define EIGEN_DONT_PARALLELIZE  // tiles are dealt to the threads here
#include <Eigen/Core>
#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>
#include <vector>

#include "reference/parallel.hpp"
#include "reference/unit_error.hpp"

namespace ulpgate {
namespace {

using formats::ceil_div;
using formats::kBlockSize;
using formats::power_of_two;
using Dense = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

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
  return size > 0 && size < kInfinity ? std::max(size, kLeastNormal) : 0;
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
        std::ranges::copy(block.values, &values_(row, (index - begin) * kBlockSize));
        if (!measure) continue;
        const Exponents measured = measure_block(block, totals_[row]);
        for (size_t kind = 0; kind < kExponentCount; ++kind)
          exponents_[kind][(index - begin) * rows_ + row] = measured[kind];
      }
    }
  }

  int64_t rows() const { return rows_; }
  Dense& values() { return values_; }
  const Row& totals(int64_t row) const { return totals_[row]; }
  // Of each row, in one block of the panel.
  const int16_t* exponents(size_t kind, int64_t block) const { return &exponents_[kind][block * rows_]; }

 private:
  Exponents measure_block(const OperandBlock& block, Row& totals) const {
    // Separate lanes, since the compiler may not reorder one sum.
    constexpr size_t kLanes = 8;
    std::array<double, kLanes> squares{};
    std::array<double, kLanes> largest{};
    std::array<double, kLanes> finest{};
    finest.fill(kInfinity);
    for (size_t i = 0; i < kBlockSize; i += kLanes) {
#pragma omp simd
      for (size_t lane = 0; lane < kLanes; ++lane) {
        const double size = magnitude(block.values[i + lane]);
        const double bit = lowest_bit(block.values[i + lane]);
        squares[lane] += size * size;
        largest[lane] = size > largest[lane] ? size : largest[lane];
        finest[lane] = size > 0 && bit < finest[lane] ? bit : finest[lane];
      }
    }
    for (const double lane : squares) totals.squares += lane;
    totals.largest = std::max(totals.largest, std::ranges::max(largest));
    if (std::ranges::min(finest) == kInfinity) return {kNoExponent, kNoExponent, kNoExponent};
    const int quantum = formats::exponent_of(std::ranges::min(finest));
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
  Dense values_;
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
        const double y = sums.value[at] = values_(i, j);
        if (std::isnan(y)) continue;
        if (a_.totals(i).outside_profile || b_.totals(j).outside_profile) {
          sums.error[at] = std::numeric_limits<float>::infinity();
          continue;
        }
        if (certified) continue;
        const double s = magnitudes_(i, j);
        const Exponents least = least_at(i, j);
        // An infinite product decides the sum, unless a finite part can overflow against it.
        if (model.is_exact(s, least) || (std::isinf(y) && !ErrorModel::may_overflow(s))) continue;
        any_wide_ |= model.is_wide(least);
        const double products = model.product_error(s, a_.totals(i), b_.totals(j), least);
        const double worst = (s + std::abs(y)) / 2;
        sums.error[at] = rounded_up_error(model.error(s, worst, products, least[kQuantum]));
        if (!with_noise) continue;
        // With random signs, partial sums in any order stay near the line from 0 to y, within the products' norm.
        const double typical = std::min(worst, std::abs(y) + std::sqrt(squares_(i, j)));
        sums.noise[at] = rounded_up_error(model.error(s, typical, products, least[kQuantum]));
      }
    }
  }

  bool any_wide() const { return any_wide_; }

 private:
  void accumulate(Dense& total) { total.noalias() += a_.values() * b_.values().transpose(); }

  void multiply(size_t kinds) {
    values_.setZero(a_.rows(), b_.rows());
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
  void lower(std::vector<int16_t>& least, const int16_t* of_a, const int16_t* of_b) const {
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
    for (int64_t i = 0; i < a_.rows(); ++i) {
      for (int64_t j = 0; j < b_.rows(); ++j) {
        const double limit = std::sqrt(a_.totals(i).squares * b_.totals(j).squares) * (1 + 0x1p-20);
        if (!model.is_exact(limit, least_at(i, j))) return false;
      }
    }
    return true;
  }

  void multiply_magnitudes(bool with_squares) {
    magnitudes_.setZero(a_.rows(), b_.rows());
    squares_.setZero(a_.rows(), b_.rows());
    const auto transform = [&](auto function) {
      for (Strip* strip : {&a_, &b_}) strip->values() = strip->values().unaryExpr(function);
    };
    for (int64_t begin = 0; begin < blocks_; begin += kPanelBlocks) {
      const int64_t end = std::min(begin + kPanelBlocks, blocks_);
      a_.decode(begin, end, /*measure=*/false);
      b_.decode(begin, end, /*measure=*/false);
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
  Dense values_;      // y
  Dense magnitudes_;  // S, the sum of |a * b|
  Dense squares_;     // the sum of (a * b)^2
  std::array<std::vector<int16_t>, kExponentCount> least_;
  bool any_wide_ = false;
};

}  // namespace

OperandBlock fp4_block(std::span<const uint8_t> codes, uint8_t scale) {
  static constexpr auto kPairs = [] {
    std::array<std::array<double, 2>, 256> pairs{};
    for (uint32_t byte = 0; byte < pairs.size(); ++byte)
      pairs[byte] = {decode(formats::kE2m1, byte & 15), decode(formats::kE2m1, byte >> 4)};
    return pairs;
  }();
  const double factor = formats::decode_scale(scale);
  OperandBlock block{.scale_byte = scale};
  for (size_t i = 0; i < formats::kPackedBlockBytes; ++i) {
    const std::array<double, 2>& pair = kPairs[codes[i]];
    block.values[2 * i] = factor * pair[0];
    block.values[2 * i + 1] = factor * pair[1];
  }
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
