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
// Further failures of a kernel are grouped by their kind alone.
constexpr size_t kMostCauses = 8;
// A flaky failure does not speak for its cause, so the next one is tried too.
constexpr int64_t kTriesForCause = 3;
// Of the available memory, for passes that wait to be timed.
constexpr double kMostKeptShare = 0.4;

// What goes wrong in timed calls need not show in a check.
bool is_timed(const std::string& stage) { return stage == "bench" || stage == "tune"; }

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
  for (const Kernel* kernel : kernels()) ledger.kernels.push_back(summary(*kernel));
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

KernelSummary Session::summary(const Kernel& kernel) const {
  const std::string used = at_place("kernel " + quote(kernel.name), [&] { return profile(kernel).name; });
  return {kernel.name, kernel.workload->contract.name, printable(used), kernel.describe_limits()};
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
      if (takes(subject)) cases.push_back(std::move(subject));
    }
  }
  return cases;
}

bool Session::takes(const Case& subject) const {
  return std::ranges::any_of(kernels(), [&](const Kernel* kernel) { return !variants(*kernel, subject).empty(); });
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

void Session::verify(const std::string& stage, const std::vector<Case>& cases, Keep keep) {
  const Counts before = ledger_->counts();
  const auto so_far = [&] {
    const Counts& now = ledger_->counts();
    return Counts{now.passed - before.passed, now.failed - before.failed, now.skipped - before.skipped,
                  now.known - before.known}
        .describe();
  };
  for (size_t i = 0; i < cases.size(); ++i) {
    verify_case(stage, cases[i], options_.verbose || cases.size() <= kMostCasesListed, keep);
    console_->progress(fmt::format("{}: {} of {} cases; {}", stage, i + 1, cases.size(), so_far()));
  }
  console_->line(stage + ": " + so_far());
}

void Session::verify_case(const std::string& stage, const Case& subject, bool show, Keep keep) {
  std::shared_ptr<const Trial> trial;  // one model run serves every kernel and config with that profile
  std::vector<std::string> objections;
  bool is_taken = false;
  for (const Kernel* kernel : kernels()) {
    for (const Case& variant : variants(*kernel, subject)) {
      is_taken = true;
      Verdict verdict = Verdict::skipped("the kernel has failed too often");
      try {
        if (!is_retired(*kernel)) {
          if (trial && trial->profile.name != profile(*kernel).name) trial.reset();
          if (!trial) trial = make_trial(subject, profile(*kernel));
          const std::variant<Pass, Verdict> outcome = run_check(*kernel, trial, variant.config);
          const Pass* pass = std::get_if<Pass>(&outcome);
          verdict = pass != nullptr ? Verdict{.sharpness = pass->sharpness()} : std::get<Verdict>(outcome);
          if (pass != nullptr && keep == Keep::kPasses) keep_pass(variant, *pass);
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

void Session::keep_pass(const Case& variant, const Pass& pass) {
  const auto shares_trial = [&](const auto& kept) { return &kept.second.trial() == &pass.trial(); };
  const double bytes = std::ranges::any_of(passes_, shares_trial) ? 0 : pass.trial().held_bytes();
  if (kept_bytes_ + bytes > kMostKeptShare * available_memory_bytes()) return;
  kept_bytes_ += bytes;
  passes_.emplace(std::pair(&pass.kernel(), variant.name()), pass);
}

std::shared_ptr<const Trial> Session::make_trial(const Case& subject, const Profile& profile) {
  if (!passes_.empty() && subject.memory_bytes(2) + kept_bytes_ > available_memory_bytes()) {
    passes_.clear();
    kept_bytes_ = 0;
  }
  return std::make_shared<const Trial>(subject, profile);
}

std::variant<Pass, Verdict> Session::pass_for(const Kernel& kernel, const Case& variant) {
  if (auto kept = passes_.extract({&kernel, variant.name()})) return std::move(kept.mapped());
  // The configs of a case share one run of its model.
  Case like_last = variant;
  if (last_trial_) like_last.config = last_trial_->subject.config;
  if (!last_trial_ || last_trial_->subject.name() != like_last.name() ||
      last_trial_->profile.name != profile(kernel).name) {
    last_trial_.reset();
    last_trial_ = make_trial(variant, profile(kernel));
  }
  return certify(device(), kernel, last_trial_, variant.config, options_.check);
}

std::variant<Pass, Verdict> Session::run_check(const Kernel& kernel, std::shared_ptr<const Trial> trial,
                                               const std::string& config) const {
  CheckOptions options = options_.check;
  // A known failure may be told by its likely cause.
  options.diagnose = failure_count(kernel) < kFailuresListed || !ledger_->known.empty();
  device().take_reached();  // of earlier checks
  std::variant<Pass, Verdict> outcome = certify(device(), kernel, std::move(trial), config, options);
  ledger_->coverage[kernel.name].reach(device().take_reached());
  warn(kernel, device().take_warnings());
  return outcome;
}

void Session::warn(const Kernel& kernel, const std::vector<protocol::Finding>& warnings) const {
  for (const protocol::Finding& warning : warnings) {
    if (!warned_.emplace(&kernel, warning.kind).second) continue;
    console_->line("warning: " + kernel.name + ": " + printable(warning.text));
  }
}

void Session::record(const std::string& stage, const Kernel& kernel, Case subject, Verdict verdict, bool show) {
  ledger_->coverage[kernel.name].count(kernel, subject, verdict);
  Record record = describe(stage, kernel, subject, std::move(verdict));
  file(kernel, std::move(subject), std::move(record), show);
}

Record Session::describe(const std::string& stage, const Kernel& kernel, const Case& subject, Verdict verdict) const {
  Record record{stage, kernel.name, subject.name(), std::move(verdict)};
  if (!record.verdict.failure) return record;
  record.line = subject.line();
  record.repeat_command = repeat_command(record.stage, kernel, subject);
  record.cause = cause_of(*record.verdict.failure);
  if (has_failed(kernel)) {
    const auto& causes = failures_.at(&kernel).tries;
    if (causes.size() >= kMostCauses && !causes.contains(record.cause)) {
      record.cause = name_of(group_of(record.verdict.failure->kind));
    }
  }
  ledger_->mark_if_known(record);
  return record;
}

const Record& Session::file(const Kernel& kernel, Case subject, Record record, bool show) {
  ledger_->mark_if_known(record);
  if (record.is_known()) bar_from_timing(kernel);
  bool in_full = false;
  if (record.has_failed()) {
    // Once failures are shrunk, the first of a cause speaks for the rest.
    in_full = note_failure(kernel, subject, record) || options_.verbose ||
              (!triage_ && failure_count(kernel) <= kFailuresInFull);
    show = show || in_full || failure_count(kernel) <= kFailuresListed;
  }
  if (show) console_->show(record, in_full);
  if (record.has_failed() && is_retired(kernel)) {
    console_->line(
        fmt::format("{} has failed {} times; its other checks are skipped", kernel.name, failure_count(kernel)));
  }
  ledger_->add(std::move(record));
  return ledger_->records().back();
}

bool Session::note_failure(const Kernel& kernel, Case& subject, Record& record) {
  Failures& failures = failures_[&kernel];
  ++failures.count;
  failures.hangs += record.verdict.failure->kind == FailureKind::kHang ? 1 : 0;
  int64_t& tries = failures.tries.try_emplace(record.cause, triage_ ? kTriesForCause : 1).first->second;
  if (tries == 0) return false;
  if (triage_ && !is_timed(record.stage) && record.repeat == Repeat::kNotTried) {
    triage_(kernel, subject, record);
    record.subject = subject.name();
    record.repeat_command = repeat_command(record.stage, kernel, subject);
  }
  tries = record.repeat == Repeat::kFlaky ? tries - 1 : 0;
  return true;
}

std::string Session::repeat_command(const std::string& stage, const Kernel& kernel, const Case& subject) const {
  const std::string name = subject.name().starts_with('-') ? "./" + subject.name() : subject.name();
  return fmt::format("{} {}{} --device {}{} --kernel={} {}", options_.program, is_timed(stage) ? "bench" : "verify",
                     options_.repeat_flags, device().name(),
                     kernel.is_script() ? " --op " + kernel.workload->contract.name : "",
                     shell_word(kernel_argument(device(), kernel)), shell_word(name));
}

int64_t Session::failure_count(const Kernel& kernel) const {
  return has_failed(kernel) ? failures_.at(&kernel).count : 0;
}

bool Session::is_retired(const Kernel& kernel) const {
  return has_failed(kernel) &&
         (failure_count(kernel) >= options_.max_failures || failures_.at(&kernel).hangs >= kMostHangs);
}

}  // namespace ulpgate
