#include "bench/tuner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "bench/counted_work.hpp"
#include "bench/measure.hpp"
#include "reference/error.hpp"
#include "reference/text.hpp"
#include "verify/io/files.hpp"

namespace ulpgate {
namespace {

constexpr const char* kTuneStage = "tune";
constexpr size_t kMostTableBytes = 4 << 20;
// A first round of few copies, warm in L2, is cheap and ranks nearly as a cold one does.
constexpr size_t kScreeningCopies = 16;
constexpr size_t kMostFinalists = 6;
constexpr double kFinalistRatio = 1.3;
constexpr double kWarmUpForConfigSeconds = 0.05;
constexpr double kNoiseRatio = 1.02;

// What a kernel can see of a case, as a line.
std::string shape_of(Case subject) {
  for (const ParamSpec* spec : subject.contract().params_of(subject.params)) {
    if (spec->kind == ParamSpec::Kind::kTrait) subject.params.set(spec->name, spec->default_value);
  }
  return Case{subject.workload, subject.params, subject.workload->families.front()}.line();
}

struct Candidate {
  Pass pass;
  double cost = 0;  // microseconds; on the simulator, modelled cycles
};

class Search {
 public:
  Search(Session& session, const Kernel& kernel, const Case& subject, double& warm_up_seconds)
      : session_(session), kernel_(kernel), subject_(subject), warm_up_seconds_(warm_up_seconds) {}

  // Those that passed every check, the best first. The kernel's own choice is among them, unless it failed.
  std::vector<Candidate> rank(const std::set<std::string>& failed_configs) {
    Case asked = subject_;
    if (asked.config == kAutoConfig) asked.config = kEveryConfig;
    const auto trial = std::make_shared<const Trial>(subject_, session_.profile(kernel_));
    std::vector<Candidate> candidates;
    for (const Case& variant : Session::variants(kernel_, asked)) {
      if (failed_configs.contains(variant.config) || session_.is_retired(kernel_)) continue;
      session_.console().progress("tune: " + printable(variant.line()));
      const auto certified = certify(session_.device(), kernel_, trial, variant.config, session_.check_options());
      if (const Pass* pass = accepted(variant.config, certified)) candidates.push_back({*pass});
    }
    if (candidates.size() > kMostFinalists && session_.device().info().has_graphs) {
      price(candidates, /*is_final=*/false);
      keep_finalists(candidates);
    }
    price(candidates, /*is_final=*/true);
    return candidates;
  }

 private:
  void record(const std::string& config, Verdict verdict) {
    Case variant = subject_;
    variant.config = config;
    session_.record(kTuneStage, kernel_, variant, std::move(verdict), session_.is_verbose());
  }

  // Null, with the verdict recorded, if there is no result.
  template <class Result>
  const Result* accepted(const std::string& config, const std::variant<Result, Verdict>& outcome) {
    if (const auto* verdict = std::get_if<Verdict>(&outcome)) record(config, *verdict);
    return std::get_if<Result>(&outcome);
  }

  std::optional<double> cost_of(const Pass& pass, bool is_final) {
    Device& device = session_.device();
    if (device.is_simulated()) {
      const auto counted = count_work(device, pass, session_.check_options());
      const CountedWork* work = accepted(pass.config(), counted);
      if (work == nullptr) return std::nullopt;
      record(pass.config(), {.sharpness = work->sharpness});
      return modelled_cycles(*work);
    }
    const double warm_up = device.info().has_graphs ? std::exchange(warm_up_seconds_, kWarmUpForConfigSeconds) : 0;
    MeasureOptions how{.warm_up_seconds = warm_up, .is_audited = false};
    if (!is_final) how.most_copies = kScreeningCopies;
    const auto measured = measure(device, pass, session_.check_options(), how);
    const Timing* timing = accepted(pass.config(), measured);
    if (timing == nullptr) return std::nullopt;
    if (is_final) record(pass.config(), {.sharpness = timing->sharpness});
    return timing->median_us;
  }

  // Drops those that fail while they are measured, and sorts the rest.
  void price(std::vector<Candidate>& candidates, bool is_final) {
    std::vector<Candidate> priced;
    for (const Candidate& candidate : candidates) {
      if (const auto cost = cost_of(candidate.pass, is_final)) priced.push_back({candidate.pass, *cost});
    }
    std::ranges::stable_sort(priced, {}, &Candidate::cost);
    candidates = std::move(priced);
  }

