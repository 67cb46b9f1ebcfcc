// gate, verify, fuzz, bench and tune.
#include <algorithm>

#include "bench/benchmarks.hpp"
#include "bench/tuner.hpp"
#include "cli/commands.hpp"
#include "fuzz/campaign.hpp"
#include "fuzz/gate_budget.hpp"
#include "fuzz/triage.hpp"
#include "reference/error.hpp"
#include "reference/text.hpp"
#include "verify/cases/case_file.hpp"
#include "verify/io/files.hpp"

namespace ulpgate::cli {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kBenchFuzzCases = 300;
constexpr double kBenchFuzzSeconds = 60;  // for kernels whose domain holds only large cases

Session open_session(Context& context) {
  const Options& options = context.options;
  SessionOptions session{.selection = {options.device, options.kernels, options.ops, options.domain},
                         .profile = options.profile,
                         .max_failures = options.max_failures,
                         .verbose = options.verbose,
                         .repeat_prefix = shell_word(options.program) + " verify"};
  if (!options.timeout.empty()) session.check.timeout_seconds = parse_duration("--timeout", options.timeout);
  if (options.exact_allocations) {
    session.check.allocation = Allocation::kExact;
    session.repeat_prefix += " --exact-allocations";
  }
  session.check.simulation = {
      .threads = options.threads, .harsh_sums = options.harsh_sums, .warns_on_lds = options.warn_lds};
  if (options.harsh_sums) session.repeat_prefix += " --accumulation=harsh";
  if (options.warn_lds) session.repeat_prefix += " --warn-lds";
  for (const auto& [flag, value] : {std::pair{" --tolerances=", options.tolerances},
                                    {" --profile=", options.profile},
                                    {" --domain=", options.domain},
                                    {" --timeout=", options.timeout}}) {
    if (!value.empty()) session.repeat_prefix += flag + shell_word(value);
  }
  return {session, context.tolerances(), context.ledger, context.console};
}

std::vector<Case> load_cases(const std::vector<std::string>& arguments) {
  std::vector<Case> cases;
  cases.reserve(arguments.size());
  for (const std::string& argument : arguments) Trial::require_room(cases.emplace_back(load_case(argument)));
  return cases;
}

std::vector<Case> load_corpus(const std::string& given) {
  const fs::path folder = given.empty() ? "corpus" : given;
  std::error_code error;
  std::vector<std::string> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder, error)) {
    if (entry.path().extension() == ".safetensors") files.push_back(entry.path().string());
  }
  if (error && !given.empty()) throw InputError("cannot read " + printable(given) + ": " + error.message());
  std::ranges::sort(files);
  return load_cases(files);
}

CampaignOptions campaign_options(const Options& options) {
  CampaignOptions campaign{.seed = options.seed, .size = options.fuzz_size, .workers = options.workers};
  if (!options.fuzz_time.empty()) campaign.seconds = parse_duration("--time", options.fuzz_time);
  campaign.cases = options.fuzz_cases.value_or(options.fuzz_time.empty() ? kDefaultFuzzCases : campaign.cases);
  const std::vector<std::string> parts = split(options.shard, "/");
  campaign.shard = parts.size() == 2 ? parse_integer(parts[0]).value_or(-1) : -1;
  campaign.shards = parts.size() == 2 ? parse_integer(parts[1]).value_or(0) : 0;
  if (campaign.shard < 0 || campaign.shard >= campaign.shards || campaign.shards > kLargestSize) {
    throw InputError("--shard must be I/N with I from 0 to N - 1, not " + quote(options.shard));
  }
  return campaign;
}

using Stages = std::vector<std::pair<std::string, std::vector<Case>>>;

// The cases of the command line and the suites, or else `default_suites`.
Stages requested_stages(const Session& session, const Options& options, std::vector<Case> cases,
                        const std::vector<std::string>& default_suites) {
  session.require_runnable(cases);
  Stages stages;
  const bool uses_defaults = cases.empty() && options.suites.empty();
  if (!cases.empty()) stages.emplace_back("cases", std::move(cases));
  for (const std::string& name : uses_defaults ? default_suites : options.suites) {
    stages.emplace_back(lowercase(name), session.suite(lowercase(name)));
  }
  if (options.tuning.empty()) return stages;
  const kernels::TuningTable table = read_tuning_table(options.tuning);
  for (auto& [stage, of_stage] : stages) of_stage = with_tuned_configs(session, table, of_stage);
  return stages;
}

