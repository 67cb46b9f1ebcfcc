#include "verify/report/console.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "reference/text.hpp"

namespace ulpgate {
namespace {

constexpr const char* kEraseLine = "\r\033[K";

size_t terminal_columns(std::FILE* out) {
  winsize size{};
  return ioctl(fileno(out), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Console::Console(std::FILE* out) : out_(out), is_terminal_(isatty(fileno(out)) != 0) {}

void Console::line(const std::string& text) {
  std::fprintf(out_, "%s%s\n", progress_is_shown_ ? kEraseLine : "", text.c_str());
  std::fflush(out_);
  progress_is_shown_ = false;
  last_output_ = std::chrono::steady_clock::now();
}

void Console::show(const Record& record, bool in_full) {
  const Verdict& verdict = record.verdict;
  const std::string what = (record.kernel.empty() ? "" : record.kernel + "  ") + printable(record.subject);
  if (!verdict.failure) {
    const bool passed = verdict.outcome() == Outcome::kPassed;
    line(fmt::format("{}  {}  ({})", passed ? "pass" : "skip", what,
                     passed ? verdict.sharpness.describe() : verdict.skip_reason));
  } else if (record.is_known()) {
    line(fmt::format("known {}  ({})", what, headline(record)));
  } else if (!in_full) {
    line(fmt::format("FAIL  {}  ({}: {})", what, name_of(verdict.failure->kind), verdict.failure->summary));
  } else {
    line("FAIL  " + what);
    std::istringstream details(describe_failure(record));
    for (std::string detail; std::getline(details, detail);) line("      " + detail);
  }
}

void Console::summarize(const Ledger& ledger) {
  const std::vector<FailureGroup> groups = ledger.failure_groups();
  if (ledger.counts().failed + ledger.counts().known > 1) {
    line("failures by cause:");
    for (const FailureGroup& group : groups) {
      const Record& lead = *group.lead;
      line(fmt::format("{:>5} {}  {}  ({})", group.count, lead.kernel, printable(lead.subject), headline(lead)));
    }
  }
  for (const KnownFailure& entry : ledger.known) {
    const auto matches = [&](const Record& record) { return record.is_known() && entry.matches(record); };
    if (std::ranges::none_of(ledger.records(), matches)) line("note: no failure matches " + entry.place);
  }
  for (const std::string& reason : ledger.shortfalls()) line("too little was checked: " + reason);
  line(ledger.counts().describe());
}

bool Console::wants_progress() const {
  return std::chrono::steady_clock::now() - last_output_ >= std::chrono::milliseconds(is_terminal_ ? 100 : 10000);
}

void Console::progress(const std::string& text) {
  if (!wants_progress()) return;
  if (!is_terminal_) {
    line("      " + text);
    return;
  }
  std::fprintf(out_, "%s%s", kEraseLine, text.substr(0, terminal_columns(out_) - 1).c_str());
  std::fflush(out_);
  progress_is_shown_ = true;
  last_output_ = std::chrono::steady_clock::now();
}

}  // namespace ulpgate
