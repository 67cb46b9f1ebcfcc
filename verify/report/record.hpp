// One check, or several like it, as reports and logs hold it.
#pragma once

#include <cstdint>
#include <string>

#include "verify/verdict.hpp"

namespace ulpgate {

// What became of a failure in a fresh worker.
enum class Repeat : uint8_t { kNotTried, kConfirmed, kFlaky };

struct Record {
  std::string stage;    // a suite, "cases", "corpus", "fuzz", "bench", "reference" or "compare"
  std::string kernel;   // empty where no kernel ran
  std::string subject;  // a case line or a file
  Verdict verdict;
  int64_t count = 1;  // a campaign's passes share one record, and so do its skips, and like known failures
  // Of a failure.
  std::string shrunk_from{};
  std::string saved_file{};
  std::string repeat_command{};
  std::string line{};   // of the case as it was found, before any shrinking
  std::string cause{};  // the same for a kernel's failures that look alike
  Repeat repeat = Repeat::kNotTried;
  std::string known_reason{};  // if --known accepts it

  bool is_known() const { return !known_reason.empty(); }
  bool has_failed() const { return verdict.failure && !is_known(); }
};

// The kind, and the likely cause or else the summary, less all that changes from case to case.
std::string cause_of(const Failure& failure);

// One line on a failure: its kind, whether it is flaky or known, and the best word on why.
std::string headline(const Record& record);

// The lines under a failure's headline: cause, elements, map and the command that repeats it.
std::string describe_failure(const Record& record);

}  // namespace ulpgate
