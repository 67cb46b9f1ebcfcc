// The reports of a run. docs/reports.md describes them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "verify/report/ledger.hpp"

namespace ulpgate {

inline constexpr int kReportVersion = 1;

struct BenchmarkRow {
  std::string name;  // KERNEL/CASE
  std::string label;
  std::map<std::string, double> numbers{};

  double operator[](const std::string& key) const { return numbers.contains(key) ? numbers.at(key) : 0; }
};

// `benchmark_json` is Google Benchmark's report, or empty. Rows that were not timed are left out.
std::vector<BenchmarkRow> benchmark_rows(const std::string& benchmark_json);

// Our fields are added to Google Benchmark's.
std::string json_report(const Ledger& ledger, const std::string& benchmark_json = {});

std::string junit_report(const Ledger& ledger);

// `title` is the command, such as "ulpgate fuzz".
std::string html_report(const Ledger& ledger, const std::vector<BenchmarkRow>& benchmarks, const std::string& title);
std::string markdown_report(const Ledger& ledger, const std::vector<BenchmarkRow>& benchmarks,
                            const std::string& title);

}  // namespace ulpgate
