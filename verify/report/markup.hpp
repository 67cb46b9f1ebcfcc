// Text from users and plug-ins on its way into a page, and the words that the pages share.
#pragma once

#include <fmt/core.h>

#include <sstream>
#include <string>

#include "reference/text.hpp"
#include "verify/report/ledger.hpp"

namespace ulpgate {

// One line for HTML or XML, as text or as an attribute. printable() removes what XML cannot hold at all.
inline std::string escaped(std::string_view text, std::string_view markup = "&<>\"'") {
  std::string safe;
  for (const char letter : printable(text)) {
    const bool is_markup = markup.find(letter) != std::string_view::npos;
    safe += is_markup ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return safe;
}

inline std::string escaped_lines(const std::string& text) {
  std::string safe;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) safe += escaped(line) + "\n";
  return safe;
}

inline const char* status_words(const Ledger& ledger) {
  if (ledger.exit_status() == 0) return "passed";
  return ledger.exit_status() == 1 ? "failed" : "too little was checked";
}

inline std::string describe_failed(const Counts& counts) {
  return std::to_string(counts.failed) + (counts.known > 0 ? fmt::format(" and {} known", counts.known) : "");
}

struct KernelTotals {
  Counts counts{};
  Sharpness sharpness{};  // of its passes

  std::string describe_passes() const { return counts.passed > 0 ? sharpness.describe() : ""; }
};

inline KernelTotals totals_of(const Ledger& ledger, const std::string& kernel) {
  KernelTotals totals;
  for (const Record& record : ledger.records()) {
    if (record.kernel != kernel) continue;
    totals.counts.add(record);
    if (record.verdict.outcome() == Outcome::kPassed) totals.sharpness.add(record.verdict.sharpness);
  }
  return totals;
}

}  // namespace ulpgate
