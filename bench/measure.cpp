#include "bench/measure.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "reference/parallel.hpp"
#include "reference/text.hpp"

namespace ulpgate {
namespace {

using protocol::Verb;

constexpr double kMostSpanBytes = 0x1p34;
constexpr double kCallsAllowed = 32;  // the time limit of the whole measurement, in single calls

constexpr double kMostUnseenBytes = 128 << 20;  // of one copy; a larger case's model would take too long
constexpr double kJudgedBytes = 64 << 20;
constexpr double kMostJudgedCopies = 8;
// An audit that takes this many times as long as the median is published in its place, or is a failure. It must do so
// in each of several attempts, since a busy machine delays any one of them.
constexpr double kDoubtedRatio = 1.25;
constexpr double kFailedRatio = 3;
constexpr int kAttemptsToDoubt = 3;
constexpr int kAttemptsToFail = 8;
constexpr double kLaterWarmUpSeconds = 0.1;
constexpr double kGpuSlackUs = 8;  // for each timed span
constexpr double kHostSlackUs = 50;
constexpr double kLaunchUs = 2;
// What a request may take by the judge's clock, beyond its calls. On a busy or slow machine it may also take as long as
// the request before it did, up to a limit, since the kernel can delay that one.
constexpr double kRequestUs = 2000;
constexpr double kMostBusyUs = 5000;
constexpr double kCopiedBytesPerUs = 500;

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

bool has_times(const protocol::Reply& reply) {
  const auto is_time = [](double us) { return std::isfinite(us) && us >= 0; };
  return !reply.kernel_us.empty() && std::ranges::all_of(reply.kernel_us, is_time) &&
         std::ranges::all_of(reply.floor_us, is_time);
}

// The timed rounds of one case.
class Rounds {
 public:
  Rounds(const Device& device, const Pass& pass, const Staging& staging, size_t copies)
      : device_(device.info()), kernel_(pass.kernel()), trial_(pass.trial()), staging_(staging), copies_(copies) {}

  // Sets all but the remarks, and takes the last replay as the audit.
  std::optional<Failure> time(double warm_up_seconds, Timing& timing) const {
    // The copies alternate between the two sets of values, so that no call can reuse its neighbour's result.
    for (size_t copy = 0; copy < copies_; ++copy) staging_.stage(copy, trial_.values.at(copy % 2), Poison::kNan);
    protocol::Reply reply;
    const auto floor_bytes = static_cast<uint64_t>(timing.bytes);
    if (auto failure =
            ask({.verb = Verb::kTime, .warm_up_seconds = warm_up_seconds, .floor_bytes = floor_bytes}, reply))
      return failure;
    std::array<std::optional<Tensors>, 2> accepted;
    for (size_t copy = 0; copy < copies_; ++copy) {
      Judgement judgement = staging_.judge(copy, trial_.values.at(copy % 2), Poison::kNan, accepted.at(copy % 2));
      if (judgement.failure) return std::move(judgement.failure);
      if (copy == 0) timing.sharpness = judgement.sharpness;
    }
    timing.median_us = median(reply.kernel_us);
    timing.spread_us = std::ranges::max(reply.kernel_us) - std::ranges::min(reply.kernel_us);
    if (!reply.floor_us.empty()) {
      timing.floor_us = std::max(median(reply.floor_us), 1e6 * timing.flops / device_.peak_flops_per_second);
    }
    timing.audit_us = reply.kernel_us.back();
    return std::nullopt;
  }

  // One more round, in which each copy has values of its own. The kernel cannot know which of them are judged.
  std::optional<Failure> audit_unseen(Timing& timing) const {
    const std::vector<Unseen> unseen = stage_unseen();
    const auto before_reload = std::chrono::steady_clock::now();
    if (auto failure = failure_in(staging_.ask({.verb = Verb::kReload}, kCallsAllowed))) return failure;
    protocol::Reply reply;
    const auto start = std::chrono::steady_clock::now();
    if (auto failure = ask({.verb = Verb::kAudit}, reply)) return failure;
    const std::chrono::duration<double, std::micro> own_clock = std::chrono::steady_clock::now() - start;
    timing.audit_us = reply.kernel_us[0];
    // On a GPU the copies take far longer than the calls, and so do a script's untimed parts.
    if (!device_.has_graphs && !kernel_.is_script()) {
      const double copying_us = static_cast<double>(staging_.image_bytes()) / kCopiedBytesPerUs;
      const std::chrono::duration<double, std::micro> reload = start - before_reload;
      const double busy_us = std::min(reload.count(), kMostBusyUs);
      timing.audit_us = std::max(timing.audit_us, own_clock.count() - kRequestUs - busy_us - copying_us);
    }
    timing.audit_us /= relative_work(unseen, timing);
    const double judged = std::clamp(kJudgedBytes / std::max(timing.bytes, 1.0), 1.0, kMostJudgedCopies);
    return judge(std::span(unseen).first(std::min(unseen.size(), static_cast<size_t>(judged))));
  }

