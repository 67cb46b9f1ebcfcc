#include "verify/report/markup.hpp"
#include "verify/report/reports.hpp"

namespace ulpgate {
namespace {

std::string test_case(const Record& record) {
  const Verdict& verdict = record.verdict;
  std::string body;
  if (record.is_known()) {
    body = fmt::format(R"(<skipped message="{}"/>)", escaped(headline(record)));
  } else if (verdict.failure) {
    body = fmt::format(R"(<failure type="{}" message="{}">{}</failure>)", name_of(verdict.failure->kind),
                       escaped(verdict.failure->summary), escaped_lines(describe_failure(record)));
  } else if (verdict.outcome() == Outcome::kSkipped) {
    body = fmt::format(R"(<skipped message="{}"/>)", escaped(verdict.skip_reason));
  }
  return fmt::format("    <testcase classname=\"{}\" name=\"{}\">{}</testcase>\n",
                     escaped(record.kernel.empty() ? record.stage : record.stage + "." + record.kernel),
                     escaped(record.subject), body);
}

}  // namespace

std::string junit_report(const Ledger& ledger) {
  Counts counts;  // of test cases, of which a campaign's passes are one
  std::string cases;
  for (const Record& record : ledger.records()) {
    counts.add(record.is_known() ? Outcome::kSkipped : record.verdict.outcome());
    cases += test_case(record);
  }
  const std::string totals =
      fmt::format(R"(tests="{}" failures="{}" errors="0" skipped="{}")", counts.total(), counts.failed, counts.skipped);
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n  <testsuite name=\"ulpgate\" {0}>\n{1}"
      "  </testsuite>\n</testsuites>\n",
      totals, cases);
}

}  // namespace ulpgate
