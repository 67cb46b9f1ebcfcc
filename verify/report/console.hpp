// What a run prints. On a terminal there is a progress line that rewrites itself; in a log, plain lines.
#pragma once

#include <chrono>
#include <cstdio>
#include <string>

#include "verify/report/ledger.hpp"

namespace ulpgate {

class Console {
 public:
  explicit Console(std::FILE* out = stdout);

  void line(const std::string& text);
  // One line; with `in_full`, also all that is known of a failure.
  void show(const Record& record, bool in_full = true);
  // The end of a run: its failures by cause, what it lacks, and its counts.
  void summarize(const Ledger& ledger);
  // Shown ten times a second on a terminal, and every ten seconds in a log.
  void progress(const std::string& text);
  bool wants_progress() const;

 private:
  std::FILE* out_;
  bool is_terminal_;
  bool progress_is_shown_ = false;
  std::chrono::steady_clock::time_point last_output_ = std::chrono::steady_clock::now();
};

}  // namespace ulpgate
