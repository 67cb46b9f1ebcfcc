#include "verify/report/markup.hpp"
#include "verify/report/reports.hpp"

namespace ulpgate {
namespace {

// GitHub cuts a step's summary off at 1 MiB.
constexpr size_t kMostGroups = 20;
constexpr size_t kMostSpanBytes = 1000;

// Code, since only there does nothing become a link or a mention. A backtick or a bar would end a plain span.
std::string code_span(std::string_view text) {
  const std::string line = printable(text.substr(0, kMostSpanBytes));
  if (trim(line).empty()) return "";
  if (line.find_first_of("`|<") == std::string::npos) return "`" + line + "`";
  return "<code>" + escaped(line, R"(!"#$%&'()*+:<>@[\]^_`{|}~)") + "</code>";
}

// Indented, so that no text can close it.
std::string code_block(const std::string& text) {
  std::string block;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) block += "    " + printable(line.substr(0, kMostSpanBytes)) + "\n";
  return block;
}

std::string kernel_rows(const Ledger& ledger) {
  if (ledger.kernels.empty()) return {};
  std::string table = "\n| Kernel | Passed | Failed | Skipped | Passes were | Covered |\n|---|--:|--:|--:|---|---|\n";
  for (const KernelSummary& kernel : ledger.kernels) {
    const KernelTotals totals = totals_of(ledger, kernel.name);
    const Counts& counts = totals.counts;
    table += fmt::format("| {} | {} | {} | {} | {} | {} |\n", code_span(kernel.name), counts.passed,
                         describe_failed(counts), counts.skipped, totals.describe_passes(),
                         ledger.coverage.contains(kernel.name) ? ledger.coverage.at(kernel.name).describe() : "");
  }
  return table;
}

std::string failure_list(const Ledger& ledger) {
  const std::vector<FailureGroup> groups = ledger.failure_groups();
  std::string text;
  for (size_t i = 0; i < std::min(groups.size(), kMostGroups); ++i) {
    const Record& lead = *groups[i].lead;
    text += fmt::format("\n### {} {}: {} {}\n\n{}", groups[i].count, lead.is_known() ? "known" : "failed",
                        code_span(lead.kernel), code_span(lead.subject),
                        code_block(lead.is_known() ? headline(lead) : describe_failure(lead)));
  }
  if (groups.size() > kMostGroups) text += fmt::format("\nThere are {} more causes.\n", groups.size() - kMostGroups);
  return text;
}

std::string time_rows(const std::vector<BenchmarkRow>& benchmarks) {
  std::string rows;
  for (const BenchmarkRow& row : benchmarks) {
    if (row["real_time"] == 0) continue;  // simulated
    rows +=
        fmt::format("| {} | {:.2f} | {} |\n", code_span(row.name), row["real_time"],
                    row["floor_us"] > 0 ? fmt::format("{:.2f} | {:.2f}", row["floor_us"], row["floor_ratio"]) : " | ");
  }
  return rows.empty() ? ""
                      : "\n### Times\n\n| Kernel/case | Time, us | Floor, us | x floor |\n|---|--:|--:|--:|\n" + rows;
}

}  // namespace

std::string markdown_report(const Ledger& ledger, const std::vector<BenchmarkRow>& benchmarks,
                            const std::string& title) {
  std::string page = fmt::format("## {}: {}\n\n{}", title, status_words(ledger), ledger.counts().describe());
  if (!ledger.device.empty()) page += ", on " + code_span(ledger.device + ": " + ledger.device_description);
  page += ".\n";
  for (const std::string& reason : ledger.shortfalls()) page += "\nToo little was checked: " + code_span(reason) + "\n";
  return page + kernel_rows(ledger) + failure_list(ledger) + time_rows(benchmarks);
}

}  // namespace ulpgate
