#include <cstdio>
#include <filesystem>
#include <map>

#include "cli/commands.hpp"
#include "reference/parallel.hpp"
#include "reference/text.hpp"
#include "verify/io/files.hpp"
#include "verify/report/reports.hpp"

namespace ulpgate::cli {
namespace {

void write_reports(const Context& context) {
  const Options& options = context.options;
  if (!options.json.empty()) write_text(options.json, json_report(context.ledger, context.benchmark_json));
  if (!options.junit.empty()) write_text(options.junit, junit_report(context.ledger));
}

int run(Context& context) {
  const Options& options = context.options;
  if (options.command == "sim") return simulate(options);
  if (options.threads > 0) set_thread_count(options.threads);
  if (options.command == "list" || (options.command == "reference" && !options.check_files)) {
    (options.command == "list" ? list : write_reference)(context);
    return kAllPassed;
  }

  for (const std::string& report : {options.json, options.junit}) {
    if (!report.empty()) require_writable(report);
  }
  const std::map<std::string, void (*)(Context&)> commands{
      {"gate", gate}, {"verify", verify},       {"fuzz", fuzz},       {"bench", bench},
      {"tune", tune}, {"faults", plant_faults}, {"compare", compare}, {"reference", check_references}};
  try {
    commands.at(options.command)(context);
  } catch (...) {
    // An error late in a run must not lose the verdicts before it.
    if (!context.ledger.records().empty()) write_reports(context);
    throw;
  }
  const int status = context.ledger.exit_status(options.require);
  if (status == 3) {
    context.console.line("too little was checked: at least " + std::to_string(std::max<int64_t>(options.require, 1)) +
                         " must pass, and a skip is not a pass");
  }
  context.console.line(context.ledger.counts().describe());
  write_reports(context);
  return status;
}

}  // namespace

Tolerances Context::tolerances() {
  const std::string file = options.tolerances.empty() ? "tolerances.toml" : options.tolerances;
  if (options.tolerances.empty() && !std::filesystem::exists(file)) return Tolerances::built_in();
  Tolerances loaded = Tolerances::load(file);
  console.line("profiles from " + printable(file));
  return loaded;
}

}  // namespace ulpgate::cli

int main(int argc, char** argv) try {
  auto options = ulpgate::cli::parse_options(argc, argv);
  if (!options) return ulpgate::cli::kAllPassed;
  ulpgate::cli::Context context{std::move(*options)};
  return ulpgate::cli::run(context);
} catch (const std::bad_alloc&) {
  std::fputs("ulpgate: out of memory\n", stderr);
  return ulpgate::cli::kBadInput;
} catch (const std::exception& error) {
  std::fprintf(stderr, "ulpgate: %s\n", ulpgate::printable(error.what()).c_str());
  return ulpgate::cli::kBadInput;
}
