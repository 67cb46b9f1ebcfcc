#include "verify/judge/statistics.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace ulpgate {
namespace {

constexpr double kTau = 20.72326583694641;  // ln 1e9: an honest kernel passes each limit but once in 1e9 cases

// With z the error and x the result, both in units of the element's predicted deviation.
struct Moments {
  double count = 0;
  double zz = 0;
  double zx = 0;
  double xx = 0;
  double forced_x = 0;  // zx of a kernel that rounds perfectly
  // The count and xx again, weighted by how far the errors of each row go together.
  double correlated_count = 0;
  double correlated_xx = 0;
  double largest_correlation = 1;
};

Moments moments_of(const Expectation& expected, const Tensor& got) {
  const formats::ElementFormat& format = *info(expected.format).element;
  const Sums& sums = *expected.sums;
  Moments moments;
  for (int64_t i = 0; i < std::ssize(sums.noise); ++i) {
    const double b = sums.noise[i];
    if (b == 0 || std::isinf(sums.error[i]) || !std::isfinite(got.value(i))) continue;
    const double y = sums.value[i];
    const double gap = ulp(format, std::abs(y) + 3 * b);
    // Sums of few products crowd near ties, where rounding errs by more than the uniform ulp^2 / 12.
    const double forced = round_to(format, y) - y;
    const double sigma = std::sqrt(b * b + std::max(gap * gap / 12, forced * forced));
    const double z = (got.value(i) - y) / sigma;
    const double x = y / sigma;
    const auto columns = static_cast<double>(got.columns());
    const RowCorrelation row =
        sums.correlation.empty() ? RowCorrelation{columns, 1} : sums.correlation[i / got.columns()];
    moments.count += 1;
    moments.zz += z * z;
    moments.zx += z * x;
    moments.xx += x * x;
    moments.forced_x += forced / sigma * x;
    moments.correlated_count += row.squares / columns;
    moments.correlated_xx += row.largest * x * x;
    moments.largest_correlation = std::max(moments.largest_correlation, row.largest);
  }
  return moments;
}

}  // namespace

void test_noise_and_slope(const std::string& name, const Expectation& expected, const Tensor& got,
                          Judgement& judgement) {
  const Moments moments = moments_of(expected, got);
  if (moments.count == 0) return;
  const double noise = std::sqrt(moments.zz / moments.count);
  const double noise_limit = std::sqrt(
      1 + 2 * (std::sqrt(kTau * moments.correlated_count) + kTau * moments.largest_correlation) / moments.count);
  judgement.sharpness.noise = noise;

  // Slope first: a bias also raises the noise, and it is the more telling of the two.
  const double slope = moments.xx > 0 ? moments.zx / moments.xx : 0;
  // Where few distinct results recur, each always rounds the same way, and even perfect rounding has a slope.
  const double slope_limit =
      (std::sqrt(2 * (kTau + 1) * moments.correlated_xx) + std::abs(moments.forced_x)) / moments.xx +
      expected.sums->honest_slope;
  if (std::abs(slope) > slope_limit) {
    judgement.failure = {
        FailureKind::kSlope,
        fmt::format("{} is {:.3g}% too {} on average, over {:.0f} elements; the limit is {:.3g}%", name,
                    100 * std::abs(slope), slope > 0 ? "large" : "small", moments.count, 100 * slope_limit)};
  } else if (noise > noise_limit) {
    judgement.failure = {FailureKind::kNoise,
                         fmt::format("{} has {:.3g} times the RMS error that the profile predicts, over {:.0f} "
                                     "elements; the limit is {:.3g}",
                                     name, noise, moments.count, noise_limit)};
  }
}

}  // namespace ulpgate