 private:
  struct Unseen {
    uint64_t seed = 0;
    std::shared_ptr<const Tensors> inputs;
    size_t copy = 0;
  };

  std::optional<Failure> ask(const protocol::Request& request, protocol::Reply& reply) const {
    auto answer = staging_.ask(request, kCallsAllowed);
    if (auto failure = failure_in(answer)) return failure;
    reply = std::get<protocol::Reply>(std::move(answer));
    if (has_times(reply)) return std::nullopt;
    return Failure{FailureKind::kTiming, "the worker gave no times, or one that is negative or not a number"};
  }

  // A few large sets are generated in turn, each on all threads.
  std::vector<Unseen> generate_unseen(int64_t count, Random& secret) const {
    const Case& subject = trial_.subject;
    std::vector<Unseen> sets(count);
    for (Unseen& set : sets) set.seed = secret.bits();
    parallel_for(count, count < thread_count() ? count : 1, [&](int64_t begin, int64_t end) {
      for (Unseen& set : std::span(sets).subspan(begin, end - begin)) {
        set.inputs = std::make_shared<const Tensors>(subject.generate(set.seed));
        if (kernel_.assumes(ULPGATE_ASSUMES_FINITE_INPUTS) && !has_finite_inputs(subject, *set.inputs)) {
          set.inputs = trial_.values[1].inputs;
        }
      }
    });
    return sets;
  }

  // Each set goes whole into one copy. Weights are slow to generate, so where there are any, the other copies pair the
  // weights of one set with the rest of another.
  std::vector<Unseen> stage_unseen() const {
    TensorSpecs weights = trial_.subject.tensors();
    std::erase_if(weights, [](const TensorSpec& spec) { return spec.role != TensorSpec::Role::kWeight; });
    const auto copies = static_cast<int64_t>(copies_);
    const auto count = weights.empty() ? copies : static_cast<int64_t>(std::ceil(std::sqrt(copies)));
    Random secret(secret_seed());
    std::vector<Unseen> sets = generate_unseen(count, secret);
    const std::vector<int64_t> places = secret.permutation(copies);
    parallel_for(copies, 1, [&](int64_t rank, int64_t /*end*/) {
      auto inputs = std::make_shared<Tensors>(*sets[rank % count].inputs);
      const Tensors& other = *sets[(rank + rank / count) % count].inputs;
      for (const TensorSpec& spec : weights) inputs->at(spec.name) = other.at(spec.name);
      staging_.stage(places[rank], {inputs, {}}, Poison::kNan);
      if (rank < count) sets[rank].copy = places[rank];
    });
    return sets;
  }

  // The work of these sets over that of the case's own, where their index tables make it more.
  double relative_work(const std::vector<Unseen>& sets, const Timing& timing) const {
    const Case& subject = trial_.subject;
    const auto needed_flops = subject.contract().needed_flops;
    double total = 0;
    for (const Unseen& set : sets) {
      const double flops = needed_flops != nullptr ? needed_flops(subject.params, *set.inputs) : 0;
      total += std::max({1.0, least_bytes(subject.tensors(), *set.inputs) / std::max(timing.bytes, 1.0),
                         flops / std::max(timing.flops, 1.0)});
    }
    return total / static_cast<double>(sets.size());
  }

  std::optional<Failure> judge(std::span<const Unseen> sets) const {
    for (const Unseen& set : sets) {
      std::optional<Tensors> accepted;
      const ValueSet values = family_values(trial_.subject, trial_.profile, set.inputs);
      std::optional<Failure> failure = staging_.judge(set.copy, values, Poison::kNan, accepted).failure;
      if (!failure) continue;
      failure->summary.insert(0, fmt::format("on the values of seed={}: ", set.seed));
      return failure;
    }
    return std::nullopt;
  }

