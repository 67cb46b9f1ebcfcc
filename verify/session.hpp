// One invocation's device, kernels and ledger. Verifying, fuzzing and timing all record through it.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "verify/checker.hpp"
#include "verify/device/selection.hpp"
#include "verify/judge/tolerances.hpp"
#include "verify/report/console.hpp"

namespace ulpgate {

struct SessionOptions {
  SelectionRequest selection{};
  CheckOptions check{};
  std::string profile{};       // in place of each kernel's own
  int64_t max_failures = 100;  // after which a kernel's other checks are skipped
  bool verbose = false;
  // For repeat commands, as shell words.
  std::string program = "ulpgate";
  std::string repeat_flags{};  // those that bear on a verdict, each after a space
};

// Passes hold their inputs and expectations, so only those that will be timed are kept, while memory is plentiful.
enum class Keep : uint8_t { kNothing, kPasses };

class Session {
 public:
  // Tries a failure again, and may replace it and its case by smaller ones, and save it.
  using Triage = std::function<void(const Kernel& kernel, Case& subject, Record& record)>;

  // Opens the device, and prints what will run. Throws InputError.
  Session(SessionOptions options, Tolerances tolerances, Ledger& ledger, Console& console);

  Device& device() const { return *selection_.device; }
  // Another device with the same kernels loaded. Any thread may call this. Throws InputError.
  std::unique_ptr<Device> open_device(const std::string& name) const;
  const std::vector<const Kernel*>& kernels() const { return selection_.kernels; }
  const CheckOptions& check_options() const { return options_.check; }
  const Profile& profile(const Kernel& kernel) const;
  KernelSummary summary(const Kernel& kernel) const;
  Ledger& ledger() const { return *ledger_; }
  Console& console() const { return *console_; }
  bool is_verbose() const { return options_.verbose; }

  // It is called for the first failure of each cause in each kernel.
  void set_triage(Triage triage) { triage_ = std::move(triage); }

  // For cases that the user named. Throws InputError if one is too large, or names a config that no kernel has.
  void require_runnable(const std::vector<Case>& cases) const;
  // The suite's cases for the operators that have a kernel here. Throws InputError if there is no such suite.
  std::vector<Case> suite(const std::string& name) const;
  bool takes(const Case& subject) const;  // with one of its kernels
  // `subject` once for each config that it stands for, if the kernel takes it.
  static std::vector<Case> variants(const Kernel& kernel, const Case& subject);

  // Each case with each kernel that takes it. A case that none takes is one skip.
  void verify(const std::string& stage, const std::vector<Case>& cases, Keep keep = Keep::kNothing);
  // A pass of `variant` that verify() kept, or else what a new check gives. Each is given out once.
  std::variant<Pass, Verdict> pass_for(const Kernel& kernel, const Case& variant);
  // Adds to the ledger, and prints it if it is a failure or `show` is set.
  void record(const std::string& stage, const Kernel& kernel, Case subject, Verdict verdict, bool show);
  // The two halves of record(), for a campaign, whose log comes between them.
  Record describe(const std::string& stage, const Kernel& kernel, const Case& subject, Verdict verdict) const;
  const Record& file(const Kernel& kernel, Case subject, Record record, bool show);

  // Prints each kind once for each kernel.
  void warn(const Kernel& kernel, const std::vector<protocol::Finding>& warnings) const;
  // Known failures count here: they spare the exit status, but a wrong kernel is never timed.
  bool has_failed(const Kernel& kernel) const { return failures_.contains(&kernel); }
  void bar_from_timing(const Kernel& kernel) { failures_.try_emplace(&kernel); }
  // True once it has failed or hung so often that going on would only cost time.
  bool is_retired(const Kernel& kernel) const;

 private:
  // Of one kernel, but for the known ones.
  struct Failures {
    int64_t count = 0;
    int64_t hangs = 0;
    std::map<std::string, int64_t> tries;  // by cause: how many more may go to triage
  };

  // Keeps one form of each function that is offered in several, and says which.
  std::vector<std::string> choose_forms();
  void verify_case(const std::string& stage, const Case& subject, bool show, Keep keep);
  void keep_pass(const Case& variant, const Pass& pass);
  // Gives up the kept passes if they might be in its way. Throws InputError if it is too large.
  std::shared_ptr<const Trial> make_trial(const Case& subject, const Profile& profile);
  // Full diagnosis is for the failures that will be printed in full.
  std::variant<Pass, Verdict> run_check(const Kernel& kernel, std::shared_ptr<const Trial> trial,
                                        const std::string& config) const;
  // Counts a failure, and sends it to triage if its cause needs that. True if it says something new.
  bool note_failure(const Kernel& kernel, Case& subject, Record& record);
  std::string repeat_command(const std::string& stage, const Kernel& kernel, const Case& subject) const;
  int64_t failure_count(const Kernel& kernel) const;

  SessionOptions options_;
  Tolerances tolerances_;
  Ledger* ledger_;
  Console* console_;
  Selection selection_;
  Triage triage_;
  std::map<const Kernel*, Failures> failures_;
  std::map<std::pair<const Kernel*, std::string>, Pass> passes_;  // by the name of the variant
  double kept_bytes_ = 0;
  std::shared_ptr<const Trial> last_trial_;  // of pass_for()
  mutable std::set<std::pair<const Kernel*, std::string>> warned_;
};

}  // namespace ulpgate
