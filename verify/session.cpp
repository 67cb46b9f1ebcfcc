#include "verify/session.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "reference/error.hpp"
#include "reference/text.hpp"
#include "verify/io/memory.hpp"

namespace ulpgate {
namespace {

constexpr size_t kMostCasesListed = 32;
constexpr int64_t kFailuresInFull = 3;
constexpr int64_t kFailuresListed = 10;
constexpr int64_t kMostHangs = 3;

}  // namespace

Session::Session(SessionOptions options, Tolerances tolerances, Ledger& ledger, Console& console)
    : options_(std::move(options)),
      tolerances_(std::move(tolerances)),
      ledger_(&ledger),
      console_(&console),
      selection_(select_kernels(options_.selection)) {
  const protocol::Simulation& simulation = options_.check.simulation;
  if (!device().is_simulated() && (simulation.harsh_sums || simulation.warns_on_lds)) {
    throw InputError("--accumulation and --warn-lds are for --device sim, and the device is " + device().name());
  }
  const std::vector<std::string> form_notes = choose_forms();
  ledger.device = device().name();
  ledger.device_description = printable(device().info().description);
  for (const Kernel* kernel : kernels()) {
    const Profile& used =
        at_place("kernel " + quote(kernel->name), [&]() -> const Profile& { return profile(*kernel); });
    ledger.kernels.push_back(
        {kernel->name, kernel->workload->contract.name, printable(used.name), kernel->describe_limits()});
  }
  if (!selection_.fallback_note.empty()) console.line("no GPU is used (" + selection_.fallback_note + ")");
  console.line("device " + ledger.device + ": " + ledger.device_description);
  for (const KernelSummary& kernel : ledger.kernels) {
    console.line(fmt::format("kernel {}: profile {}; {}", kernel.name, kernel.profile, kernel.limits));
  }
  for (const std::string& note : form_notes) console.line(note);
}

std::vector<std::string> Session::choose_forms() {
  std::map<std::string, std::vector<const Kernel*>> forms;  // by function
  for (const Kernel* kernel : kernels()) {
    if (!kernel->script.probe.empty()) forms[kernel->library].push_back(kernel);
  }
  std::vector<std::string> notes;
  for (const auto& [function, offered] : forms) {
    if (offered.size() == 1) continue;
    CheckOptions quick = options_.check;
    quick.diagnose = false;
    const auto passing = std::ranges::find_if(offered, [&](const Kernel* kernel) {
      const Trial trial(parse_case_line(kernel->script.probe), profile(*kernel));
      return check(device(), *kernel, trial, std::string(kAutoConfig), quick).outcome() == Outcome::kPassed;
    });
    const Kernel* chosen = passing != offered.end() ? *passing : offered.front();
    notes.push_back(fmt::format("{} of the task's {} forms, so it is held to {} throughout",
                                passing != offered.end() ? "it computes one" : "it is right for none", offered.size(),
                                chosen->name));
    std::erase_if(selection_.kernels,
                  [&](const Kernel* kernel) { return kernel != chosen && kernel->library == chosen->library; });
  }
  return notes;
}

std::unique_ptr<Device> Session::open_device(const std::string& name) const {
  SelectionRequest request = options_.selection;
  request.device = name;
  return select_kernels(request).device;
}

const Profile& Session::profile(const Kernel& kernel) const {
  return tolerances_.profile(options_.profile.empty() ? kernel.profile : options_.profile,
                             kernel.workload->contract.name);
}

void Session::require_runnable(const std::vector<Case>& cases) const {
  for (const Case& subject : cases) {
    Trial::require_room(subject);
    const double span = MemoryPlan::span_bytes(subject.tensors());
    const auto device_bytes = static_cast<double>(device().info().memory_bytes);
    if (device_bytes > 0 && span > device_bytes) {
      throw InputError(fmt::format("case {} is too large: it needs {} of device memory, and there is {}",
                                   quote(subject.name()), format_bytes(span), format_bytes(device_bytes)));
    }
    std::vector<std::string> known{std::string(kAutoConfig), std::string(kEveryConfig)};
    for (const Kernel* kernel : kernels()) {
      if (kernel->workload != subject.workload) continue;
      for (const Kernel::Config& config : kernel->configs) known.push_back(config.name);
    }
    if (!subject.stored_inputs && std::ranges::count(known, subject.config) == 0) {
      throw InputError("case " + quote(subject.name()) + ": " + unknown_name("config", subject.config, known));
    }
  }
}

std::vector<Case> Session::suite(const std::string& name) const {
  if (std::ranges::count(suite_names(), name) == 0) throw InputError(unknown_name("suite", name, suite_names()));
  std::vector<Case> cases;
  for (const Workload* workload : workloads()) {
    for (Case& subject : suite_cases(*workload, name)) {
      const auto takes = [&](const Kernel* kernel) { return !variants(*kernel, subject).empty(); };
      if (std::ranges::any_of(kernels(), takes)) cases.push_back(std::move(subject));
    }
  }
  return cases;
}

std::vector<Case> Session::variants(const Kernel& kernel, const Case& subject) {
  std::vector<std::string> configs{subject.config};
  if (subject.config == kEveryConfig) {
    configs = names_of(kernel.configs);
    configs.emplace(configs.begin(), kAutoConfig);
  } else if (subject.stored_inputs && kernel.config_index(subject.config) == ULPGATE_AUTO_CONFIG) {
    configs = {std::string(kAutoConfig)};  // a saved case outlives the config that it was found with
  }
  std::vector<Case> taken;
  for (const std::string& config : configs) {
    Case variant = subject;
    variant.config = config;
    if (!kernel.objection(variant)) taken.push_back(std::move(variant));
  }
  return taken;
}

void Session::verify(const std::string& stage, const std::vector<Case>& cases) {
  const Counts before = ledger_->counts();
  const auto so_far = [&] {
    const Counts& now = ledger_->counts();
    return Counts{now.passed - before.passed, now.failed - before.failed, now.skipped - before.skipped}.describe();
  };
  for (size_t i = 0; i < cases.size(); ++i) {
    verify_case(stage, cases[i], options_.verbose || cases.size() <= kMostCasesListed);
    console_->progress(fmt::format("{}: {} of {} cases; {}", stage, i + 1, cases.size(), so_far()));
  }
  console_->line(stage + ": " + so_far());
}

void Session::verify_case(const std::string& stage, const Case& subject, bool show) {
  std::optional<Trial> trial;  // one model run serves every kernel and config with that profile
  std::vector<std::string> objections;
  bool is_taken = false;
  for (const Kernel* kernel : kernels()) {
    for (const Case& variant : variants(*kernel, subject)) {
      is_taken = true;
      Verdict verdict = Verdict::skipped("the kernel has failed too often");
      try {
        if (!is_retired(*kernel)) {
          if (!trial || trial->profile.name != profile(*kernel).name) trial.emplace(subject, profile(*kernel));
          verdict = run_check(*kernel, *trial, variant.config);
        }
      } catch (const InputError& too_large) {
        if (trial) throw;
        verdict = Verdict::skipped(too_large.what());
      }
      record(stage, *kernel, variant, std::move(verdict), show);
    }
    if (kernel->workload == subject.workload) {
      objections.push_back(kernel->name + ": " + kernel->objection(subject).value_or(""));
    }
  }
  if (is_taken) return;
  const std::string reason =
      objections.empty() ? "no " + subject.contract().name + " kernel is selected" : join(objections, "; ");
  ledger_->add({stage, "", subject.name(), Verdict::skipped(reason)});
  if (show) console_->show(ledger_->records().back());
}

Verdict Session::run_check(const Kernel& kernel, const Trial& trial, const std::string& config) const {
  CheckOptions options = options_.check;
  options.diagnose = failure_count(kernel) < kFailuresListed;
  Verdict verdict = check(device(), kernel, trial, config, options);
  warn(kernel, device().take_warnings());
  return verdict;
}

void Session::warn(const Kernel& kernel, const std::vector<protocol::Finding>& warnings) const {
  for (const protocol::Finding& warning : warnings) {
    if (!warned_.emplace(&kernel, warning.kind).second) continue;
    console_->line("warning: " + kernel.name + ": " + printable(warning.text));
  }
}

void Session::record(const std::string& stage, const Kernel& kernel, Case subject, Verdict verdict, bool show) {
  Record record{stage, kernel.name, subject.name(), std::move(verdict)};
  bool in_full = false;
  if (record.verdict.failure) {
    const bool is_new_kind = failures_[&kernel][group_of(record.verdict.failure->kind)]++ == 0;
    if (is_new_kind && triage_) triage_(kernel, subject, record);
    record.subject = subject.name();
    const std::string name = subject.name().starts_with('-') ? "./" + subject.name() : subject.name();
    record.repeat_command = fmt::format("{} --device {}{} --kernel={} {}", options_.repeat_prefix, device().name(),
                                        kernel.is_script() ? " --op " + kernel.workload->contract.name : "",
                                        shell_word(kernel_argument(device(), kernel)), shell_word(name));
    // Once failures are shrunk, the first of a kind speaks for the rest.
    in_full = options_.verbose || is_new_kind || (!triage_ && failure_count(kernel) <= kFailuresInFull);
    show = show || in_full || failure_count(kernel) <= kFailuresListed;
  }
  if (show) console_->show(record, in_full);
  if (record.verdict.failure && is_retired(kernel)) {
    console_->line(
        fmt::format("{} has failed {} times; its other checks are skipped", kernel.name, failure_count(kernel)));
  }
  ledger_->add(std::move(record));
}

int64_t Session::failure_count(const Kernel& kernel) const {
  if (!has_failed(kernel)) return 0;
  int64_t count = 0;
  for (const auto& [kind, of_kind] : failures_.at(&kernel)) count += of_kind;
  return count;
}

bool Session::is_retired(const Kernel& kernel) const {
  if (!has_failed(kernel)) return false;
  const auto& by_kind = failures_.at(&kernel);
  const auto hangs = by_kind.find(FailureKind::kHang);
  return failure_count(kernel) >= options_.max_failures || (hangs != by_kind.end() && hangs->second >= kMostHangs);
}

}  // namespace ulpgate
