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
  std::string repeat_prefix = "ulpgate verify";  // with the flags that bear on a verdict
};

class Session {
 public:
  // May replace a failure and its case by smaller ones, and save it.
  using Triage = std::function<void(const Kernel& kernel, Case& subject, Record& record)>;

  // Opens the device, and prints what will run. Throws InputError.
  Session(SessionOptions options, Tolerances tolerances, Ledger& ledger, Console& console);

  Device& device() const { return *selection_.device; }
  // Another device with the same kernels loaded. Any thread may call this. Throws InputError.
  std::unique_ptr<Device> open_device(const std::string& name) const;
  const std::vector<const Kernel*>& kernels() const { return selection_.kernels; }
  const CheckOptions& check_options() const { return options_.check; }
  const Profile& profile(const Kernel& kernel) const;
  Ledger& ledger() const { return *ledger_; }
  Console& console() const { return *console_; }
  bool is_verbose() const { return options_.verbose; }

  // It is called for the first failure of each kind in each kernel.
  void set_triage(Triage triage) { triage_ = std::move(triage); }

  // For cases that the user named. Throws InputError if one is too large, or names a config that no kernel has.
  void require_runnable(const std::vector<Case>& cases) const;
  // The suite's cases for the operators that have a kernel here. Throws InputError if there is no such suite.
  std::vector<Case> suite(const std::string& name) const;
  // `subject` once for each config that it stands for, if the kernel takes it.
  static std::vector<Case> variants(const Kernel& kernel, const Case& subject);

  // Each case with each kernel that takes it. A case that none takes is one skip.
  void verify(const std::string& stage, const std::vector<Case>& cases);
  // Adds to the ledger, and prints it if it is a failure or `show` is set.
  void record(const std::string& stage, const Kernel& kernel, Case subject, Verdict verdict, bool show);

  // Full diagnosis is for the failures that will be printed in full.
  Verdict run_check(const Kernel& kernel, const Trial& trial, const std::string& config) const;
  // Prints each kind once for each kernel.
  void warn(const Kernel& kernel, const std::vector<protocol::Finding>& warnings) const;
  bool has_failed(const Kernel& kernel) const { return failures_.contains(&kernel); }
  // True once it has failed or hung so often that going on would only cost time.
  bool is_retired(const Kernel& kernel) const;

 private:
  // Keeps one form of each function that is offered in several, and says which.
  std::vector<std::string> choose_forms();
  void verify_case(const std::string& stage, const Case& subject, bool show);
  int64_t failure_count(const Kernel& kernel) const;

  SessionOptions options_;
  Tolerances tolerances_;
  Ledger* ledger_;
  Console* console_;
  Selection selection_;
  Triage triage_;
  std::map<const Kernel*, std::map<FailureKind, int64_t>> failures_;
  mutable std::set<std::pair<const Kernel*, std::string>> warned_;
};

}  // namespace ulpgate
