#include "verify/judge/judge.hpp"

#include <algorithm>
#include <cmath>

#include "reference/formats/runs.hpp"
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

// Up to this many elements, side by side, so that the loops over them vectorize. Past their count they are unchecked.
struct Run {
  static constexpr int64_t kLength = 128;

  Run(const Expectation& expected, const Tensor& outputs, int64_t first, int64_t count) {
    std::copy_n(&expected.sums->value[first], count, value.begin());
    error.fill(HUGE_VAL);
    std::copy_n(&expected.sums->error[first], count, error.begin());
    outputs.get_values(first, std::span(got).first(count));
    for (int64_t i = 0; i < kLength; ++i) {
      least[i] = value[i] - error[i];
      most[i] = value[i] + error[i];
    }
    round_each(*info(expected.format).element, least);
    round_each(*info(expected.format).element, most);
  }

  // As Interval::contains, with no branch.
  bool allows(int64_t i, double x) const {
    return ((least[i] <= x) & (x <= most[i])) | (std::isnan(least[i]) & std::isnan(x));
  }
  bool is_wrong(int64_t i) const { return (error[i] != HUGE_VAL) & !allows(i, got[i]); }

  std::array<double, kLength> value{}, got{}, error, least, most;
};

// True if any is wrong. Counts and flags are doubles here, to stay in the same lanes.
bool add_to_tally(const Run& run, const formats::ElementFormat& format, Tally& tally) {
  const double least_normal = formats::power_of_two(format.min_exponent());
  const double half_ulp = formats::power_of_two(-format.mantissa_bits - 1);
  double exact = 0, bounded = 0, wrong = 0, rejects_zeros = 0, bounds = 0, squares = 0;
  double widest = 0, used = 0, largest = 0;
#pragma omp simd reduction(+ : exact, bounded, wrong, rejects_zeros, bounds, squares) \
    reduction(max : widest, used, largest)
  for (int64_t i = 0; i < Run::kLength; ++i) {
    const bool is_checked = run.error[i] != HUGE_VAL;
    const bool is_bounded = is_checked & (run.error[i] != 0);
    exact += run.error[i] == 0 ? 1.0 : 0.0;
    bounded += is_bounded ? 1.0 : 0.0;
    wrong += run.is_wrong(i) ? 1.0 : 0.0;
    rejects_zeros += (is_checked & !run.allows(i, 0)) ? 1.0 : 0.0;
    const double bound = is_bounded ? run.error[i] : 0;
    const double size = is_bounded ? std::abs(run.value[i]) : 0;
    bounds += bound;
    squares += size * size;
    widest = bound > widest ? bound : widest;
    largest = size > largest ? size : largest;
    // The least error that can have come before the output was rounded.
    const double binade = formats::binade_of(run.got[i]);
    const double distance = std::abs(run.got[i] - run.value[i]);
    const double share = (distance - half_ulp * (binade > least_normal ? binade : least_normal)) / run.error[i];
    const bool counts = is_bounded & (distance < HUGE_VAL) & (run.is_wrong(i) | (run.least[i] != run.most[i]));
    const double counted = counts ? share : 0;
    used = counted > used ? counted : used;
  }
  tally.counts.exact += static_cast<int64_t>(exact);
  tally.counts.bounded += static_cast<int64_t>(bounded);
  tally.counts.mean_bound += bounds;
  tally.counts.widest_bound = std::max(tally.counts.widest_bound, widest);
  tally.counts.used_bound = std::max(tally.counts.used_bound, used);
  tally.squares += squares;
  tally.rejects_zeros |= rejects_zeros > 0;
  tally.expects_nonzero |= largest >= 0x1p-126;
  return wrong > 0;
}

Tally mark_wrong_sums(const Expectation& expected, const Tensor& got, int64_t begin, int64_t end,
                      std::vector<uint8_t>& wrong) {
  Tally tally;
  for (int64_t first = begin; first < end; first += Run::kLength) {
    const int64_t count = std::min(Run::kLength, end - first);
    const Run run(expected, got, first, count);
    if (!add_to_tally(run, *info(expected.format).element, tally)) continue;
    for (int64_t i = 0; i < count; ++i) wrong[first + i] = static_cast<uint8_t>(run.is_wrong(i));
  }
  tally.counts.unchecked = end - begin - tally.counts.exact - tally.counts.bounded;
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
