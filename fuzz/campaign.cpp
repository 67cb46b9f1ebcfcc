#include "fuzz/campaign.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "fuzz/generator.hpp"
#include "reference/error.hpp"
#include "reference/parallel.hpp"
#include "reference/text.hpp"

namespace ulpgate {
namespace {

constexpr const char* kStage = "fuzz";
constexpr int64_t kCasesPerThread = 16;
constexpr double kMostBatchBytes = 1 << 30;

// One kernel's part of a campaign.
struct Stream {
  const Kernel* kernel;
  int64_t next;  // index
  int64_t end;
  Counts counts{};
  Sharpness sharpness{};
  std::string skip_reason{};  // the first
};

class Campaign {
 public:
  Campaign(Session& session, const std::vector<const Kernel*>& kernels, const CampaignOptions& options)
      : session_(session), options_(options) {
    for (auto kernel = kernels.begin(); kernel != kernels.end(); ++kernel) {
      const int64_t peers = std::ranges::count(kernels, (*kernel)->workload, &Kernel::workload);
      const int64_t place = std::ranges::count(kernels.begin(), kernel, (*kernel)->workload, &Kernel::workload);
      streams_.push_back({*kernel, options.shard, options.cases / peers + (place < options.cases % peers ? 1 : 0)});
    }
  }

  std::vector<const Kernel*> run() {
    // The kernels take turns, so that a time limit is shared among them.
    while (std::ranges::any_of(streams_, [&](const Stream& stream) { return has_work(stream); })) {
      for (Stream& stream : streams_) run_batch(stream);
    }
    std::vector<const Kernel*> exercised;
    for (const Stream& stream : streams_) {
      close(stream);
      if (stream.counts.passed > 0) exercised.push_back(stream.kernel);
    }
    return exercised;
  }

 private:
  double elapsed_seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  // However short the time, each kernel gets one case.
  bool may_go_on(const Stream& stream) const {
    return !session_.is_retired(*stream.kernel) && (stream.counts.total() == 0 || elapsed_seconds() < options_.seconds);
  }
  bool has_work(const Stream& stream) const { return stream.next < stream.end && may_go_on(stream); }

  std::vector<Case> draw_batch(Stream& stream) const {
    std::vector<Case> cases;
    for (double bytes = 0;
         has_work(stream) && std::ssize(cases) < kCasesPerThread * thread_count() && bytes < kMostBatchBytes;
         stream.next += options_.shards) {
      std::optional<Case> drawn = generate_case(*stream.kernel, options_.seed, stream.next, options_.size);
      if (!drawn) {
        throw InputError("kernel " + quote(stream.kernel->name) + ": found no legal case in its domain " +
                         quote(stream.kernel->domain.text()));
      }
      bytes += drawn->memory_bytes(2);
      cases.push_back(std::move(*drawn));
    }
    return cases;
  }

  // Small cases do not divide among threads, so the models of a batch run side by side.
  void run_batch(Stream& stream) {
    const Kernel& kernel = *stream.kernel;
    const std::vector<Case> cases = draw_batch(stream);
    std::vector<std::unique_ptr<Trial>> trials(cases.size());
    parallel_for(std::ssize(cases), 1, [&](int64_t i, int64_t /*end*/) {
      trials[i] = std::make_unique<Trial>(cases[i], session_.profile(kernel));
    });
    for (size_t i = 0; i < cases.size() && may_go_on(stream); ++i) {
      Verdict verdict = session_.run_check(kernel, *trials[i], cases[i].config);
      stream.counts.add(verdict.outcome());
      if (verdict.outcome() == Outcome::kPassed) stream.sharpness.add(verdict.sharpness);
      if (stream.skip_reason.empty()) stream.skip_reason = verdict.skip_reason;
      if (verdict.failure) {
        session_.record(kStage, kernel, cases[i], std::move(verdict), session_.is_verbose());
      } else if (session_.is_verbose()) {
        session_.console().show({kStage, kernel.name, cases[i].line(), verdict});
      }
      show_progress();
    }
  }

  void show_progress() const {
    Counts all;
    for (const Stream& stream : streams_) {
      all = {all.passed + stream.counts.passed, all.failed + stream.counts.failed, all.skipped + stream.counts.skipped};
    }
    const double seconds = elapsed_seconds();
    session_.console().progress(fmt::format("fuzz: {} in {:.0f} s, {:.0f} a second", all.describe(), seconds,
                                            static_cast<double>(all.total()) / seconds));
  }

  void close(const Stream& stream) const {
    const std::string& name = stream.kernel->name;
    const auto add = [&](int64_t count, const char* what, const Verdict& verdict) {
      if (count == 0) return;
      session_.ledger().add(
          {kStage, name, fmt::format("{} cases {}, seed {}", count, what, options_.seed), verdict, count});
    };
    add(stream.counts.passed, "passed", {.sharpness = stream.sharpness});
    add(stream.counts.skipped, "skipped", Verdict::skipped("the first: " + stream.skip_reason));
    const Sharpness& sharpness = stream.sharpness;
    session_.console().line(fmt::format("fuzz {}: {} (seed {}; elements: {} exact, {} by a bound, {} unchecked)", name,
                                        stream.counts.describe(), options_.seed, sharpness.exact, sharpness.bounded,
                                        sharpness.unchecked));
    if (stream.counts.skipped > 0) session_.console().line("      the first skip: " + stream.skip_reason);
  }

  Session& session_;
  CampaignOptions options_;
  std::vector<Stream> streams_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace

std::vector<const Kernel*> run_campaign(Session& session, const std::vector<const Kernel*>& kernels,
                                        const CampaignOptions& options) {
  return Campaign(session, kernels, options).run();
}

}  // namespace ulpgate
