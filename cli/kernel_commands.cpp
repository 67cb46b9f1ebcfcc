// gate, verify, fuzz, bench and tune.
#include <fmt/core.h>

#include <algorithm>

#include "bench/benchmarks.hpp"
#include "bench/tuner.hpp"
#include "cli/commands.hpp"
#include "cli/shard.hpp"
#include "fuzz/campaign.hpp"
#include "fuzz/gate_budget.hpp"
#include "fuzz/generator.hpp"
#include "fuzz/interrupt.hpp"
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

std::string flag_text(const std::string& flag, const std::string& value) {
  return value.empty() ? "" : " " + flag + "=" + shell_word(value);
}

// Those that change what is checked, or how. The tolerances do too, but by their contents.
std::string verdict_flags(const Options& options) {
  return std::string(options.exact_allocations ? " --exact-allocations" : "") +
         (options.harsh_sums ? " --accumulation=harsh" : "") + (options.warn_lds ? " --warn-lds" : "") +
         flag_text("--profile", options.profile) + flag_text("--domain", options.domain);
}

Session open_session(Context& context) {
  const Options& options = context.options;
  SessionOptions session{.selection = {options.device, options.kernels, options.ops, options.domain},
                         .profile = options.profile,
                         .max_failures = options.max_failures,
                         .verbose = options.verbose,
                         .program = shell_word(options.program),
                         .repeat_flags = verdict_flags(options) + flag_text("--tolerances", options.tolerances) +
                                         flag_text("--timeout", options.timeout)};
  if (!options.timeout.empty()) session.check.timeout_seconds = parse_duration("--timeout", options.timeout);
  if (options.exact_allocations) session.check.allocation = Allocation::kExact;
  session.check.simulation = {
      .threads = options.threads, .harsh_sums = options.harsh_sums, .warns_on_lds = options.warn_lds};
  return {session, context.tolerances(), context.ledger, context.console};
}

std::vector<Case> load_cases(const std::vector<std::string>& arguments) {
  std::vector<Case> cases;
  cases.reserve(arguments.size());
  for (const std::string& argument : arguments) Trial::require_room(cases.emplace_back(load_case(argument)));
  return cases;
}

fs::path saved_corpus(const Options& options) { return fs::path(options.out) / "corpus"; }

std::vector<Case> load_corpus(const fs::path& folder, bool must_exist) {
  std::error_code error;
  std::vector<std::string> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder, error)) {
    if (entry.path().extension() == ".safetensors") files.push_back(entry.path().string());
  }
  if (error && must_exist) throw InputError("cannot read " + printable(folder.string()) + ": " + error.message());
  std::ranges::sort(files);
  return load_cases(files);
}

