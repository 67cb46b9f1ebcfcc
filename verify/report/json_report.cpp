#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "reference/error.hpp"
#include "reference/text.hpp"
#include "verify/report/json.hpp"
#include "verify/report/reports.hpp"

namespace ulpgate {
namespace {

// JSON has no infinity, and null stands for it.
double number_at(const Json& json, const char* key) {
  if (!json.contains(key)) return 0;
  return json[key].is_null() ? std::numeric_limits<double>::infinity() : json[key].get<double>();
}

std::string printable_lines(const std::string& text) {
  std::string result;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) result += printable(line) + (lines.eof() ? "" : "\n");
  return result;
}

Json failure_json(const Record& record) {
  const Failure& failure = *record.verdict.failure;
  Json json{{"kind", name_of(failure.kind)},
            {"summary", failure.summary},
            {"detail", failure.detail},
            {"likely_cause", failure.likely_cause},
            {"cause", record.cause},
            {"line", record.line},
            {"shrunk_from", record.shrunk_from},
            {"file", record.saved_file},
            {"repeat", record.repeat_command},
            {"confirmed", record.repeat == Repeat::kConfirmed},
            {"flaky", record.repeat == Repeat::kFlaky},
            {"text", describe_failure(record)}};
  if (const Picture& picture = failure.picture; !picture.cells.empty()) {
    json["picture"] = {{"tensor", picture.tensor},
                       {"rows", picture.rows},
                       {"columns", picture.columns},
                       {"cell_rows", picture.cell_rows},
                       {"cell_columns", picture.cell_columns},
                       {"cells", picture.cells}};
  }
  return json;
}

void read_failure(const Json& json, Record& record) {
  const std::optional<FailureKind> kind = failure_kind_named(text_at(json, "kind"));
  if (!kind) throw InputError("this ulpgate knows no failure of the kind " + quote(text_at(json, "kind")));
  Failure& failure = record.verdict.failure.emplace(Failure{*kind, text_at(json, "summary")});
  failure.detail = printable_lines(json.value("detail", ""));
  failure.likely_cause = text_at(json, "likely_cause");
  if (json.contains("picture")) {
    const Json& picture = json["picture"];
    failure.picture = {text_at(picture, "tensor"), picture.at("rows"),         picture.at("columns"),
                       picture.at("cell_rows"),    picture.at("cell_columns"), picture.at("cells")};
  }
  record.cause = text_at(json, "cause");
  record.line = text_at(json, "line");
  record.shrunk_from = text_at(json, "shrunk_from");
  record.saved_file = text_at(json, "file");
  record.repeat_command = json.value("repeat", "");
  if (json.value("confirmed", false)) record.repeat = Repeat::kConfirmed;
  if (json.value("flaky", false)) record.repeat = Repeat::kFlaky;
}

Json groups_json(const Ledger& ledger) {
  Json groups = Json::array();
  for (const FailureGroup& group : ledger.failure_groups()) {
    groups.push_back({{"kernel", group.lead->kernel},
                      {"text", headline(*group.lead)},
                      {"count", group.count},
                      {"check", group.lead - ledger.records().data()}});
  }
  return groups;
}

Json campaigns_json(const Ledger& ledger) {
  Json campaigns = Json::array();
  for (const CampaignSummary& campaign : ledger.campaigns) {
    campaigns.push_back({{"kernel", campaign.kernel},
                         {"seed", campaign.seed},
                         {"size", campaign.size},
                         {"cases", campaign.cases},
                         {"digest", fmt::format("{:016x}", campaign.digest)}});
  }
  return campaigns;
}

}  // namespace

std::string text_at(const Json& json, const char* key) { return printable(json.value(key, "")); }

void to_json(Json& json, const Sharpness& sharpness) {
  json = {{"exact", sharpness.exact}, {"bounded", sharpness.bounded}, {"unchecked", sharpness.unchecked}};
  if (sharpness.bounded > 0) {
    json["mean_bound"] = sharpness.mean_bound;
    json["widest_bound"] = sharpness.widest_bound;
    json["used_bound"] = sharpness.used_bound;
  }
  if (sharpness.noise) json[sharpness.noise_is_advice ? "noise_advice" : "noise"] = *sharpness.noise;
  json["text"] = sharpness.describe();
}

