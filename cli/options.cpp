#include "cli/options.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>

#include "reference/error.hpp"
#include "reference/text.hpp"

namespace ulpgate::cli {
namespace {

// CLI11's own conversion takes octal and hex, and wraps a negative number into an unsigned one.
template <class Store>
void add_integer(CLI::App& command, const std::string& flag, int64_t least, int64_t most, const std::string& help,
                 Store store) {
  const auto parse = [=](const std::string& text) {
    const std::optional<int64_t> value = parse_integer(text);
    if (!value || *value < least || *value > most) {
      throw InputError(flag + " must be a whole number from " + std::to_string(least) + " to " + std::to_string(most) +
                       ", not " + quote(text));
    }
    store(*value);
  };
  command.add_option_function<std::string>(flag, parse, help)->type_name("N");
}

constexpr int64_t kMostCount = int64_t{1} << 62;

void add_list(CLI::App& command, const std::string& flag, std::vector<std::string>& list, const std::string& type,
              const std::string& help, char delimiter = ',') {
  command.add_option(flag, list, help)->allow_extra_args(false)->delimiter(delimiter)->type_name(type);
}

void add_report_flags(CLI::App& command, Options& options) {
  command.add_option("--json", options.json, "Write a JSON report")->type_name("FILE");
  command.add_option("--junit", options.junit, "Write a JUnit report")->type_name("FILE");
  command.add_option("--html", options.html, "Write a report as one page")->type_name("FILE");
  command.add_option("--markdown", options.markdown, "Write a summary for CI")->type_name("FILE");
  command.add_option("--known", options.known, "Accepted failures, each with its reason")->type_name("FILE");
  add_integer(command, "--require", 0, kMostCount, "Exit with 3 if fewer checks pass",
              [&](int64_t value) { options.require = value; });
  add_integer(command, "--threads", 1, 1024, "Threads for the CPU models (default: all cores)",
              [&](int64_t value) { options.threads = static_cast<int>(value); });
}

void add_tolerances_flag(CLI::App& command, Options& options) {
  command
      .add_option("--tolerances", options.tolerances, "Precision profiles (default: ./tolerances.toml, else built in)")
      ->type_name("FILE");
}

void add_selection_flags(CLI::App& command, Options& options) {
  command
      .add_option("--device", options.device,
                  "cuda[:N], hip[:N], sim or host (default: the plug-in's, else a GPU, else sim)")
      ->type_name("DEVICE");
  add_list(command, "--op", options.ops, "OP", "Only these operators");
  add_list(command, "--kernel", options.kernels, "KERNEL",
           "NAME, FILE.so[:NAME] or FILE.py:FUNCTION (default: all of ours)", '\0');
  command.add_option("--domain", options.domain, "The cases that a Python function takes, such as 'k % 256 == 0'")
      ->type_name("CLAUSES");
  add_tolerances_flag(command, options);
}

void add_simulator_flags(CLI::App& command, Options& options) {
  const auto set_accumulation = [&](const std::string& text) {
    const std::vector<std::string> known{"exact", "harsh"};
    if (std::ranges::count(known, lowercase(text)) == 0)
      throw InputError(unknown_name("accumulation model", text, known));
    options.harsh_sums = lowercase(text) == known.back();
  };
  command
      .add_option_function<std::string>("--accumulation", set_accumulation,
                                        "How sim's matrix instructions add: exact (default) or harsh")
      ->type_name("MODEL");
  command.add_flag("--warn-lds", options.warn_lds, "On sim, a missing wait or an LDS race is a warning, not a failure");
}

void add_run_flags(CLI::App& command, Options& options) {
  add_selection_flags(command, options);
  add_report_flags(command, options);
  command.add_option("--profile", options.profile, "Judge by this profile, not by each kernel's own")
      ->type_name("NAME");
  command.add_option("--timeout", options.timeout, "For one call, such as 2s (default: 10s, and more for large cases)")
      ->type_name("TIME");
  add_integer(command, "--max-failures", 1, kMostCount, "Skip a kernel's other checks after so many (default: 100)",
              [&](int64_t value) { options.max_failures = value; });
  command.add_flag("--exact-allocations", options.exact_allocations,
                   "Allocate each buffer alone and without guards, for compute-sanitizer or Valgrind");
  add_simulator_flags(command, options);
  command.add_flag("-v,--verbose", options.verbose, "Print every check");
}

void add_case_flags(CLI::App& command, Options& options, const std::string& default_suites) {
  command.add_option("CASE", options.cases, "A case file, or a quoted case line");
  add_list(command, "--suite", options.suites, "NAME",
           "A fixed suite (default without a CASE: " + default_suites + ")");
}

void add_tuning_flag(CLI::App& command, Options& options) {
  command.add_option("--tuning", options.tuning, "Take configs from this table of `tune`")->type_name("FILE");
}

void add_fuzz_flags(CLI::App& command, Options& options, int64_t least_cases, const std::string& default_cases) {
  add_integer(command, "--cases", least_cases, kMostCount,
              "Fuzz cases for each operator (default: " + default_cases + ")",
              [&](int64_t value) { options.fuzz_cases = value; });
  add_integer(command, "--seed", 0, std::numeric_limits<int64_t>::max(), "The campaign's seed (default: 1)",
              [&](int64_t value) { options.seed = static_cast<uint64_t>(value); });
  add_integer(command, "--workers", 1, 1024, "Workers that fuzz (default: up to 6 for each GPU, or one a thread)",
              [&](int64_t value) { options.workers = static_cast<int>(value); });
  command.add_option("--out", options.out, "For logs, and for shrunk failures in corpus/ (default: ulpgate-out)")
      ->type_name("DIR");
}

void add_time_flag(CLI::App& command, Options& options) {
  command.add_option("--time", options.fuzz_time, "Fuzz for this long, such as 90s or 10m")->type_name("TIME");
}

void add_size_flag(CLI::App& command, Options& options) {
  const auto set_size = [&](const std::string& text) {
    options.fuzz_size = parse_real(text).value_or(0);
    const bool is_sound = options.fuzz_size >= 0.01 && options.fuzz_size <= 100;
    if (!is_sound) throw InputError("--size must be a number from 0.01 to 100, not " + quote(text));
  };
  command.add_option_function<std::string>("--size", set_size, "Cases may cost this many times the usual (default: 1)")
      ->type_name("FACTOR");
}

void add_sim_command(CLI::App& app, Options& options) {
  CLI::App& sim = *app.add_subcommand("sim", "Run a HIP program on the gfx950 simulator: sim -- PROGRAM [ARGS]");
  add_integer(sim, "--seed", 0, std::numeric_limits<int64_t>::max(),
              "Orders waves and workgroups; 0 takes them in turn (default: 1)",
              [&](int64_t value) { options.seed = static_cast<uint64_t>(value); });
  add_integer(sim, "--threads", 1, 1024, "Threads for workgroups (default: all cores)",
              [&](int64_t value) { options.threads = static_cast<int>(value); });
  add_integer(sim, "--max-steps", 1, kMostCount, "Instructions that one workgroup may run (default: 2^26)",
              [&](int64_t value) { options.max_steps = value; });
  sim.add_option("--known", options.known, "Accepted findings, each with its reason")->type_name("FILE");
  add_simulator_flags(sim, options);
}

void add_faults_command(CLI::App& app, Options& options) {
  CLI::App& faults =
      *app.add_subcommand("faults", "Plant each known fault and each valid variant; report what was caught");
  add_list(faults, "--only", options.only, "NAME",
           "Only these entries, or the groups public, further, valid or cheats");
  add_list(faults, "--op", options.ops, "OP", "Only these operators");
  add_integer(faults, "--cases", 0, kMostCount,
              "Fuzz cases for each kernel (default: 2000 for a fault, 20 for a variant); on sim a twentieth",
              [&](int64_t value) { options.fuzz_cases = value; });
  add_integer(faults, "--seed", 0, std::numeric_limits<int64_t>::max(), "The fuzzer's seed (default: 1)",
              [&](int64_t value) { options.seed = static_cast<uint64_t>(value); });
  add_size_flag(faults, options);
  faults.add_flag("--fuzz-only", options.fuzz_only, "Leave out the suite edges");
  faults.add_flag("-v,--verbose", options.verbose, "Print each failure in full");
  add_tolerances_flag(faults, options);
  add_report_flags(faults, options);
}

void add_commands(CLI::App& app, Options& options) {
  CLI::App& gate = *app.add_subcommand("gate", "Verify the fixed suites and the corpus, fuzz, then time what passed");
  add_run_flags(gate, options);
  add_fuzz_flags(gate, options, 0, "2000; on sim 100");
  add_time_flag(gate, options);
  gate.add_option("--corpus", options.corpus, "Case files to replay, beside those under --out (default: ./corpus)")
      ->type_name("DIR");

  CLI::App& verify = *app.add_subcommand("verify", "Run kernels on cases and judge them");
  add_case_flags(verify, options, "edges and contest");
  add_run_flags(verify, options);
  add_tuning_flag(verify, options);

  CLI::App& fuzz = *app.add_subcommand("fuzz", "Run a campaign, and shrink what fails");
  add_run_flags(fuzz, options);
  add_fuzz_flags(fuzz, options, 0, "2000, or no limit with --time");
  add_time_flag(fuzz, options);
  add_size_flag(fuzz, options);
  fuzz.add_option_function<std::string>(
          "--shard", [&](const std::string& text) { options.shard = text; },
          "Take part I of N, counted from 0 (default: this task's in a Slurm array)")
      ->type_name("I/N");
  fuzz.add_flag("--resume", options.resume, "Go on from this shard's log under --out, if it has one");

  CLI::App& report = *app.add_subcommand("report", "Merge the logs of campaigns into one report");
  report.add_option("DIR", options.logs, "The --out of a campaign, or one log")->required();
  report.add_flag("--partial", options.partial, "Report even if shards are missing; the status is then not 0");
  add_report_flags(report, options);

  CLI::App& bench = *app.add_subcommand("bench", "Verify, fuzz briefly, then time");
  add_case_flags(bench, options, "contest");
  add_run_flags(bench, options);
  add_fuzz_flags(bench, options, 100, "300; at least 100");
  add_tuning_flag(bench, options);

  CLI::App& tune = *app.add_subcommand("tune", "Search each kernel's configs, and keep the best that passes");
  add_case_flags(tune, options, "contest");
  add_run_flags(tune, options);
  add_fuzz_flags(tune, options, 100, "300; at least 100");
  tune.add_option("-o,--output", options.output_file, "The table to make or update (default: tuning.txt)")
      ->type_name("FILE");

  CLI::App& reference = *app.add_subcommand("reference", "Write a case with its expected outputs, or check such files");
  reference.add_option("CASE", options.cases, "One case; with --check, case files")->required();
  CLI::Option* output =
      reference.add_option("-o,--output", options.output_file, "The file to write")->type_name("FILE");
  reference.add_flag("--check", options.check_files, "Hold the CPU models against the files' expected.* tensors")
      ->excludes(output);
  add_report_flags(reference, options);

  CLI::App& compare = *app.add_subcommand("compare", "Judge a safetensors file of outputs that were made anywhere");
  compare
      .add_option_function<std::string>(
          "CASE", [&](const std::string& text) { options.cases = {text}; }, "A case file, or a quoted case line")
      ->required();
  compare.add_option("OUTPUTS", options.outputs, "The outputs, named as in docs/operators.md")->required();
  compare.add_option("--profile", options.profile, "Default: the operator's")->type_name("NAME");
  add_tolerances_flag(compare, options);
  add_report_flags(compare, options);

  add_faults_command(app, options);
  add_sim_command(app, options);

  CLI::App& list = *app.add_subcommand("list", "Show devices, operators, kernels, suites, value families and profiles");
  add_selection_flags(list, options);
}

// Suggests the nearest command or flag for a word that was not understood.
[[noreturn]] void refuse_extra(const CLI::App& app, const std::string& word) {
  std::vector<std::string> known;
  if (app.get_subcommands().empty()) {
    for (const CLI::App* command : app.get_subcommands({})) known.push_back(command->get_name());
    throw InputError(unknown_name("command", word, known));
  }
  const CLI::App& command = *app.get_subcommands().front();
  if (!word.starts_with('-')) throw InputError(command.get_name() + " takes no argument " + quote(word));
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
  }
  throw InputError(unknown_name("flag", word, known));
}

}  // namespace

