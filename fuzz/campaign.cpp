#include "fuzz/campaign.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "fuzz/pipeline.hpp"

namespace ulpgate {
namespace {

constexpr const char* kStage = "fuzz";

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
    std::vector<Strand> strands;
    for (const Stream& stream : streams_) {
      strands.push_back(
          {stream.kernel, stream.next, session_.is_retired(*stream.kernel) ? 0 : stream.end, options_.shards});
    }
    run_pipeline(session_, strands, {options_.seed, options_.size, options_.seconds, true, options_.workers},
                 [&](Checked checked) { return commit(std::move(checked)); });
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

  Next commit(Checked checked) {
    Stream& stream = streams_[checked.strand];
    const Kernel& kernel = *stream.kernel;
    Verdict& verdict = checked.verdict;
    session_.warn(kernel, checked.warnings);
    stream.counts.add(verdict.outcome());
    if (verdict.outcome() == Outcome::kPassed) stream.sharpness.add(verdict.sharpness);
    if (stream.skip_reason.empty()) stream.skip_reason = verdict.skip_reason;
    if (verdict.failure) {
      session_.record(kStage, kernel, checked.subject, std::move(verdict), session_.is_verbose());
    } else if (session_.is_verbose()) {
      session_.console().show({kStage, kernel.name, checked.subject.line(), verdict});
    }
    show_progress();
    return session_.is_retired(kernel) ? Next::kEndStrand : Next::kGoOn;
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
