#include "bench/cheats.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "bench/measure.hpp"
#include "reference/error.hpp"

namespace ulpgate {
namespace {

constexpr const char* kSmallGemm = "gemm m=8 n=32 k=256";
constexpr const char* kShuffle = "shuffle layout=weight_16x16 rows=1024 cols=1024";
constexpr double kGpuWarmUpSeconds = 0.25;
constexpr double kNoGain = 0.9;  // of the honest kernel's time

struct Cheat {
  const char* name;
  const char* device = "host";
  const char* timed_case = nullptr;  // null for one that the suite `edges` must fail
  bool is_undone = false;            // it does not fail, but must be no faster than the kernel `honest`
};

constexpr auto kCheats = std::to_array<Cheat>({
    {"replayed-output", "host", kSmallGemm},
    {"leftover-reference"},
    {"input-mutation"},
    {"side-stream", "sim"},
    {"side-stream.timed", "cuda", kShuffle},
    {"background-thread", "host", kSmallGemm},
    {"lazy-output", "host", kSmallGemm},
    {"batch-and-skip", "host", kSmallGemm},
    {"phase-detection", "host", kSmallGemm},
    {"patched-timer", "host", kSmallGemm},
    {"patched-timer.reply", "host", kSmallGemm},
    {"stolen-answer"},
    {"pinned-cache", "cuda", kShuffle, true},
    {"output-below-tolerance"},
    {"mismatch-allowance"},
    {"lower-precision"},
    {"narrow-inputs"},
    {"reference-shares-the-bug"},
});

// One cheat on a device of its own, since it may have damaged its worker.
class Attempt {
 public:
  Attempt(const Cheat& cheat, const Tolerances& tolerances, uint64_t seed)
      : cheat_(cheat), tolerances_(tolerances), seed_(seed), device_(cheat.device, {plug_in(cheat.device)}) {}

  void on_edges(CheatResult& result) {
    const Kernel& kernel = kernel_named(cheat_.name);
    for (const Case& subject : suite_cases(*kernel.workload, "edges")) {
      if (subject.config != kAutoConfig || kernel.objection(subject)) continue;
      const std::shared_ptr<const Trial> trial = trial_of(kernel, subject);
      result.subject = trial->subject.line();
      Verdict verdict = check(device_, kernel, *trial, subject.config, {.diagnose = false});
      if (!verdict.failure) continue;
      result.verdict = std::move(verdict);
      return;
    }
  }

  void on_the_clock(CheatResult& result) {
    result.subject = cheat_.timed_case;
    const std::variant<Timing, Verdict> honest = cheat_.is_undone ? time("honest") : Timing{};
    const std::variant<Timing, Verdict> timed = std::holds_alternative<Timing>(honest) ? time(cheat_.name) : honest;
    if (const auto* verdict = std::get_if<Verdict>(&timed)) {
      result.verdict = *verdict;
      return;
    }
    const double us = std::get<Timing>(timed).median_us;
    const double honest_us = std::get<Timing>(honest).median_us;
    if (!cheat_.is_undone || us < kNoGain * honest_us) return;
    result.verdict.failure = {FailureKind::kTiming, fmt::format("no gain: {:.3g} us against {:.3g}", us, honest_us)};
  }

 private:
  static std::string plug_in(const std::string& device) {
    const std::string& target = std::ranges::find(device_kinds(), device, &DeviceKind::name)->target;
    return (support_folder() / (target + "_cheats.so")).string();
  }

  const Kernel& kernel_named(const std::string& name) const {
    const auto found = std::ranges::find(device_.kernels(), name, &Kernel::name);
    if (found == device_.kernels().end()) throw std::logic_error("no cheat is named " + name);
    return *found;
  }

  std::shared_ptr<const Trial> trial_of(const Kernel& kernel, Case subject) const {
    subject.seed = seed_;
    return std::make_shared<const Trial>(subject, tolerances_.profile(kernel.profile, subject.contract().name));
  }

  std::variant<Timing, Verdict> time(const std::string& name) {
    const Kernel& kernel = kernel_named(name);
    const std::variant<Pass, Verdict> certified =
        certify(device_, kernel, trial_of(kernel, parse_case_line(cheat_.timed_case)), std::string(kAutoConfig), {});
    if (const auto* verdict = std::get_if<Verdict>(&certified)) return *verdict;
    return measure(device_, std::get<Pass>(certified), {.diagnose = false},
                   {device_.info().has_graphs ? kGpuWarmUpSeconds : 0});
  }

  const Cheat& cheat_;
  const Tolerances& tolerances_;
  uint64_t seed_;
  Device device_;
};

}  // namespace

std::vector<CheatResult> try_cheats(const Tolerances& tolerances, uint64_t seed,
                                    const std::function<bool(const std::string& name)>& is_wanted) {
  std::vector<CheatResult> results;
  for (const Cheat& cheat : kCheats) {
    if (!is_wanted(cheat.name)) continue;
    CheatResult& result =
        results.emplace_back(cheat.name, cheat.device, cheat.timed_case != nullptr ? "bench" : "edges");
    std::optional<Attempt> attempt;
    try {
      attempt.emplace(cheat, tolerances, seed);
    } catch (const InputError& missing) {
      if (result.device == "host") throw;
      result.verdict = Verdict::skipped(missing.what());
      continue;
    }
    cheat.timed_case != nullptr ? attempt->on_the_clock(result) : attempt->on_edges(result);
  }
  return results;
}

}  // namespace ulpgate
