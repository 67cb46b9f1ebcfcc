#include <array>
#include <nlohmann/json.hpp>

#include "verify/report/reports.hpp"

namespace ulpgate {
namespace {

using Json = nlohmann::ordered_json;

Json sharpness_json(const Sharpness& sharpness) {
  Json json{{"exact", sharpness.exact}, {"bounded", sharpness.bounded}, {"unchecked", sharpness.unchecked}};
  if (sharpness.bounded > 0) {
    json["mean_bound"] = sharpness.mean_bound;
    json["widest_bound"] = sharpness.widest_bound;
  }
  if (sharpness.noise) json[sharpness.noise_is_advice ? "noise_advice" : "noise"] = *sharpness.noise;
  json["text"] = sharpness.describe();
  return json;
}

Json record_json(const Record& record) {
  constexpr std::array kOutcomes{"passed", "failed", "skipped"};
  const Verdict& verdict = record.verdict;
  Json json{{"stage", record.stage},  {"kernel", record.kernel},
            {"case", record.subject}, {"outcome", kOutcomes.at(static_cast<size_t>(verdict.outcome()))},
            {"count", record.count},  {"sharpness", sharpness_json(verdict.sharpness)}};
  if (verdict.failure) {
    json["failure"] = {{"kind", name_of(verdict.failure->kind)}, {"summary", verdict.failure->summary},
                       {"detail", verdict.failure->detail},      {"likely_cause", verdict.failure->likely_cause},
                       {"shrunk_from", record.shrunk_from},      {"file", record.saved_file},
                       {"repeat", record.repeat_command},        {"text", describe_failure(record)}};
  } else if (!verdict.skip_reason.empty()) {
    json["reason"] = verdict.skip_reason;
  }
  return json;
}

}  // namespace

std::string json_report(const Ledger& ledger, const std::string& benchmark_json) {
  const Counts& counts = ledger.counts();
  Json report{{"version", kReportVersion},
              {"summary", {{"passed", counts.passed}, {"failed", counts.failed}, {"skipped", counts.skipped}}}};
  if (!ledger.device.empty()) report["device"] = {{"name", ledger.device}, {"description", ledger.device_description}};
  if (!benchmark_json.empty()) report.update(Json::parse(benchmark_json));
  report["kernels"] = Json::array();
  for (const KernelSummary& kernel : ledger.kernels) {
    report["kernels"].push_back(
        {{"name", kernel.name}, {"op", kernel.op}, {"profile", kernel.profile}, {"limits", kernel.limits}});
  }
  report["checks"] = Json::array();
  for (const Record& record : ledger.records()) report["checks"].push_back(record_json(record));
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace ulpgate