// Returns all of the cases.
std::vector<Case> verify_stages(Session& session, const Stages& stages) {
  std::vector<Case> all;
  for (const auto& [stage, of_stage] : stages) {
    session.verify(stage, of_stage);
    all.insert(all.end(), of_stage.begin(), of_stage.end());
  }
  return all;
}

// Fuzzes the kernels that take one of `cases` and have not failed. Returns those that passed a case.
std::vector<const Kernel*> fuzz_briefly(Session& session, const Options& options, std::vector<const Kernel*> kernels,
                                        const std::vector<Case>& cases) {
  std::erase_if(kernels, [&](const Kernel* kernel) {
    const auto takes = [&](const Case& subject) { return !Session::variants(*kernel, subject).empty(); };
    return session.has_failed(*kernel) || std::ranges::none_of(cases, takes);
  });
  CampaignOptions campaign{
      .cases = options.fuzz_cases.value_or(kBenchFuzzCases), .seed = options.seed, .workers = options.workers};
  if (!options.fuzz_cases) campaign.seconds = kBenchFuzzSeconds;
  return run_campaign(session, kernels, campaign);
}

// Verifies one suite of the gate, and returns the cases that it ran.
std::vector<Case> verify_for_gate(Session& session, const std::string& suite) {
  std::vector<Case> cases = session.suite(suite);
  const size_t left_out = std::erase_if(cases, [&](const Case& subject) {
    return session.device().is_simulated() && is_too_large_for_sim_gate(subject);
  });
  session.verify(suite, cases);
  if (left_out > 0) {
    const std::string reason = "too large for the gate on sim; `verify --suite " + suite + "` runs them";
    const std::string subject = std::to_string(left_out) + " more of " + suite;
    session.ledger().add({suite, "", subject, Verdict::skipped(reason), static_cast<int64_t>(left_out)});
    session.console().show(session.ledger().records().back());
  }
  return cases;
}

}  // namespace

void gate(Context& context) {
  CampaignOptions campaign = campaign_options(context.options);
  const std::vector<Case> corpus = load_corpus(context.options.corpus);
  Session session = open_session(context);
  session.set_triage(shrink_and_save(session, context.options.out));
  if (session.device().is_simulated() && !context.options.fuzz_cases && context.options.fuzz_time.empty()) {
    campaign.cases = kSimGateFuzzCases;
  }
  verify_for_gate(session, "edges");
  verify_for_gate(session, "contest_tests");
  const std::vector<Case> contest = verify_for_gate(session, "contest");
  if (!corpus.empty()) session.verify("corpus", corpus);
  const std::vector<const Kernel*> fuzzed = run_campaign(session, session.kernels(), campaign);
  context.benchmark_json = run_benchmarks(session, fuzzed, contest);
}

void verify(Context& context) {
  std::vector<Case> cases = load_cases(context.options.cases);
  Session session = open_session(context);
  verify_stages(session, requested_stages(session, context.options, std::move(cases), {"edges", "contest"}));
}

void fuzz(Context& context) {
  const CampaignOptions campaign = campaign_options(context.options);
  Session session = open_session(context);
  session.set_triage(shrink_and_save(session, context.options.out));
  run_campaign(session, session.kernels(), campaign);
}

void bench(Context& context) {
  const Options& options = context.options;
  std::vector<Case> named = load_cases(options.cases);
  Session session = open_session(context);
  session.set_triage(shrink_and_save(session, options.out));
  const std::vector<Case> cases =
      verify_stages(session, requested_stages(session, options, std::move(named), {"contest"}));
  context.benchmark_json = run_benchmarks(session, fuzz_briefly(session, options, session.kernels(), cases), cases);
}

void tune(Context& context) {
  const Options& options = context.options;
  const fs::path file = options.output_file.empty() ? "tuning.txt" : options.output_file;
  require_writable(file);
  kernels::TuningTable table = fs::exists(file) ? read_tuning_table(file) : kernels::TuningTable();
  std::vector<Case> named = load_cases(options.cases);
  Session session = open_session(context);
  session.set_triage(shrink_and_save(session, options.out));
  std::vector<Case> cases;
  for (const auto& [stage, of_stage] : requested_stages(session, options, std::move(named), {"contest"})) {
    cases.insert(cases.end(), of_stage.begin(), of_stage.end());
  }
  std::vector<const Kernel*> tunable = session.kernels();
  std::erase_if(tunable, [](const Kernel* kernel) { return kernel->configs.empty(); });
  if (tunable.empty()) throw InputError("there is nothing to tune: no selected kernel declares a config");
  run_tuner(session, fuzz_briefly(session, options, tunable, cases), cases, std::move(table), file);
}

}  // namespace ulpgate::cli
