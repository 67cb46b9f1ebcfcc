// faults: hunts each planted fault and each cheat, and tries to raise a false alarm on each valid variant.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "bench/cheats.hpp"
#include "cli/commands.hpp"
#include "fuzz/proof.hpp"
#include "reference/error.hpp"
#include "reference/text.hpp"

namespace ulpgate::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array<const char*, 4> kGroups{"public", "further", "valid", "cheats"};  // as faults::Group, and one more

// What --only and --op let through.
class Filter {
 public:
  Filter(const Options& options, const Tolerances& tolerances) {
    std::vector<std::string> known = names_of(faults::catalogue());
    known.insert(known.end(), kGroups.begin(), kGroups.end());
    try_cheats(tolerances, options.seed, [&](const std::string& name) {
      known.push_back(name);
      return false;
    });
    for (const std::string& name : options.only) {
      if (std::ranges::count(known, names_.emplace_back(lowercase(name))) == 0)
        throw InputError(unknown_name("entry or group", name, known));
    }
    for (const std::string& op : options.ops) ops_.push_back(workload_named(op).contract.name);
  }

  bool takes(const std::string& name, const std::string& group, const std::string& op) const {
    return (has(names_, name) || has(names_, group)) && has(ops_, op);
  }

 private:
  static bool has(const std::vector<std::string>& list, const std::string& name) {
    return list.empty() || std::ranges::count(list, name) > 0;
  }

  std::vector<std::string> names_;
  std::vector<std::string> ops_;
};

Finding finding_of(const CheatResult& cheat) {
  Finding finding{cheat.name, "a way to fool a harness", cheat.device, false, cheat.verdict.skip_reason};
  if (cheat.verdict.failure) finding.failure = {cheat.stage, cheat.name, cheat.subject, cheat.verdict};
  return finding;
}

std::string result_of(const std::string& group, const Finding& finding) {
  if (!finding.skip_reason.empty()) return "skipped";
  if (group == "valid") return finding.is_as_wanted() ? "passed" : "false alarm";
  return finding.is_as_wanted() ? "caught" : "missed";
}

std::vector<std::string> details_of(const Finding& finding, bool is_verbose) {
  if (!finding.skip_reason.empty()) return {finding.skip_reason};
  const int64_t cases = finding.counts.total();
  if (!finding.failure) {
    return {"on " + finding.device + (cases > 0 ? ": " + finding.counts.describe() : "") +
            (finding.witness.empty() ? "" : ", though " + finding.witness)};
  }
  const Failure& failure = *finding.failure->verdict.failure;
  std::vector lines{fmt::format("by {} on {}, in {}{}: {}", name_of(failure.kind), finding.device,
                                finding.failure->stage, cases > 0 ? fmt::format(" at case {}", cases) : "",
                                finding.failure->subject)};
  if (is_verbose || finding.must_pass) {
    std::ranges::move(split(describe_failure(*finding.failure), "\n"), std::back_inserter(lines));
  } else if (!failure.likely_cause.empty()) {
    lines.push_back("likely cause: " + failure.likely_cause);
  }
  return lines;
}

std::string contest_result(const Finding& finding) {
  if (!finding.contest) return "has no such task";
  return finding.contest->passes ? "passes it" : "fails it";
}

void show(Console& console, const std::string& group, const Finding& finding, bool is_verbose) {
  console.line(fmt::format("{:<11} {}: {}", result_of(group, finding), finding.name, finding.summary));
  std::vector<std::string> details = details_of(finding, is_verbose);
  if (group == "public" && finding.skip_reason.empty())
    details.push_back("the contest " + contest_result(finding) + (finding.contest ? ": " + finding.contest->text : ""));
  for (const std::string& detail : details) console.line(std::string(12, ' ') + printable(detail));
}

Record record_of(const Finding& finding) {
  if (finding.must_pass && finding.failure) return *finding.failure;
  Record record{"faults", finding.name, finding.summary, Verdict::skipped(finding.skip_reason)};
  if (finding.skip_reason.empty() && !finding.is_as_wanted())
    record.verdict.failure = Failure{FailureKind::kMissed, "no check saw it"};
  return record;
}

