#include <cstdio>
#include <filesystem>
#include <map>

#include "cli/commands.hpp"
#include "reference/error.hpp"
#include "reference/parallel.hpp"
#include "reference/text.hpp"
#include "verify/io/files.hpp"
#include "verify/report/reports.hpp"

namespace ulpgate::cli {
namespace {

// One that cannot be written does not keep the others from it. Gives the first error.
std::exception_ptr write_reports(const Context& context) {
  const Options& options = context.options;
  const Ledger& ledger = context.ledger;
  const std::vector<BenchmarkRow> benchmarks = benchmark_rows(context.benchmark_json);
  const std::string title = "ulpgate " + options.command;
  std::exception_ptr error;
  const auto write = [&](const std::string& path, const auto& make_text) {
    try {
      if (!path.empty()) write_text(path, make_text());
    } catch (const InputError&) {
      if (!error) error = std::current_exception();
    }
  };
  write(options.json, [&] { return json_report(ledger, context.benchmark_json); });
  write(options.junit, [&] { return junit_report(ledger); });
  write(options.html, [&] { return html_report(ledger, benchmarks, title); });
  write(options.markdown, [&] { return markdown_report(ledger, benchmarks, title); });
  return error;
}

int run(Context& context) {
  const Options& options = context.options;
  if (options.command == "sim") return simulate(options);
  if (options.threads > 0) set_thread_count(options.threads);
  if (options.command == "list" || (options.command == "reference" && !options.check_files)) {
    (options.command == "list" ? list : write_reference)(context);
    return kAllPassed;
  }

  for (const std::string& path : {options.json, options.junit, options.html, options.markdown}) {
    if (!path.empty()) require_writable(path);
  }
  context.ledger.required = options.require;
  if (!options.known.empty()) context.ledger.known = read_known_failures(options.known);
  const std::map<std::string, void (*)(Context&)> commands{
      {"gate", gate},       {"verify", verify}, {"fuzz", fuzz},
      {"bench", bench},     {"tune", tune},     {"faults", plant_faults},
      {"compare", compare}, {"report", report}, {"reference", check_references}};
  try {
    commands.at(options.command)(context);
  } catch (const std::exception& error) {
    // An error late in a run must not lose the verdicts before it, nor leave a report that looks complete.
    context.ledger.unfinished.push_back("an error stopped the run: " + printable(error.what()));
    if (!context.ledger.records().empty()) write_reports(context);
    throw;
  }
  context.console.summarize(context.ledger);
  if (const std::exception_ptr error = write_reports(context)) std::rethrow_exception(error);
  return context.ledger.exit_status();
}

}  // namespace

std::string Context::tolerances_file() const {
  return options.tolerances.empty() && std::filesystem::exists("tolerances.toml") ? "tolerances.toml"
                                                                                  : options.tolerances;
}

Tolerances Context::tolerances() {
  const std::string file = tolerances_file();
  if (file.empty()) return Tolerances::built_in();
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