CampaignOptions campaign_options(const Options& options) {
  CampaignOptions campaign{.seed = options.seed, .size = options.fuzz_size, .workers = options.workers};
  if (!options.fuzz_time.empty()) campaign.seconds = parse_duration("--time", options.fuzz_time);
  campaign.cases = options.fuzz_cases.value_or(options.fuzz_time.empty() ? kDefaultFuzzCases : campaign.cases);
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
std::vector<Case> verify_stages(Session& session, const Stages& stages, Keep keep) {
  std::vector<Case> all;
  for (const auto& [stage, of_stage] : stages) {
    session.verify(stage, of_stage, keep);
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
std::vector<Case> verify_for_gate(Session& session, const std::string& suite, Keep keep = Keep::kNothing) {
  std::vector<Case> cases = session.suite(suite);
  const size_t left_out = std::erase_if(cases, [&](const Case& subject) {
    return session.device().is_simulated() && is_too_large_for_sim_gate(subject);
  });
  session.verify(suite, cases, keep);
  if (left_out > 0) {
    const std::string reason = "too large for the gate on sim; `verify --suite " + suite + "` runs them";
    const std::string subject = std::to_string(left_out) + " more of " + suite;
    session.ledger().add({suite, "", subject, Verdict::skipped(reason), static_cast<int64_t>(left_out)});
    session.console().show(session.ledger().records().back());
  }
  return cases;
}

void verify_fitted_edges(Session& session) {
  std::vector<Case> cases;
  for (const Workload* workload : workloads())
    std::ranges::move(fitted_cases(session.kernels(), suite_cases(*workload, "edges")), std::back_inserter(cases));
  if (session.device().is_simulated()) std::erase_if(cases, is_too_large_for_sim_gate);
  if (!cases.empty()) session.verify("fitted", cases);
}

}  // namespace

void gate(Context& context) {
  CampaignOptions campaign = campaign_options(context.options);
  const std::string& kept = context.options.corpus;
  std::vector<Case> corpus = load_corpus(kept.empty() ? "corpus" : kept, !kept.empty());
  const std::vector<Case> saved = load_corpus(saved_corpus(context.options), false);
  Session session = open_session(context);
  session.set_triage(shrink_and_save(session, saved_corpus(context.options)));
  if (session.device().is_simulated() && !context.options.fuzz_cases && context.options.fuzz_time.empty()) {
    campaign.cases = kSimGateFuzzCases;
  }
  verify_for_gate(session, "edges");
  verify_fitted_edges(session);
  verify_for_gate(session, "contest_tests");
  const std::vector<Case> contest = verify_for_gate(session, "contest", Keep::kPasses);
  // Other kernels may have saved cases there, and those are no skips.
  std::ranges::copy_if(saved, std::back_inserter(corpus), [&](const Case& subject) {
    const auto has_its_name = [&](const Case& other) {
      return fs::path(other.path).filename() == fs::path(subject.path).filename();
    };
    return session.takes(subject) && std::ranges::none_of(corpus, has_its_name);
  });
  if (!corpus.empty()) session.verify("corpus", corpus);
  const std::vector<const Kernel*> fuzzed = run_campaign(session, session.kernels(), campaign);
  context.benchmark_json = run_benchmarks(session, fuzzed, contest);
}

void verify(Context& context) {
  std::vector<Case> cases = load_cases(context.options.cases);
  Session session = open_session(context);
  verify_stages(session, requested_stages(session, context.options, std::move(cases), {"edges", "contest"}),
                Keep::kNothing);
}

void fuzz(Context& context) {
  const Options& options = context.options;
  CampaignOptions campaign = campaign_options(options);
  const std::optional<Shard> shard = options.shard ? parse_shard(*options.shard) : slurm_shard();
  campaign.shard = shard.value_or(Shard{}).number;
  campaign.shards = shard.value_or(Shard{}).count;
  campaign.log_folder = options.out.empty() ? "." : options.out;
  campaign.resumes = options.resume;
  campaign.tolerances = context.tolerances_file();
  campaign.flags = trim(verdict_flags(options));
  Session session = open_session(context);
  if (shard && !options.shard) {
    context.console.line(fmt::format("shard {}/{}, by its place in the Slurm job array", shard->number, shard->count));
  }
  session.set_triage(shrink_and_save(session, saved_corpus(options)));
  catch_interrupts();
  run_campaign(session, session.kernels(), campaign);
}

void bench(Context& context) {
  const Options& options = context.options;
  std::vector<Case> named = load_cases(options.cases);
  Session session = open_session(context);
  session.set_triage(shrink_and_save(session, saved_corpus(options)));
  const std::vector<Case> cases =
      verify_stages(session, requested_stages(session, options, std::move(named), {"contest"}), Keep::kPasses);
  context.benchmark_json = run_benchmarks(session, fuzz_briefly(session, options, session.kernels(), cases), cases);
}

void tune(Context& context) {
  const Options& options = context.options;
  const fs::path file = options.output_file.empty() ? "tuning.txt" : options.output_file;
  require_writable(file);
  kernels::TuningTable table = fs::exists(file) ? read_tuning_table(file) : kernels::TuningTable();
  std::vector<Case> named = load_cases(options.cases);
  Session session = open_session(context);
  session.set_triage(shrink_and_save(session, saved_corpus(options)));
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