Json json_of(const std::string& group, const Finding& finding) {
  Json json{{"name", finding.name},
            {"group", group},
            {"summary", finding.summary},
            {"device", finding.device},
            {"result", result_of(group, finding)}};
  if (finding.counts.total() > 0) json["cases"] = finding.counts.total();
  if (!finding.skip_reason.empty()) json["reason"] = finding.skip_reason;
  if (!finding.witness.empty()) json["witness"] = finding.witness;
  if (finding.failure) {
    const Failure& failure = *finding.failure->verdict.failure;
    json.update({{"check", name_of(failure.kind)},
                 {"stage", finding.failure->stage},
                 {"case", finding.failure->subject},
                 {"failure", failure.summary},
                 {"likely_cause", failure.likely_cause},
                 {"repeat", finding.failure->repeat_command}});
  }
  if (group == "public")
    json["contest"] =
        finding.contest ? Json{{"passes", finding.contest->passes}, {"on", finding.contest->text}} : Json();
  return json;
}

std::string totals_of(const std::string& group, const std::vector<Finding>& findings) {
  std::map<std::string, int64_t> results;
  std::map<std::string, int64_t> in_contest;
  Counts cases;
  for (const Finding& finding : findings) {
    ++results[result_of(group, finding)];
    if (finding.skip_reason.empty()) ++in_contest[contest_result(finding)];
    cases = {cases.passed + finding.counts.passed, cases.failed + finding.counts.failed,
             cases.skipped + finding.counts.skipped};
  }
  std::vector<std::string> parts;
  parts.reserve(results.size());
  for (const auto& [result, count] : results) parts.push_back(fmt::format("{} {}", count, result));
  std::string text = group + ": " + join(parts, ", ");
  if (group == "valid") text += "; their cases: " + cases.describe();
  if (group == "public") {
    text += fmt::format("; the contest's test passes {}, fails {}, and has no task for {}", in_contest["passes it"],
                        in_contest["fails it"], in_contest["has no such task"]);
  }
  return text;
}

std::map<std::string, std::vector<Finding>> findings_by_group(Context& context) {
  const Options& options = context.options;
  const Tolerances tolerances = context.tolerances();
  const Filter filter(options, tolerances);
  const auto group_of = [](const faults::Planted& planted) { return kGroups.at(static_cast<size_t>(planted.group)); };
  std::vector<const faults::Planted*> entries;
  for (const faults::Planted& planted : faults::catalogue()) {
    if (filter.takes(planted.name, group_of(planted), planted.op)) entries.push_back(&planted);
  }
  const std::vector<Finding> findings =
      hunt_planted(entries, tolerances, {{options.seed, !options.fuzz_only, options.fuzz_size}, options.fuzz_cases},
                   context.console);
  std::map<std::string, std::vector<Finding>> groups;
  for (size_t i = 0; i < entries.size(); ++i) groups[group_of(*entries[i])].push_back(findings[i]);
  const auto is_wanted = [&](const std::string& name) { return filter.takes(name, kGroups.back(), ""); };
  for (const CheatResult& cheat : try_cheats(tolerances, options.seed, is_wanted))
    groups[kGroups.back()].push_back(finding_of(cheat));
  return groups;
}

}  // namespace

void plant_faults(Context& context) {
  const std::map<std::string, std::vector<Finding>> groups = findings_by_group(context);
  Json listed = Json::array();
  std::vector<std::string> totals;
  int64_t required = 0;  // all but the cheats that need a real GPU
  for (const std::string group : kGroups) {
    if (!groups.contains(group)) continue;
    for (const Finding& finding : groups.at(group)) {
      show(context.console, group, finding, context.options.verbose);
      context.ledger.add(record_of(finding));
      listed.push_back(json_of(group, finding));
      required += finding.device != "cuda" ? 1 : 0;
    }
    totals.push_back(totals_of(group, groups.at(group)));
  }
  for (const std::string& line : totals) context.console.line(line);
  context.ledger.required = std::max(context.ledger.required, required);
  context.benchmark_json = Json{{"faults", listed}}.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace ulpgate::cli
