#include "verify/report/ledger.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "reference/text.hpp"

namespace ulpgate {
namespace {

// A number, an address or an element; or a word that agrees with a number.
bool is_incidental(const std::string& word) {
  const bool is_number = word.find_first_of("0123456789") < word.find_first_of("ghijklmnopqrstuvwxyz_");
  return is_number || word.find('[') != std::string::npos || word == "byte" || word == "bytes" || word == "was" ||
         word == "were";
}

// Adds `more` to the group of its kernel whose lead is alike, if there is one. A confirmed failure leads best.
template <class IsAlike>
void join_group(std::vector<FailureGroup>& groups, const FailureGroup& more, IsAlike is_alike) {
  const auto group = std::ranges::find_if(groups, [&](const FailureGroup& other) {
    const Record& lead = *other.lead;
    return lead.kernel == more.lead->kernel && lead.known_reason == more.lead->known_reason && is_alike(lead);
  });
  if (group == groups.end()) return groups.push_back(more);
  const bool leads = group->lead->repeat != Repeat::kConfirmed && more.lead->repeat == Repeat::kConfirmed;
  group->others.push_back(leads ? std::exchange(group->lead, more.lead) : more.lead);
  group->others.insert(group->others.end(), more.others.begin(), more.others.end());
  group->count += more.count;
}

}  // namespace

void Counts::add(Outcome outcome, int64_t count) {
  if (outcome == Outcome::kPassed) passed += count;
  if (outcome == Outcome::kFailed) failed += count;
  if (outcome == Outcome::kSkipped) skipped += count;
}

void Counts::add(const Record& record) {
  if (record.is_known()) {
    known += record.count;
  } else {
    add(record.verdict.outcome(), record.count);
  }
}

void Counts::add(const Counts& more) {
  *this = {passed + more.passed, failed + more.failed, skipped + more.skipped, known + more.known};
}

std::string Counts::describe() const {
  return fmt::format("{} passed, {} failed, {} skipped{}", passed, failed, skipped,
                     known > 0 ? fmt::format(", {} known", known) : "");
}

void Ledger::add(Record record) {
  if (record.verdict.failure && record.cause.empty()) record.cause = cause_of(*record.verdict.failure);
  mark_if_known(record);
  counts_.add(record);
  records_.push_back(std::move(record));
}

void Ledger::mark_if_known(Record& record) const {
  for (const KnownFailure& entry : known) {
    if (record.has_failed() && entry.matches(record)) record.known_reason = entry.reason;
  }
}

std::vector<FailureGroup> Ledger::failure_groups() const {
  std::vector<FailureGroup> by_cause;
  for (const Record& record : records_) {
    if (!record.verdict.failure) continue;
    join_group(by_cause, {&record, {}, record.count},
               [&](const Record& lead) { return record.is_known() || lead.cause == record.cause; });
  }
  // Causes that shrank to one case and fail it alike are one.
  std::vector<FailureGroup> groups;
  for (const FailureGroup& group : by_cause) {
    join_group(groups, group, [&](const Record& lead) {
      return lead.subject == group.lead->subject && lead.verdict.failure->kind == group.lead->verdict.failure->kind;
    });
  }
  std::ranges::stable_sort(groups, {}, [](const FailureGroup& group) { return group.lead->is_known(); });
  return groups;
}

std::vector<std::string> Ledger::shortfalls() const {
  std::vector<std::string> reasons = unfinished;
  if (const int64_t least = std::max<int64_t>(required, 1); counts_.failed == 0 && counts_.passed < least) {
    reasons.push_back(fmt::format("at least {} must pass, and a skip is not a pass", least));
  }
  return reasons;
}

int Ledger::exit_status() const {
  if (counts_.failed > 0) return 1;
  return shortfalls().empty() ? 0 : 3;
}

std::string cause_of(const Failure& failure) {
  constexpr size_t kMostWords = 12;
  std::string_view text = failure.likely_cause;
  if (text.empty()) text = failure.picture.tensor;
  if (text.empty()) {
    text = failure.summary;
    // Such as "on call 2, ...: ".
    if (const size_t colon = text.find(": "); text.starts_with("on ") && colon != std::string_view::npos) {
      text.remove_prefix(colon + 2);
    }
  }
  std::vector<std::string> words = split(text, " ");
  std::erase_if(words, is_incidental);
  words.resize(std::min(words.size(), kMostWords));
  return fmt::format("{}: {}", name_of(group_of(failure.kind)), join(words, " "));
}

std::string headline(const Record& record) {
  const Failure& failure = *record.verdict.failure;
  if (record.is_known()) return fmt::format("{}, known: {}", name_of(failure.kind), record.known_reason);
  return fmt::format("{}{}: {}", name_of(failure.kind), record.repeat == Repeat::kFlaky ? ", flaky" : "",
                     printable(failure.likely_cause.empty() ? failure.summary : failure.likely_cause));
}

std::string describe_failure(const Record& record) {
  if (!record.verdict.failure) return {};
  const Failure& failure = *record.verdict.failure;
  std::string text = fmt::format("{}: {}\n{}", name_of(failure.kind), failure.summary, failure.detail);
  const auto add_line = [&](std::string_view label, const std::string& value) {
    if (!value.empty()) text += fmt::format("{}: {}\n", label, printable(value));
  };
  add_line("likely cause", failure.likely_cause);
  add_line("known", record.known_reason);
  if (record.repeat == Repeat::kFlaky) add_line("flaky", "it did not repeat in a fresh worker");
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
