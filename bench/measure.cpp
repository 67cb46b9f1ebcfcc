#include "bench/measure.hpp"

#include <algorithm>
#include <cmath>

#include "reference/text.hpp"

namespace ulpgate {
namespace {

constexpr double kMostSpanBytes = 0x1p34;
constexpr double kCallsAllowed = 32;  // the time limit of the whole measurement, in single calls

// On the host a call is long enough to need no rotation.
size_t copy_count(const Device& device, const TensorSpecs& specs, double needed_bytes, double most_copies) {
  if (!device.info().has_graphs) return 1;
  const auto cold_bytes = static_cast<double>(device.info().cold_bytes);
  const double wanted = std::clamp(std::ceil(cold_bytes / std::max(needed_bytes, 1.0)), 2.0, most_copies);
  return static_cast<size_t>(std::clamp(kMostSpanBytes / std::max(MemoryPlan::span_bytes(specs), 1.0), 1.0, wanted));
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.empty() ? 0 : values[values.size() / 2];
}

}  // namespace

std::variant<Timing, Verdict> measure(Device& device, const Pass& pass, CheckOptions options, double warm_up_seconds,
                                      size_t most_copies) {
  const Trial& trial = pass.trial();
  const TensorSpecs specs = trial.subject.tensors();
  Timing timing{.bytes = trial.needed_bytes(specs), .flops = trial.needed_flops()};
  const size_t copies = copy_count(device, specs, timing.bytes, static_cast<double>(most_copies));
  options.allocation = Allocation::kGuarded;  // the floor reads across a copy's buffers
  const auto begun = Staging::begin(device, pass.kernel(), trial, pass.config(), options, copies);
  if (const auto* verdict = std::get_if<Verdict>(&begun)) return *verdict;
  const auto& staging = std::get<Staging>(begun);

  // The copies alternate between the two sets of values, so that no call can reuse its neighbour's result.
  for (size_t copy = 0; copy < copies; ++copy) staging.stage(copy, trial.values.at(copy % 2), Poison::kNan);
  const auto answer = staging.ask({.verb = protocol::Verb::kTime,
                                   .warm_up_seconds = warm_up_seconds,
                                   .floor_bytes = static_cast<uint64_t>(timing.bytes)},
                                  kCallsAllowed);
  const auto failed = [](Failure failure) {
    failure.summary.insert(0, "in the timed calls: ");
    return Verdict{.failure = std::move(failure)};
  };
  if (const auto* failure = std::get_if<Failure>(&answer)) return failed(*failure);
  std::array<std::optional<Tensors>, 2> accepted;
  for (size_t copy = 0; copy < copies; ++copy) {
    const Judgement judgement = staging.judge(copy, trial.values.at(copy % 2), Poison::kNan, accepted.at(copy % 2));
    if (judgement.failure) return failed(*judgement.failure);
    if (copy == 0) timing.sharpness = judgement.sharpness;
  }

  const auto& reply = std::get<protocol::Reply>(answer);
  if (reply.kernel_us.empty()) return failed({FailureKind::kCrash, "the worker gave no times"});
  timing.median_us = median(reply.kernel_us);
  timing.spread_us = std::ranges::max(reply.kernel_us) - std::ranges::min(reply.kernel_us);
  if (!reply.floor_us.empty()) {
    timing.floor_us = std::max(median(reply.floor_us), 1e6 * timing.flops / device.info().peak_flops_per_second);
  }
  std::vector<std::string> remarks;
  if (staging.repacks_weights()) remarks.emplace_back("repacked weights");
  if (device.info().has_graphs && !pass.kernel().has(ULPGATE_CAPTURABLE))
    remarks.emplace_back("no graph: events after a cache flush");
  else if (static_cast<double>(copies) * timing.bytes < static_cast<double>(device.info().cold_bytes))
    remarks.emplace_back("warm in L2");
  timing.remarks = join(remarks, ", ");
  return timing;
}

}  // namespace ulpgate
