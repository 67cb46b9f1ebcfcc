// Reports for machines. docs/commands.md describes their fields.
#pragma once

#include <string>

#include "verify/report/ledger.hpp"

namespace ulpgate {

inline constexpr int kReportVersion = 1;

// `benchmark_json` is Google Benchmark's report, or empty. Our fields are added to it.
std::string json_report(const Ledger& ledger, const std::string& benchmark_json = {});

std::string junit_report(const Ledger& ledger);

}  // namespace ulpgate