  static void keep_finalists(std::vector<Candidate>& sorted) {
    std::vector<Candidate> kept;
    for (const Candidate& candidate : sorted) {
      const bool is_near = kept.size() < kMostFinalists && candidate.cost <= kFinalistRatio * sorted.front().cost;
      if (is_near || candidate.pass.config() == kAutoConfig) kept.push_back(candidate);
    }
    sorted = std::move(kept);
  }

  Session& session_;
  const Kernel& kernel_;
  const Case& subject_;
  double& warm_up_seconds_;
};

// Those of a failed line, before and after it was shrunk.
std::set<std::string> failed_configs(const Session& session, const Kernel& kernel) {
  constexpr std::string_view kField = " config=";
  std::set<std::string> configs;
  for (const Record& record : session.ledger().records()) {
    if (record.kernel != kernel.name || !record.verdict.failure) continue;
    for (const std::string& line : {record.subject, record.shrunk_from}) {
      if (const size_t at = line.rfind(kField); at != std::string::npos)
        configs.insert(line.substr(at + kField.size()));
    }
  }
  return configs;
}

// Updates the entry, and says what became of it.
std::string choose(const Session& session, const Kernel& kernel, const Case& subject,
                   const std::vector<Candidate>& ranked, kernels::TuningTable& table) {
  const auto describe = [&](const Candidate& candidate) {
    return session.device().is_simulated() ? fmt::format("{:.0f} modelled cycles", candidate.cost)
                                           : fmt::format("{:.2f} us", candidate.cost);
  };
  const auto is_own = [](const Candidate& candidate) { return candidate.pass.config() == kAutoConfig; };
  const auto own = std::ranges::find_if(ranked, is_own);
  const auto best = std::ranges::find_if_not(ranked, is_own);
  if (best == ranked.end() || (own != ranked.end() && own->cost * kNoiseRatio < best->cost)) {
    // An old entry goes if it was beaten or has failed, and stays if it was only skipped.
    const auto* old = table.find(kernel.name, shape_of(subject));
    if (old != nullptr && (own != ranked.end() || failed_configs(session, kernel).contains(old->config))) {
      table.erase(kernel.name, shape_of(subject));
    }
    return own == ranked.end() ? "no config passed" : "none beats its own choice, " + describe(*own);
  }
  table.set(kernel.name, shape_of(subject), best->pass.config(),
            describe(*best) + ", " + session.ledger().device_description);
  return best->pass.config() + ", " + describe(*best) +
         (own != ranked.end() ? "; its own choice, " + describe(*own) : "");
}

}  // namespace

kernels::TuningTable read_tuning_table(const std::filesystem::path& file) {
  try {
    return kernels::TuningTable(read_text(file, kMostTableBytes));
  } catch (const kernels::TuningError& error) {
    throw InputError(printable(file.string()) + ", " + printable(error.what()));
  }
}

void run_tuner(Session& session, const std::vector<const Kernel*>& fuzzed, const std::vector<Case>& cases,
               kernels::TuningTable table, const std::filesystem::path& file) {
  double warm_up_seconds = kFirstWarmUpSeconds;
  for (const Kernel* kernel : fuzzed) {
    for (const Case& subject : cases) {
      if (Session::variants(*kernel, subject).empty()) continue;
      const auto ranked = Search(session, *kernel, subject, warm_up_seconds).rank(failed_configs(session, *kernel));
      const std::string outcome = choose(session, *kernel, subject, ranked, table);
      session.console().line(fmt::format("{}/{}: {}", kernel->name, shape_of(subject), outcome));
      write_text(file, table.text());
    }
  }
}

std::vector<Case> with_tuned_configs(const Session& session, const kernels::TuningTable& table,
                                     const std::vector<Case>& cases) {
  std::vector<Case> tuned;
  for (const Case& subject : cases) {
    std::set<std::string> configs;
    for (const Kernel* kernel : session.kernels()) {
      if (subject.config != kAutoConfig || kernel->objection(subject)) continue;
      Case variant = subject;
      if (const auto* entry = table.find(kernel->name, shape_of(subject))) {
        variant.config = entry->config;
        if (const auto objection = kernel->objection(variant)) {
          throw InputError(fmt::format("the tuning table, line {}: {}: {}", entry->line, kernel->name, *objection));
        }
      }
      configs.insert(variant.config);
    }
    if (configs.empty()) configs.insert(subject.config);
    for (const std::string& config : configs) tuned.emplace_back(subject).config = config;
  }
  return tuned;
}

}  // namespace ulpgate
