// Every check of one invocation, for the summary, the exit status and the reports.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "verify/report/coverage.hpp"
#include "verify/report/known.hpp"
#include "verify/report/record.hpp"

namespace ulpgate {

struct Counts {
  int64_t passed = 0;
  int64_t failed = 0;
  int64_t skipped = 0;
  int64_t known = 0;  // failures that were accepted

  void add(Outcome outcome, int64_t count = 1);
  void add(const Record& record);
  void add(const Counts& more);
  int64_t total() const { return passed + failed + skipped + known; }
  std::string describe() const;  // "3 passed, 0 failed, 1 skipped"
};

// What ran where, for the head of a report.
struct KernelSummary {
  std::string name;
  std::string op;
  std::string profile;
  std::string limits;
};

// One kernel's fuzz cases under one seed.
struct CampaignSummary {
  std::string kernel;
  uint64_t seed = 0;
  double size = 1;
  int64_t cases = 0;
  uint64_t digest = 0;  // the sum of the hashes of their lines
};

// One kernel's failures of one cause, or those that are known for one reason.
struct FailureGroup {
  const Record* lead;  // it speaks for the rest
  std::vector<const Record*> others{};
  int64_t count = 0;
};

class Ledger {
 public:
  void add(Record record);
  // Gives a failure the reason of the first entry of `known` that it matches. add() does that too.
  void mark_if_known(Record& record) const;

  const std::vector<Record>& records() const { return records_; }
  const Counts& counts() const { return counts_; }
  // In the order in which they were found, with the known ones last.
  std::vector<FailureGroup> failure_groups() const;
  // Why the run proves too little, failures apart.
  std::vector<std::string> shortfalls() const;
  // 1 if anything failed; else 3 if there is a shortfall; else 0.
  int exit_status() const;

  std::string device;
  std::string device_description;
  std::vector<KernelSummary> kernels;
  std::map<std::string, Coverage> coverage;  // by kernel
  std::vector<CampaignSummary> campaigns;
  std::vector<KnownFailure> known;
  int64_t required = 1;                 // passes
  std::vector<std::string> unfinished;  // such as a campaign that a signal stopped

 private:
  std::vector<Record> records_;
  Counts counts_;
};

// One word for a POSIX shell, whatever the text holds.
std::string shell_word(std::string_view text);

}  // namespace ulpgate
