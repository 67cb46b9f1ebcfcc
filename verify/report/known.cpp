#include "verify/report/known.hpp"

#include <fnmatch.h>

#include "verify/cases/case.hpp"
#include "verify/io/files.hpp"
#include "verify/io/toml.hpp"

namespace ulpgate {
namespace {

constexpr int64_t kKnownVersion = 1;
constexpr size_t kMostKnownBytes = 1 << 20;

// A misspelt name would quietly match nothing.
Condition read_condition(const toml::node& node) {
  const std::string& text = as_string(node, "where");
  std::vector<std::string> names{"op", "values", "seed", "config"};
  for (const Workload* workload : workloads()) {
    std::ranges::copy(workload->contract.param_names(), std::back_inserter(names));
  }
  try {
    const Condition condition{std::string_view(text)};
    for (const Clause& clause : condition.clauses()) {
      if (std::ranges::count(names, clause.name) == 0) throw InputError(unknown_name("parameter", clause.name, names));
    }
    return condition;
  } catch (const InputError& error) {
    fail(node.source(), error.what());
  }
}

FailureKind read_kind(const toml::node& node) {
  const std::string& name = as_string(node, "kind");
  const std::optional<FailureKind> kind = failure_kind_named(lowercase(name));
  if (!kind) fail(node.source(), "no kind of failure is called " + quote(name) + "; a failure prints its own first");
  return *kind;
}

KnownFailure read_entry(const toml::table& table, const std::string& file) {
  KnownFailure entry{fmt::format("{}:{}", printable(file), table.source().begin.line), "*"};
  for (const auto& [key, node] : table) {
    require_known(key, "key", {"kernel", "kind", "where", "text", "reason"});
    if (key == "kernel") entry.kernel = as_string(node, key);
    if (key == "kind") entry.kind = read_kind(node);
    if (key == "where") entry.where = read_condition(node);
    if (key == "text") entry.text = as_string(node, key);
    if (key == "reason") entry.reason = printable(trim(as_string(node, key)));
  }
  if (entry.reason.empty()) fail(table.source(), "a known failure needs a 'reason'");
  if (!entry.kind && entry.where.clauses().empty() && entry.text.empty()) {
    fail(table.source(), "this would accept every failure; give a 'kind', a 'where' or a 'text'");
  }
  return entry;
}

// None if this release cannot read the line.
Params fields_of(const std::string& line) try {
  const Case subject = parse_case_line(line);
  Params fields = subject.params;
  fields.set("op", subject.contract().name);
  fields.set("values", subject.values);
  fields.set("seed", std::to_string(subject.seed));
  fields.set("config", subject.config);
  return fields;
} catch (const InputError&) {
  return {};
}

}  // namespace

bool KnownFailure::matches(const Record& record) const {
  if (!record.verdict.failure) return false;
  const Failure& failure = *record.verdict.failure;
  if (kernel != record.kernel && fnmatch(kernel.c_str(), record.kernel.c_str(), 0) != 0) return false;
  if (kind && group_of(*kind) != group_of(failure.kind)) return false;
  if ((failure.summary + "\n" + failure.likely_cause).find(text) == std::string::npos) return false;
  return where.clauses().empty() || where.holds(fields_of(record.line));
}

std::vector<KnownFailure> read_known_failures(const std::filesystem::path& path) {
  const toml::table root =
      parse_versioned_toml(read_text(path, kMostKnownBytes), path.string(), kKnownVersion, {"known"});
  const toml::node* list = Entries(root).find("known");
  if (list == nullptr) return {};
  if (!list->is_array()) fail(list->source(), "start each entry with [[known]]");
  std::vector<KnownFailure> entries;
  for (const toml::node& node : *list->as_array()) entries.push_back(read_entry(as_table(node, "known"), path));
  return entries;
}

}  // namespace ulpgate