std::optional<Options> parse_options(int argc, const char* const* argv) {
  Options options;
  options.program = argc > 0 ? argv[0] : "ulpgate";
  CLI::App app{"Is a low-precision GPU kernel right? And only then: how fast is it?", "ulpgate"};
  app.set_version_flag("--version", "ulpgate " ULPGATE_VERSION);
  app.footer("Exit status: 0 all passed; 1 something failed; 2 bad usage or input; 3 too little was checked.");
  app.require_subcommand(0, 1);
  app.allow_extras();
  add_commands(app, options);
  // What follows "sim ... --" is the program's, however much it looks like a flag or a command.
  const std::vector<std::string> words(argv, argv + argc);
  const bool is_sim = argc > 1 && words[1] == "sim";
  const auto separator = is_sim ? std::ranges::find(words, "--") : words.end();
  if (separator != words.end()) options.simulated_program.assign(separator + 1, words.end());
  try {
    app.parse(static_cast<int>(separator - words.begin()), argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw InputError(printable(error.what()) + " (see --help)");
  }
  if (is_sim && options.simulated_program.empty())
    throw InputError("give a program after --: ulpgate sim -- PROGRAM [ARGS]");
  // CLI11 lists the "--" that ends the flags among the extras.
  for (const std::string& word : app.remaining(true)) {
    if (word != "--") refuse_extra(app, word);
  }
  if (app.get_subcommands().empty()) {
    throw InputError(
        "give a command: gate, verify, fuzz, bench, tune, faults, reference, compare, report, sim or list (see "
        "--help)");
  }
  options.command = app.get_subcommands().front()->get_name();
  return options;
}

double parse_duration(const std::string& flag, const std::string& text) {
  double number = 0;
  const char* end = text.data() + text.size();
  const std::string unit = lowercase(trim({std::from_chars(text.data(), end, number).ptr, end}));
  const std::map<std::string, double> units{{"", 1}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}};
  const bool is_sound = number > 0 && number < 1e9 && units.contains(unit);
  if (!is_sound) throw InputError(flag + " must be a time above zero, such as 90s, 10m or 2h, not " + quote(text));
  return number * units.at(unit);
}

}  // namespace ulpgate::cli
