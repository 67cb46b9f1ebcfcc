#include "fuzz/hunt.hpp"

#include <fmt/core.h>

#include <map>

#include "fuzz/gate_budget.hpp"
#include "fuzz/generator.hpp"
#include "fuzz/shrinker.hpp"

namespace ulpgate {
namespace {

// Below a gate's, as there are many failures to shrink.
constexpr ShrinkBudget kShrinkBudget{.attempts = 300, .seconds = 3};
constexpr double kLargeBytes = 1 << 20;
constexpr double kLargeFlops = 3e7;

class Hunter {
 public:
  Hunter(Device& device, const Tolerances& tolerances, Console& console)
      : device_(device), tolerances_(tolerances), console_(console) {}

  void try_on(const std::string& stage, const Case& subject, const std::vector<Hunt*>& hunts) const {
    std::map<std::string, Trial> trials;  // by profile
    for (Hunt* hunt : hunts) {
      for (const Case& variant : Session::variants(*hunt->kernel, subject)) {
        if (hunt->failure) break;
        const Profile& profile = profile_of(*hunt->kernel);
        const Trial& trial = trials.try_emplace(profile.name, subject, profile).first->second;
        Verdict verdict = check(device_, *hunt->kernel, trial, variant.config, options(false));
        hunt->counts.add(verdict.outcome());
        if (verdict.failure) hunt->failure = shrunk(stage, *hunt->kernel, variant, std::move(verdict));
        console_.progress(fmt::format("{}: {} has had {} cases", stage, hunt->kernel->name, hunt->counts.total()));
      }
    }
  }

  void try_suite(const std::string& stage, const std::vector<Case>& cases, const std::vector<Hunt*>& hunts,
                 uint64_t seed) const {
    for (uint64_t turn = seed; const Case& subject : cases) {
      if (device_.is_simulated() && is_too_large_for_sim_gate(subject)) continue;
      const bool is_large = least_bytes(subject.tensors()) > kLargeBytes || subject.flops() > kLargeFlops;
      std::vector<Hunt*> takers;
      std::vector<Hunt*> sharers;
      for (Hunt* hunt : hunts) {
        if (!Session::variants(*hunt->kernel, subject).empty())
          (is_large && hunt->shares_large_cases ? sharers : takers).push_back(hunt);
      }
      if (!sharers.empty()) takers.push_back(sharers[turn++ % sharers.size()]);
      try_on(stage, subject, takers);
    }
  }

 private:
  // With one thread, the simulator repeats itself.
  static CheckOptions options(bool diagnose) { return {.diagnose = diagnose, .simulation = {.threads = 1}}; }

  const Profile& profile_of(const Kernel& kernel) const {
    return tolerances_.profile(kernel.profile, kernel.workload->contract.name);
  }

  Record shrunk(const std::string& stage, const Kernel& kernel, const Case& failing, Verdict verdict) const {
    const auto same_failure = [&](const Case& other, bool diagnose) {
      Verdict found = check(device_, kernel, Trial(other, profile_of(kernel)), other.config, options(diagnose));
      const bool is_same = found.failure && group_of(found.failure->kind) == group_of(verdict.failure->kind);
      return is_same ? std::optional(std::move(found)) : std::nullopt;
    };
    const Case smallest = shrink_case(
        kernel, failing, [&](const Case& other) { return same_failure(other, false).has_value(); }, kShrinkBudget);
    device_.retire_worker();
    const std::optional<Verdict> confirmed = same_failure(smallest, true);
    const std::string line = (confirmed ? smallest : failing).line();
    return {.stage = stage,
            .kernel = kernel.name,
            .subject = line,
            .verdict = confirmed.value_or(verdict),
            .shrunk_from = line != failing.line() ? failing.line() : "",
            .repeat_command = fmt::format("ulpgate verify --device {} --kernel={} {}", device_.name(),
                                          shell_word(kernel_argument(device_, kernel)), shell_word(line))};
  }

  Device& device_;
  const Tolerances& tolerances_;
  Console& console_;
};

// All that the generator looks at.
std::string declaration_of(const Kernel& kernel) {
  std::string text = kernel.describe_limits();
  for (const Kernel::Config& config : kernel.configs) text += "\n" + config.name + " " + config.domain.text();
  return text;
}

void fuzz_alike(const Hunter& hunter, std::vector<Hunt*> hunts, const HuntOptions& options) {
  for (int64_t index = 0;; ++index) {
    std::erase_if(hunts, [&](const Hunt* hunt) { return hunt->failure || index >= hunt->fuzz_cases; });
    if (hunts.empty()) return;
    hunter.try_on("fuzz", generate_case(*hunts.front()->kernel, options.seed, index, options.size).value(), hunts);
  }
}

}  // namespace

void hunt(Device& device, const Tolerances& tolerances, std::vector<Hunt>& hunts, const HuntOptions& options,
          Console& console) {
  const Hunter hunter(device, tolerances, console);
  for (const Workload* workload : workloads()) {
    std::vector<Hunt*> all;
    std::map<std::string, std::vector<Hunt*>> alike;
    for (Hunt& one : hunts) {
      if (one.kernel->workload == workload) alike[declaration_of(*one.kernel)].push_back(all.emplace_back(&one));
    }
    const std::vector<Case> edges = options.uses_suite ? suite_cases(*workload, "edges") : std::vector<Case>{};
    hunter.try_suite("edges", edges, all, options.seed);
    for (const auto& [declaration, group] : alike) {
      hunter.try_suite("fitted", fitted_cases({group.front()->kernel}, edges), group, options.seed);
      fuzz_alike(hunter, group, options);
    }
  }
}

}  // namespace ulpgate
