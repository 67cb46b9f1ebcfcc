// Every check of one invocation, for the summary, the exit status and the reports.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "verify/verdict.hpp"

namespace ulpgate {

struct Record {
  std::string stage;    // a suite, "cases", "corpus", "fuzz", "bench", "reference" or "compare"
  std::string kernel;   // empty where no kernel ran
  std::string subject;  // a case line or a file
  Verdict verdict;
  int64_t count = 1;  // a campaign's passes share one record, and so do its skips
  // Of a failure.
  std::string shrunk_from{};
  std::string saved_file{};
  std::string repeat_command{};
};

struct Counts {
  int64_t passed = 0;
  int64_t failed = 0;
  int64_t skipped = 0;

  void add(Outcome outcome, int64_t count = 1);
  int64_t total() const { return passed + failed + skipped; }
  std::string describe() const;  // "3 passed, 0 failed, 1 skipped"
};

// What ran where, for the head of a report.
struct KernelSummary {
  std::string name;
  std::string op;
  std::string profile;
  std::string limits;
};

class Ledger {
 public:
  void add(Record record);

  const std::vector<Record>& records() const { return records_; }
  const Counts& counts() const { return counts_; }
  // 1 if anything failed; else 3 if fewer than `required` checks passed, or none; else 0.
  int exit_status(int64_t required) const;

  std::string device;
  std::string device_description;
  std::vector<KernelSummary> kernels;

 private:
  std::vector<Record> records_;
  Counts counts_;
};

// The lines under a failure's headline: cause, elements, map and the command that repeats it.
std::string describe_failure(const Record& record);

// One word for a POSIX shell, whatever the text holds.
std::string shell_word(std::string_view text);

}  // namespace ulpgate