void from_json(const Json& json, Sharpness& sharpness) {
  sharpness = {.exact = json.at("exact"), .bounded = json.at("bounded"), .unchecked = json.at("unchecked")};
  sharpness.mean_bound = number_at(json, "mean_bound");
  sharpness.widest_bound = number_at(json, "widest_bound");
  sharpness.used_bound = number_at(json, "used_bound");
  sharpness.noise_is_advice = json.contains("noise_advice");
  if (const char* key = sharpness.noise_is_advice ? "noise_advice" : "noise"; json.contains(key)) {
    sharpness.noise = number_at(json, key);
  }
}

void to_json(Json& json, const Record& record) {
  constexpr std::array kOutcomes{"passed", "failed", "skipped"};
  const Verdict& verdict = record.verdict;
  const char* outcome = record.is_known() ? "known" : kOutcomes.at(static_cast<size_t>(verdict.outcome()));
  json = {{"stage", record.stage}, {"kernel", record.kernel}, {"case", record.subject},
          {"outcome", outcome},    {"count", record.count},   {"sharpness", verdict.sharpness}};
  if (verdict.failure) json["failure"] = failure_json(record);
  const std::string& reason = verdict.failure ? record.known_reason : verdict.skip_reason;
  if (!reason.empty()) json["reason"] = reason;
}

void from_json(const Json& json, Record& record) {
  record = {text_at(json, "stage"), text_at(json, "kernel"), text_at(json, "case"), {}, json.at("count")};
  json.at("sharpness").get_to(record.verdict.sharpness);
  if (json.contains("failure")) read_failure(json["failure"], record);
  (record.verdict.failure ? record.known_reason : record.verdict.skip_reason) = text_at(json, "reason");
}

void to_json(Json& json, const Coverage& coverage) {
  json = {{"sizes", coverage.sizes}, {"choices", coverage.choices}, {"errors", coverage.errors}};
  if (!coverage.reached.empty()) json["reached"] = coverage.reached;
}

void from_json(const Json& json, Coverage& coverage) {
  json.at("sizes").get_to(coverage.sizes);
  json.at("choices").get_to(coverage.choices);
  json.at("errors").get_to(coverage.errors);
  if (json.contains("reached")) json["reached"].get_to(coverage.reached);
}

void to_json(Json& json, const KernelSummary& kernel) {
  json = {{"name", kernel.name}, {"op", kernel.op}, {"profile", kernel.profile}, {"limits", kernel.limits}};
}

void from_json(const Json& json, KernelSummary& kernel) {
  kernel = {text_at(json, "name"), text_at(json, "op"), text_at(json, "profile"), text_at(json, "limits")};
}

std::vector<BenchmarkRow> benchmark_rows(const std::string& benchmark_json) {
  std::vector<BenchmarkRow> rows;
  if (benchmark_json.empty()) return rows;
  for (const Json& entry : Json::parse(benchmark_json).value("benchmarks", Json::array())) {
    if (entry.value("error_occurred", false)) continue;
    const std::string name = text_at(entry, "name");
    BenchmarkRow& row =
        rows.emplace_back(BenchmarkRow{name.substr(0, name.rfind("/iterations:")), text_at(entry, "label")});
    for (const auto& [key, value] : entry.items()) {
      if (value.is_number()) row.numbers[key] = value;
    }
  }
  return rows;
}

std::string json_report(const Ledger& ledger, const std::string& benchmark_json) {
  const Counts& counts = ledger.counts();
  Json report{{"version", kReportVersion},
              {"summary", {{"passed", counts.passed}, {"failed", counts.failed}, {"skipped", counts.skipped}}}};
  if (counts.known > 0) report["summary"]["known"] = counts.known;
  report["shortfalls"] = ledger.shortfalls();
  if (!ledger.device.empty()) report["device"] = {{"name", ledger.device}, {"description", ledger.device_description}};
  if (!benchmark_json.empty()) report.update(Json::parse(benchmark_json));
  report["kernels"] = ledger.kernels;
  report["causes"] = groups_json(ledger);
  report["campaigns"] = campaigns_json(ledger);
  report["coverage"] = ledger.coverage;
  report["checks"] = ledger.records();
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace ulpgate
