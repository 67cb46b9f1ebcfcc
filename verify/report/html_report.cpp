// Every string that is not a literal of this file goes through escaped() or code().
#include <cxxabi.h>

#include <memory>

#include "verify/report/html_drawings.hpp"
#include "verify/report/html_style.hpp"
#include "verify/report/reports.hpp"

namespace ulpgate {
namespace {

using namespace html;

constexpr size_t kMostChecksListed = 5000;
constexpr size_t kMostFailuresInGroup = 100;

std::string code(std::string_view text) { return "<code>" + escaped(text) + "</code>"; }
std::string cell(const std::string& content, std::string_view style = "") {
  return fmt::format(R"(<td class="{}">{}</td>)", style, content);
}
std::string number(double value, int decimals = 0) { return cell(fmt::format("{:.{}f}", value, decimals), "n"); }
std::string tag(std::string_view text) { return R"(<span class="tag">)" + escaped(text) + "</span>"; }
std::string card(const std::string& content) {
  return content.empty() ? "" : R"(<div class="card">)" + content + "</div>\n";
}
std::string folded(const std::string& summary, const std::string& content) {
  return "<details><summary>" + summary + "</summary>" + content + "</details>";
}

// A heading that starts with '#' is over numbers.
std::string table(const std::vector<std::string>& headings, const std::string& rows) {
  if (rows.empty()) return {};
  std::string head;
  for (const std::string& heading : headings) {
    head += (heading.starts_with('#') ? R"(<th class="n">)" + heading.substr(1) : "<th>" + heading) + "</th>";
  }
  return "<table><tr>" + head + "</tr>\n" + rows + "</table>";
}

std::string section(std::string_view title, std::string_view note, const std::string& content) {
  return content.empty() ? "" : fmt::format("<h2>{}</h2><p class=\"dim\">{}</p>\n{}", title, note, content);
}

const char* tone_of(const Record& record) {
  if (record.verdict.failure) return record.is_known() ? "known" : "failed";
  return record.verdict.outcome() == Outcome::kPassed ? "passed" : "skipped";
}

std::string banner(const Ledger& ledger, const std::string& title) {
  const Counts& counts = ledger.counts();
  std::string totals;
  for (const auto& [name, count] : {std::pair{"passed", counts.passed},
                                    {"failed", counts.failed},
                                    {"skipped", counts.skipped},
                                    {"known", counts.known}}) {
    if (count == 0 && name == std::string_view("known")) continue;
    totals += fmt::format(R"(<div class="total {0}"><b class="{1}">{2}</b><small>{0}</small></div>)", name,
                          count > 0 ? "tone" : "dim", count);
  }
  std::string notes;
  if (!ledger.device.empty())
    notes = R"(<p class="dim">)" + escaped(ledger.device + ": " + ledger.device_description) + "</p>";
  for (const std::string& reason : ledger.shortfalls()) notes += R"(<p class="known tone">)" + escaped(reason) + "</p>";
  return fmt::format(R"(<header class="card edge row {}"><div><h1>{}: <span class="tone">{}</span></h1>{}</div>)"
                     "<div class=\"row\">{}</div></header>\n",
                     ledger.exit_status() == 3 ? "known" : status_words(ledger), escaped(title), status_words(ledger),
                     notes, totals);
}

std::string kernel_table(const Ledger& ledger) {
  std::string rows;
  for (const KernelSummary& kernel : ledger.kernels) {
    const KernelTotals totals = totals_of(ledger, kernel.name);
    const Counts& counts = totals.counts;
    const char* verdict = counts.passed > 0 ? "passed" : "skipped";
    if (counts.failed + counts.known > 0) verdict = counts.failed > 0 ? "failed" : "known";
    rows += "<tr>" + cell(tag(verdict), verdict) + cell(code(kernel.name), "name") + number(counts.passed) +
            cell(describe_failed(counts), "n") + number(counts.skipped) + cell(escaped(totals.describe_passes())) +
            cell(folded(escaped(kernel.profile), code(kernel.limits))) + "</tr>\n";
  }
  return card(table({"", "Kernel", "#Passed", "#Failed", "#Skipped", "Passes were", "Profile and domain"}, rows));
}

std::string failure_facts(const Record& record) {
  const Failure& failure = *record.verdict.failure;
  std::string facts = "<p>" + escaped(failure.summary) + "</p>";
  for (const auto& [label, value] : {std::pair{"Likely cause", failure.likely_cause}, {"Known", record.known_reason}}) {
    if (!value.empty()) facts += fmt::format("<p><b>{}:</b> {}</p>", label, escaped(value));
  }
  if (record.repeat == Repeat::kFlaky) facts += "<p><b>Flaky:</b> it did not repeat in a fresh worker.</p>";
  if (const double used = record.verdict.sharpness.used_bound; used > 1) {
    facts += fmt::format("<p>The largest error is {:.3g} times its bound.</p>{}", used, draw_error(used));
  }
  for (const auto& [label, value] : {std::pair{"Shrunk from", record.shrunk_from}, {"Saved as", record.saved_file}}) {
    if (!value.empty()) facts += fmt::format("<p><small>{}</small> {}</p>", label, code(value));
  }
  return facts;
}

std::string failure_body(const Record& record) {
  const Failure& failure = *record.verdict.failure;
  // The picture stands for the map that ends the detail.
  const size_t end = failure.picture.cells.empty() ? std::string::npos : failure.detail.rfind("map of ");
  const std::string detail = escaped_lines(failure.detail.substr(0, end));
  const std::string picture = draw_picture(failure.picture);
  return fmt::format(
      R"(<div class="pair"><div>{}</div>{}</div>{}{})", failure_facts(record),
      picture.empty() ? "" : "<div>" + picture + "</div>", detail.empty() ? "" : "<pre>" + detail + "</pre>",
      record.repeat_command.empty() ? "" : R"(<pre class="command">)" + escaped(record.repeat_command) + "</pre>");
}

std::string failure_cards(const Ledger& ledger) {
  std::string cards;
  for (const FailureGroup& group : ledger.failure_groups()) {
    const Record& lead = *group.lead;
    std::string tags = tag(name_of(lead.verdict.failure->kind));
    if (lead.repeat != Repeat::kNotTried) tags += tag(lead.repeat == Repeat::kFlaky ? "flaky" : "confirmed");
    if (lead.is_known()) tags += tag("known");
    if (group.count > 1) tags += tag(fmt::format("{} checks", group.count));
    std::string others;
    for (size_t i = 0; i < std::min(group.others.size(), kMostFailuresInGroup); ++i) {
      others += folded(code(group.others[i]->subject), failure_body(*group.others[i]));
    }
    cards += fmt::format(R"(<div class="card edge {}"><div class="row"><h3>{} {}</h3><div>{}</div></div>{}{}</div>)"
                         "\n",
                         tone_of(lead), escaped(lead.kernel), code(lead.subject), tags, failure_body(lead),
                         others.empty() ? "" : folded(fmt::format("{} more like it", group.others.size()), others));
  }
  return cards;
}

std::string error_table(const Ledger& ledger) {
  std::string rows;
  for (const KernelSummary& kernel : ledger.kernels) {
    const auto coverage = ledger.coverage.find(kernel.name);
    if (coverage == ledger.coverage.end() || coverage->second.errors.empty()) continue;
    rows += "<tr>" + cell(code(kernel.name), "name");
    for (const std::string_view name : kErrorClasses) {
      rows += draw_count(coverage->second.errors, name, name == kErrorClasses.back() ? "failed" : "passed");
    }
    const Sharpness passes = totals_of(ledger, kernel.name).sharpness;
    rows += passes.bounded > 0
                ? cell(fmt::format("{:.2g}", passes.used_bound), "n") + cell(draw_error(passes.used_bound), "passed")
                : cell("") + cell("");
    rows += "</tr>\n";
  }
  return card(table({"Kernel", "#Exact", "#&le; 0.001", "#&le; 0.01", "#&le; 0.1", "#&le; 0.5", "#&le; 1", "#Outside",
                     "#Worst pass", "Log scale; the tick is the bound"},
                    rows));
}

// Without its parameters and namespaces.
std::string function_name(const std::string& symbol) {
  const std::unique_ptr<char, void (*)(void*)> plain(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                                                     std::free);
  std::string name = plain ? plain.get() : symbol;
  for (const std::string_view noise : {"(anonymous namespace)::", "ulpgate::", "kernels::", "gfx950::", "void "}) {
    for (size_t at = 0; (at = name.find(noise, at)) != std::string::npos;) name.erase(at, noise.size());
  }
  return name.substr(0, name.ends_with(')') ? name.rfind('(') : std::string::npos);
}

std::string instruction_table(const Coverage& coverage) {
  std::string rows;
  for (const auto& [symbol, marks] : coverage.reached) {
    rows += "<tr>" + cell(code(function_name(symbol)), "name") + number(std::ranges::count(marks, '1')) +
            number(std::ssize(marks)) + cell(draw_strip(marks)) + "</tr>\n";
  }
  return table({"GPU function", "#Ran", "#Instructions", "In order; filled where they ran"}, rows);
}

std::string coverage_card(const std::string& kernel, const Coverage& coverage, bool is_open) {
  std::vector<std::string> headings{"Size"};
  for (const std::string_view name : kSizeClasses) headings.push_back(fmt::format("#{}", name));
  std::string sizes;
  for (const auto& [name, counts] : coverage.sizes) {
    sizes += "<tr>" + cell(code(name), "name");
    for (const std::string_view size_class : kSizeClasses) sizes += draw_count(counts, size_class);
    sizes += "</tr>\n";
  }
  std::string choices;
  for (const auto& [name, counts] : coverage.choices) {
    std::string chips;
    for (const auto& [value, count] : counts) {
      chips += fmt::format(R"(<span class="chip{}">{} <small>&times;{}</small></span>)", count == 0 ? " never" : "",
                           escaped(value), count);
    }
    choices += "<tr>" + cell(code(name), "name") + cell(chips) + "</tr>\n";
  }
  const size_t untried = coverage.never_tried().size();
  return fmt::format(R"(<details class="card"{}><summary><b>{}</b> <span class="dim">{}</span>{}</summary>)"
                     "<div class=\"pair\">{}{}</div>{}</details>\n",
                     is_open ? " open" : "", escaped(kernel), coverage.describe(),
                     untried > 0 ? fmt::format(R"( <span class="tag known">{} never tried</span>)", untried) : "",
                     table(headings, sizes), table({"Choice", "Checks for each value"}, choices),
                     instruction_table(coverage));
}

std::string coverage_cards(const Ledger& ledger) {
  std::string cards;
  for (const auto& [kernel, coverage] : ledger.coverage) {
    if (!coverage.sizes.empty()) cards += coverage_card(kernel, coverage, cards.empty());
  }
  return cards;
}

std::string time_table(const std::vector<BenchmarkRow>& benchmarks) {
  double widest = 2;
  for (const BenchmarkRow& row : benchmarks) widest = std::max(widest, row["floor_ratio"]);
  std::string rows;
  for (const BenchmarkRow& row : benchmarks) {
    if (row["real_time"] == 0) continue;
    rows += "<tr>" + cell(code(row.name) + " <small>" + escaped(row.label) + "</small>") + number(row["real_time"], 2) +
            number(row["bytes_per_second"] / 1e9, 1) + number(row["flops_per_second"] / 1e12, 2);
    rows += row["floor_us"] > 0 ? number(row["floor_us"], 2) + number(row["floor_ratio"], 2) +
                                      cell(draw_bar(row["floor_ratio"] / widest, 1 / widest))
                                : cell("&ndash;", "n dim") + cell("&ndash;", "n dim") + cell("");
    rows += "</tr>\n";
  }
  return card(table({"Kernel/case", "#Time, &micro;s", "#GB/s", "#TFLOP/s", "#Floor, &micro;s", "#&times; floor",
                     "The tick is the floor"},
                    rows));
}

std::string work_table(const std::vector<BenchmarkRow>& benchmarks) {
  std::string rows;
  for (const BenchmarkRow& row : benchmarks) {
    if (row["real_time"] > 0) continue;
    rows += "<tr>" + cell(code(row.name));
    for (const char* key : {"instructions", "lds_conflict_cycles", "registers", "waves_per_simd"})
      rows += number(row[key]);
    rows += number(row["bytes_ratio"], 2) + "</tr>\n";
  }
  return card(table(
      {"Kernel/case", "#Instructions", "#LDS conflicts", "#Registers", "#Waves a SIMD", "#&times; least bytes"}, rows));
}

std::string check_lists(const Ledger& ledger) {
  std::string checks;
  for (size_t i = 0; i < std::min(ledger.records().size(), kMostChecksListed); ++i) {
    const Record& record = ledger.records()[i];
    const Verdict& verdict = record.verdict;
    const std::string result = verdict.skip_reason.empty() ? verdict.sharpness.describe() : verdict.skip_reason;
    checks += "<tr>" + cell(tag(tone_of(record)), tone_of(record)) + cell(escaped(record.stage)) +
              cell(code(record.kernel), "name") + cell(code(record.subject)) +
              cell(escaped(verdict.failure ? headline(record) : result)) + "</tr>\n";
  }
  std::string campaigns;
  for (const CampaignSummary& campaign : ledger.campaigns) {
    campaigns += "<tr>" + cell(code(campaign.kernel)) + cell(std::to_string(campaign.seed), "n") +
                 number(campaign.size, 2) + number(campaign.cases) +
                 cell(code(fmt::format("{:016x}", campaign.digest))) + "</tr>\n";
  }
  const size_t entries = ledger.records().size();
  return (checks.empty() ? ""
                         : card(folded(fmt::format("{} of {} entries", std::min(entries, kMostChecksListed), entries),
                                       table({"", "Stage", "Kernel", "Case", "Result"}, checks)))) +
         card(table({"Campaign", "#Seed", "#Size", "#Cases", "Digest of their lines"}, campaigns));
}

}  // namespace

std::string html_report(const Ledger& ledger, const std::vector<BenchmarkRow>& benchmarks, const std::string& title) {
  return fmt::format(
             "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
             R"(<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">)"
             R"(<meta name="viewport" content="width=device-width, initial-scale=1">)"
             "\n<title>{}: {}</title><style>{}</style></head><body>\n",
             escaped(title), status_words(ledger), kHtmlStyle) +
         banner(ledger, title) + kernel_table(ledger) +
         section("Failures", "Grouped by cause. The last line of each repeats it.", failure_cards(ledger)) +
         section("Error against bound",
                 "Checks by their largest error, as a share of that element's bound. The output's own rounding is left "
                 "out.",
                 error_table(ledger)) +
         section("Times against floors", "Only what passed is timed.", time_table(benchmarks)) +
         section("Counted work", "Simulated, so there are no times.", work_table(benchmarks)) +
         section("Coverage", "Checks in each class, without the skips. 64n is a multiple of 64.",
                 coverage_cards(ledger)) +
         section("All checks", "A campaign's passes share one entry.", check_lists(ledger)) + "</body></html>\n";
}

}  // namespace ulpgate
