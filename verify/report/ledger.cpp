#include "verify/report/ledger.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "reference/text.hpp"

namespace ulpgate {

void Counts::add(Outcome outcome, int64_t count) {
  if (outcome == Outcome::kPassed) passed += count;
  if (outcome == Outcome::kFailed) failed += count;
  if (outcome == Outcome::kSkipped) skipped += count;
}

std::string Counts::describe() const {
  return fmt::format("{} passed, {} failed, {} skipped", passed, failed, skipped);
}

void Ledger::add(Record record) {
  counts_.add(record.verdict.outcome(), record.count);
  records_.push_back(std::move(record));
}

int Ledger::exit_status(int64_t required) const {
  if (counts_.failed > 0) return 1;
  return counts_.passed < std::max<int64_t>(required, 1) ? 3 : 0;
}

std::string describe_failure(const Record& record) {
  if (!record.verdict.failure) return {};
  const Failure& failure = *record.verdict.failure;
  std::string text = fmt::format("{}: {}\n{}", name_of(failure.kind), failure.summary, failure.detail);
  const auto add_line = [&](std::string_view label, const std::string& value) {
    if (!value.empty()) text += fmt::format("{}: {}\n", label, printable(value));
  };
  add_line("likely cause", failure.likely_cause);
  add_line("shrunk from", record.shrunk_from);
  add_line("saved as", record.saved_file);
  add_line("repeat", record.repeat_command);
  return text;
}

std::string shell_word(std::string_view text) {
  constexpr std::string_view kSafe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:,";
  if (!text.empty() && text.find_first_not_of(kSafe) == std::string_view::npos) return std::string(text);
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return word + "'";
}

}  // namespace ulpgate
