#include "verify/judge/judge.hpp"

#include <algorithm>
#include <cmath>

#include "verify/judge/mismatch.hpp"
#include "verify/judge/statistics.hpp"

namespace ulpgate {
namespace {

constexpr int64_t kGrain = 1 << 16;

Judgement judge_bits(const std::string& name, const Expectation& expected, const Tensor& got) {
  Judgement judgement;
  judgement.sharpness.unchecked = std::ranges::count(expected.unspecified, 1);
  judgement.sharpness.exact = got.size() - judgement.sharpness.unchecked;
  if (std::ranges::equal(expected.bits.bytes(), got.bytes())) return judgement;

  const formats::ElementFormat* element = info(expected.format).element;
  std::vector<uint8_t> wrong(got.size());
  for (int64_t i = 0; i < got.size(); ++i) {
    if (got.code(i) == expected.bits.code(i) || expected.is_unspecified(i)) continue;
    const bool both_nan =
        element != nullptr && is_nan(*element, got.code(i)) && is_nan(*element, expected.bits.code(i));
    wrong[i] = static_cast<uint8_t>(!both_nan);
  }
  judgement.failure = describe_mismatch(name, expected, got, wrong);
  return judgement;
}

struct Tally {
  Sharpness counts;  // its bounds are still sums and maxima of d
  double squares = 0;
  bool rejects_zeros = false;
  bool expects_nonzero = false;
};

// The least error that can have come before `got` was rounded.
double error_before_rounding(const formats::ElementFormat& format, double expected, double got) {
  if (!std::isfinite(got - expected)) return 0;
  const int exponent = std::max(formats::exponent_of(got), format.min_exponent());
  return std::abs(got - expected) - formats::power_of_two(exponent - format.mantissa_bits - 1);
}

Tally mark_wrong_sums(const Expectation& expected, const Tensor& got, int64_t begin, int64_t end,
                      std::vector<uint8_t>& wrong) {
  const Sums& sums = *expected.sums;
  Tally tally;
  for (int64_t i = begin; i < end; ++i) {
    const double error = sums.error[i];
    if (std::isinf(error)) {
      ++tally.counts.unchecked;
      continue;
    }
    const Interval allowed = allowed_interval(expected, i);
    wrong[i] = static_cast<uint8_t>(!allowed.contains(got.value(i)));
    tally.rejects_zeros |= !allowed.contains(0);
    if (error == 0) {
      ++tally.counts.exact;
      continue;
    }
    ++tally.counts.bounded;
    const double used = tally.counts.used_bound;
    if ((wrong[i] != 0 || allowed.least != allowed.most) && std::abs(got.value(i) - sums.value[i]) > used * error) {
      const double least_error = error_before_rounding(*info(expected.format).element, sums.value[i], got.value(i));
      tally.counts.used_bound = std::max(used, least_error / error);
    }
    tally.counts.mean_bound += error;
    tally.counts.widest_bound = std::max(tally.counts.widest_bound, error);
    tally.squares += sums.value[i] * sums.value[i];
    tally.expects_nonzero |= std::abs(sums.value[i]) >= 0x1p-126;
  }
  return tally;
}

Sharpness sharpness_of(const std::vector<Tally>& tallies) {
  Sharpness total;
  double squares = 0;
  for (const Tally& tally : tallies) {
    total.exact += tally.counts.exact;
    total.bounded += tally.counts.bounded;
    total.unchecked += tally.counts.unchecked;
    total.mean_bound += tally.counts.mean_bound;
    total.widest_bound = std::max(total.widest_bound, tally.counts.widest_bound);
    total.used_bound = std::max(total.used_bound, tally.counts.used_bound);
    squares += tally.squares;
  }
  if (total.bounded == 0) return total;
  // A bound so wide that an output of zeros would pass, where zeros are not the answer, proves nothing.
  if (std::ranges::any_of(tallies, &Tally::expects_nonzero) && std::ranges::none_of(tallies, &Tally::rejects_zeros)) {
    return {.unchecked = total.exact + total.bounded + total.unchecked};
  }
  const auto count = static_cast<double>(total.bounded);
  // Where every result is zero, the bound is given as it is.
  const double rms = std::ranges::any_of(tallies, &Tally::expects_nonzero) ? std::sqrt(squares / count) : 1;
  total.mean_bound /= count * rms;
  total.widest_bound /= rms;
  return total;
}

Judgement judge_sums(const std::string& name, const Expectation& expected, const Tensor& got, NoiseUse use) {
  std::vector<uint8_t> wrong(got.size());
  std::vector<Tally> tallies(formats::ceil_div(got.size(), kGrain));
  parallel_for(got.size(), kGrain, [&](int64_t begin, int64_t end) {
    tallies[begin / kGrain] = mark_wrong_sums(expected, got, begin, end, wrong);
  });
  Judgement judgement{describe_mismatch(name, expected, got, wrong), sharpness_of(tallies)};
  if (judgement.failure) return judgement;
  test_noise_and_slope(name, expected, got, judgement);
  if (use == NoiseUse::kAdvice) {
    judgement.failure.reset();
    judgement.sharpness.noise_is_advice = judgement.sharpness.noise.has_value();
  }
  return judgement;
}

}  // namespace

bool Interval::contains(double value) const {
  return std::isnan(least) ? std::isnan(value) : least <= value && value <= most;
}

Interval allowed_interval(const Expectation& expected, int64_t index) {
  const formats::ElementFormat& format = *info(expected.format).element;
  const double y = expected.sums->value[index];
  const double d = expected.sums->error[index];
  const double least = round_to(format, y - d);
  return {least, d == 0 ? least : round_to(format, y + d)};
}

Judgement judge_output(const std::string& name, const Expectation& expected, const Tensor& got, NoiseUse use) {
  return expected.sums ? judge_sums(name, expected, got, use) : judge_bits(name, expected, got);
}

Judgement judge_outputs(const Expectations& expected, const Tensors& got, NoiseUse use) {
  Expectations chosen;
  for (const auto& [name, expectation] : expected) {
    if (expectation.in_light_of) chosen.merge(expectation.in_light_of(got));
  }
  Judgement all;
  for (const auto& [name, tensor] : got) {
    Judgement one = judge_output(name, (chosen.contains(name) ? chosen : expected).at(name), tensor, use);
    all.sharpness.add(one.sharpness);
    if (!all.failure) all.failure = std::move(one.failure);
  }
  return all;
}

}  // namespace ulpgate
