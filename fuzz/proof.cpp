#include "fuzz/proof.hpp"

#include <algorithm>

#include "fuzz/gate_budget.hpp"
#include "reference/error.hpp"
#include "reference/text.hpp"

namespace ulpgate {
namespace {

using faults::Planted;

constexpr int64_t kDefaultValidCases = 20;

const Kernel& kernel_named(const Device& device, const std::string& name) {
  const auto found = std::ranges::find(device.kernels(), name, &Kernel::name);
  if (found == device.kernels().end()) throw InputError("the plug-in of planted kernels lacks " + quote(name));
  return *found;
}

int64_t fuzz_cases(const ProofOptions& options, const Planted& planted) {
  const bool is_valid = planted.group == faults::Group::kValid;
  const int64_t cases = options.fuzz_cases.value_or(is_valid ? kDefaultValidCases : kDefaultFuzzCases);
  return planted.needs_gpu ? formats::ceil_div(cases, kDefaultFuzzCases / kSimGateFuzzCases) : cases;
}

// A pass shows nothing unless the kernel really chose otherwise than the model.
void hear_witness(Device& device, const Tolerances& tolerances, const Planted& planted, Finding& finding) {
  const Kernel& kernel = kernel_named(device, planted.name);
  const Trial trial(parse_case_line(planted.witness), tolerances.profile(kernel.profile, planted.op));
  Verdict verdict = check(device, kernel, trial, trial.subject.config, {});
  finding.counts.add(verdict.outcome());
  if (verdict.failure) {
    finding.failure = {"faults", planted.name, planted.witness, std::move(verdict)};
    return;
  }
  const auto outputs = std::get<Tensors>(faults::run_plainly(device, kernel, trial));
  const auto differing = std::ranges::find_if(trial.values[0].expected, [&](const auto& expected) {
    return !expected.second.sums && expected.second.bits != outputs.at(expected.first);
  });
  if (differing == trial.values[0].expected.end()) {
    finding.skip_reason = "it made the model's own choices on " + planted.witness;
  } else {
    finding.witness = differing->first + " is not the model's on " + planted.witness;
  }
}

void hunt_on(Device& device, const std::vector<std::pair<const Planted*, Finding*>>& entries,
             const Tolerances& tolerances, const ProofOptions& options, Console& console) {
  std::vector<Hunt> hunts;
  hunts.reserve(entries.size());
  for (const auto& [planted, finding] : entries)
    hunts.push_back(
        {&kernel_named(device, planted->name), fuzz_cases(options, *planted), planted->group == faults::Group::kValid});
  hunt(device, tolerances, hunts, options.hunt, console);
  faults::Contest contest;
  for (size_t i = 0; i < entries.size(); ++i) {
    const auto& [planted, finding] = entries[i];
    finding->counts = hunts[i].counts;
    finding->failure = std::move(hunts[i].failure);
    if (finding->must_pass && finding->counts.passed == 0 && !finding->failure)
      finding->skip_reason = "no case was checked";
    if (!planted->witness.empty() && !finding->failure) hear_witness(device, tolerances, *planted, *finding);
    if (planted->contest_op.empty()) continue;
    console.progress("the contest's test: " + planted->name);
    finding->contest = contest.test(device, kernel_named(device, planted->contest_name()));
  }
}

}  // namespace

std::vector<Finding> hunt_planted(const std::vector<const Planted*>& entries, const Tolerances& tolerances,
                                  const ProofOptions& options, Console& console) {
  std::vector<Finding> findings(entries.size());
  for (const bool is_sim : {false, true}) {
    const std::string device_name = is_sim ? "sim" : "host";
    const std::filesystem::path library = support_folder() / (is_sim ? "planted_gpu.so" : "planted_host.so");
    const bool is_missing = is_sim && !std::filesystem::exists(library);
    std::vector<std::pair<const Planted*, Finding*>> on_device;
    for (size_t i = 0; i < entries.size(); ++i) {
      if (entries[i]->needs_gpu != is_sim) continue;
      findings[i] = {entries[i]->name, entries[i]->summary, device_name, entries[i]->fault == faults::Fault::kNone,
                     is_missing ? "it needs the device sim, and ulpgate was built without HIP" : ""};
      on_device.emplace_back(entries[i], &findings[i]);
    }
    if (on_device.empty() || is_missing) continue;
    Device device(device_name, {library.string()});
    hunt_on(device, on_device, tolerances, options, console);
  }
  return findings;
}

}  // namespace ulpgate