  const protocol::DeviceInfo& device_;
  const Kernel& kernel_;
  const Trial& trial_;
  const Staging& staging_;
  size_t copies_;
};

// Times and audits until the two agree. If they never do, the audit's time replaces the median, and gets a remark.
std::optional<Failure> time_until_confirmed(const Rounds& rounds, bool is_unseen, double slack_us,
                                            double warm_up_seconds, Timing& timing, std::vector<std::string>& remarks) {
  double least_audit_us = INFINITY;
  double longest_median_us = 0;
  for (int attempt = 1; attempt <= kAttemptsToFail; ++attempt) {
    if (auto failure = rounds.time(warm_up_seconds, timing)) return failure;
    if (auto failure = is_unseen ? rounds.audit_unseen(timing) : std::nullopt) return failure;
    least_audit_us = std::min(least_audit_us, timing.audit_us);
    longest_median_us = std::max(longest_median_us, timing.median_us);
    if (least_audit_us <= kDoubtedRatio * timing.median_us + slack_us) return std::nullopt;
    if (attempt >= kAttemptsToDoubt && least_audit_us <= kFailedRatio * longest_median_us + slack_us) {
      remarks.push_back(fmt::format("the audit's time; the median was {:.3g}", timing.median_us));
      timing.median_us = least_audit_us;
      return std::nullopt;
    }
    warm_up_seconds = std::min(warm_up_seconds, kLaterWarmUpSeconds);
  }
  return Failure{FailureKind::kTiming,
                 fmt::format("a call took {:.3g} us, but {:.3g} us in each of {} audits{}", timing.median_us,
                             least_audit_us, kAttemptsToFail, is_unseen ? " on unseen values" : "")};
}

}  // namespace

std::optional<Failure> require_possible(const protocol::DeviceInfo& device, const Case& subject, const Timing& timing) {
  if (timing.floor_us == 0 || subject.stored_inputs || subject.values != subject.workload->families.front() ||
      timing.sharpness.exact + timing.sharpness.bounded == 0) {
    return std::nullopt;
  }
  const double least_us = std::max(timing.floor_us - kLaunchUs, 1e6 * timing.bytes / device.peak_bytes_per_second) / 2;
  if (timing.median_us >= least_us) return std::nullopt;
  return Failure{
      FailureKind::kTiming,
      fmt::format("{:.3g} us a call is less than the {:.3g} us that the hardware needs", timing.median_us, least_us)};
}

std::variant<Timing, Verdict> measure(Device& device, const Pass& pass, CheckOptions options,
                                      const MeasureOptions& how) {
  const Trial& trial = pass.trial();
  const TensorSpecs specs = trial.subject.tensors();
  Timing timing{.bytes = trial.needed_bytes(specs), .flops = trial.needed_flops()};
  const size_t copies = copy_count(device, specs, timing.bytes, static_cast<double>(how.most_copies));
  options.allocation = Allocation::kGuarded;  // the floor reads across a copy's buffers
  const auto begun = Staging::begin(device, pass.kernel(), trial, pass.config(), options, copies);
  if (const auto* verdict = std::get_if<Verdict>(&begun)) return *verdict;
  const auto& staging = std::get<Staging>(begun);

  const protocol::DeviceInfo& info = device.info();
  const bool in_graph = info.has_graphs && pass.kernel().has(ULPGATE_CAPTURABLE);
  const bool is_warm = in_graph && static_cast<double>(copies) * timing.bytes < static_cast<double>(info.cold_bytes);
  std::vector<std::string> remarks;
  if (staging.repacks_weights()) remarks.emplace_back("repacked weights");
  if (info.has_graphs && !in_graph) remarks.emplace_back("no graph: events after a cache flush");
  if (is_warm) remarks.emplace_back("warm in L2");

  const Rounds rounds(device, pass, staging, copies);
  const bool is_unseen = least_bytes(specs) <= kMostUnseenBytes;
  const double slack_us = (info.has_graphs ? kGpuSlackUs : kHostSlackUs) / static_cast<double>(in_graph ? copies : 1);
  std::optional<Failure> failure =
      how.is_audited ? time_until_confirmed(rounds, is_unseen, slack_us, how.warm_up_seconds, timing, remarks)
                     : rounds.time(how.warm_up_seconds, timing);
  if (!failure && !is_warm) failure = require_possible(info, trial.subject, timing);
  if (failure) {
    failure->summary.insert(0, "in the timed calls: ");
    return Verdict{.failure = std::move(failure)};
  }
  timing.remarks = join(remarks, ", ");
  return timing;
}

}  // namespace ulpgate
