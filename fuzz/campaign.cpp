#include "fuzz/campaign.hpp"

#define XXH_INLINE_ALL
#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "fuzz/interrupt.hpp"
#include "fuzz/log_file.hpp"
#include "fuzz/pipeline.hpp"
#include "reference/parallel.hpp"
#include "reference/text.hpp"
#include "verify/io/files.hpp"

namespace ulpgate {
namespace {

namespace fs = std::filesystem;

constexpr const char* kStage = "fuzz";
// Passes are logged after a tenth of this run's time so far: a kill costs little, and a night's log stays small.
constexpr double kLeastLogSeconds = 0.1;
constexpr double kMostLogSeconds = 60;

std::string hash_of_files(const std::vector<fs::path>& paths) {
  uint64_t hash = 0;
  std::vector<char> piece(1 << 16);
  for (const fs::path& path : paths) {
    std::ifstream file = open_for_reading(path);
    while (file.read(piece.data(), std::ssize(piece)).gcount() > 0) hash = XXH64(piece.data(), file.gcount(), hash);
  }
  return fmt::format("{:016x}", hash);
}

LogHeader header_of(const Session& session, const std::vector<const Kernel*>& kernels, const CampaignOptions& options) {
  const DeviceKind& device = session.device().kind();
  std::vector<fs::path> program{"/proc/self/exe", support_folder() / "ulpgate-worker"};
  for (const std::string& module : {device.backend, device.simulator}) {
    if (!module.empty()) program.push_back(support_folder() / module);
  }
  LogHeader header{{{"program", hash_of_files(program)},
                    {"tolerances", options.tolerances.empty() ? "built in" : hash_of_files({options.tolerances})},
                    {"device", device.name},
                    {"flags", printable(options.flags)}},
                   session.ledger().device_description,
                   options.seed,
                   options.size,
                   options.shard,
                   options.shards};
  std::map<std::string, std::string> hashes;
  for (const Kernel* kernel : kernels) {
    const std::string file =
        kernel->library.substr(0, kernel->is_script() ? kernel->library.rfind(':') : std::string::npos);
    if (!hashes.contains(file)) hashes[file] = hash_of_files({file});
    header.kernels.push_back({session.summary(*kernel), hashes[file]});
  }
  return header;
}

// One kernel's part of a campaign.
struct Stream {
  const Kernel* kernel;
  int64_t end;  // index
  Tally logged;
  Tally recent;                                  // since then
  std::map<std::string, std::string> reached{};  // as last noted, since most cases reach nothing new
};

class Campaign {
 public:
  Campaign(Session& session, const std::vector<const Kernel*>& kernels, const CampaignOptions& options)
      : session_(session), options_(options) {
    for (auto kernel = kernels.begin(); kernel != kernels.end(); ++kernel) {
      const int64_t peers = std::ranges::count(kernels, (*kernel)->workload, &Kernel::workload);
      const int64_t place = std::ranges::count(kernels.begin(), kernel, (*kernel)->workload, &Kernel::workload);
      const int64_t end = options.cases / peers + (place < options.cases % peers ? 1 : 0);
      streams_.push_back({*kernel, end, {.next = options.shard}, {.next = options.shard}});
    }
    if (options.log_folder.empty() || kernels.empty()) return;
    log_.emplace(options.log_folder, header_of(session, kernels, options), options.resumes);
  }

  std::vector<const Kernel*> run() {
    try {
      if (log_) restore(log_->opened());
      run_cases();
    } catch (...) {
      close();
      throw;
    }
    close();
    std::vector<const Kernel*> exercised;
    for (const Stream& stream : streams_) {
      if (stream.logged.passed > 0) exercised.push_back(stream.kernel);
    }
    return exercised;
  }

 private:
  double seconds_of_run() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }
  double seconds() const { return seconds_of_run() + (log_ ? log_->opened().seconds : 0); }

  void restore(const Log& log) {
    for (size_t i = 0; i < streams_.size(); ++i) {
      streams_[i].logged = log.tallies[i];
      streams_[i].recent.next = log.tallies[i].next;
      restored_cases_ += log.tallies[i].counts().total();
    }
    session_.console().line(
        fmt::format("log {}{}", printable(log.path.string()),
                    log.whole_bytes > 0 ? fmt::format(": resumed after {} cases", restored_cases_) : ""));
    for (size_t i = 0; i < streams_.size(); ++i) {
      for (const auto& [index, record] : log.tallies[i].failures) file(i, index, parse_case_line(record.line), record);
    }
  }

  WorkerDemand demand_of(const std::vector<Strand>& strands) const {
    const Device& device = session_.device();
    WorkerDemand demand{.device = device.name(), .threads = thread_count(), .workers = options_.workers};
    if (!device.kind().backend.empty() && !device.is_simulated()) {
      demand.gpus = device.name() == device.kind().name ? device.info().count : 1;
      demand.gpu_bytes = static_cast<double>(device.info().memory_bytes);
    }
    for (const Strand& strand : strands) {
      demand.cases +=
          static_cast<double>(std::max<int64_t>(strand.end - strand.first, 0)) / static_cast<double>(strand.step);
      demand.has_scripts = demand.has_scripts || strand.kernel->is_script();
    }
    return demand;
  }

  void run_cases() {
    std::vector<Strand> strands;
    for (const Stream& stream : streams_) {
      const bool has_ended = is_interrupted() || session_.is_retired(*stream.kernel);
      strands.push_back({stream.kernel, stream.logged.next, has_ended ? 0 : stream.end, options_.shards});
    }
    const PipelineOptions pipeline{options_.seed, options_.size, options_.seconds - seconds(), restored_cases_ == 0};
    run_pipeline(session_, strands, seat_workers(demand_of(strands)), pipeline,
                 [&](Checked checked) { return commit(std::move(checked)); });
    write_progress();
    if (is_interrupted()) {
      session_.ledger().unfinished.emplace_back("a signal stopped the campaign; --resume goes on");
    } else if (log_) {
      log_->append(end_line(seconds()));
    }
  }

  Next commit(Checked checked) {
    Stream& stream = streams_[checked.strand];
    const Kernel& kernel = *stream.kernel;
    const Verdict& verdict = checked.verdict;
    const std::string line = checked.subject.line();
    session_.warn(kernel, checked.warnings);
    count(stream, checked, line);
    if (verdict.failure) {
      commit_failure(std::move(checked));
    } else if (session_.is_verbose()) {
      session_.console().show({kStage, kernel.name, line, verdict});
    }
    if (seconds_of_run() >= next_log_seconds_) write_progress();
    show_progress();
    if (is_interrupted()) return Next::kEndAll;
    return session_.is_retired(kernel) ? Next::kEndStrand : Next::kGoOn;
  }

  void count(Stream& stream, const Checked& checked, const std::string& line) const {
    Tally& tally = stream.recent;
    const Verdict& verdict = checked.verdict;
    tally.next = checked.index + options_.shards;
    tally.digest += XXH64(line.data(), line.size(), 0);
    tally.coverage.count(*stream.kernel, checked.subject, verdict);
    for (const auto& [function, marks] : checked.reached) {
      if (std::exchange(stream.reached[function], marks) != marks) tally.coverage.reach({{function, marks}});
    }
    if (verdict.outcome() == Outcome::kPassed) {
      ++tally.passed;
      tally.sharpness.add(verdict.sharpness);
    } else if (verdict.outcome() == Outcome::kSkipped) {
      ++tally.skipped;
      if (tally.skip_reason.empty()) tally.skip_reason = verdict.skip_reason;
    }
  }

  // The log gets a failure before triage, which may take a minute and may never see it again.
  void commit_failure(Checked checked) {
    Stream& stream = streams_[checked.strand];
    Record record = session_.describe(kStage, *stream.kernel, checked.subject, std::move(checked.verdict));
    if (checked.device != session_.device().name()) record.verdict.failure->summary += " (on " + checked.device + ")";
    if (record.is_known()) {
      session_.bar_from_timing(*stream.kernel);
      stream.recent.add_known(record.known_reason + ", config " + checked.subject.config, record);
      return;
    }
    stream.recent.failures.emplace(checked.index, record);
    try {
      write_progress();
    } catch (...) {
      session_.console().show(record);
      session_.ledger().add(record);
      throw;
    }
    file(checked.strand, checked.index, checked.subject, record);
  }

  void file(size_t stream, int64_t index, const Case& subject, const Record& record) {
    const Record& filed = session_.file(*streams_[stream].kernel, subject, record, session_.is_verbose());
    streams_[stream].logged.failures[index] = filed;
    if (log_ && filed.repeat != record.repeat) log_->append(triage_line(stream, index, filed));
  }

  void write_progress() {
    std::string lines;
    for (size_t i = 0; i < streams_.size() && log_; ++i) {
      const Stream& stream = streams_[i];
      if (stream.recent.next > stream.logged.next)
        lines += progress_line(i, stream.logged.next, stream.recent, seconds());
    }
    if (!lines.empty()) log_->append(lines);
    for (Stream& stream : streams_) stream.logged.add(std::exchange(stream.recent, {.next = stream.recent.next}));
    next_log_seconds_ = seconds_of_run() + std::clamp(seconds_of_run() / 10, kLeastLogSeconds, kMostLogSeconds);
  }

  void show_progress() const {
    if (!session_.console().wants_progress()) return;
    Counts all;
    for (const Stream& stream : streams_) {
      all.add(stream.logged.counts());
      all.add(stream.recent.counts());
    }
    session_.console().progress(fmt::format("fuzz: {} in {:.0f} s, {:.0f} a second", all.describe(), seconds(),
                                            static_cast<double>(all.total() - restored_cases_) / seconds_of_run()));
  }

  void close() {
    for (Stream& stream : streams_) {
      stream.logged.add(stream.recent);
      record_tally({stream.kernel->name, options_.seed, options_.size}, stream.logged, session_.ledger(),
                   session_.console());
    }
  }

  Session& session_;
  CampaignOptions options_;
  std::vector<Stream> streams_;
  std::optional<LogFile> log_;
  int64_t restored_cases_ = 0;
  double next_log_seconds_ = kLeastLogSeconds;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace

std::vector<const Kernel*> run_campaign(Session& session, const std::vector<const Kernel*>& kernels,
                                        const CampaignOptions& options) {
  return Campaign(session, kernels, options).run();
}

void record_tally(CampaignSummary campaign, const Tally& tally, Ledger& ledger, Console& console) {
  const std::string& name = campaign.kernel;
  const auto add = [&](int64_t count, const char* what, const Verdict& verdict) {
    if (count == 0) return;
    ledger.add({kStage, name, fmt::format("{} cases {}, seed {}", count, what, campaign.seed), verdict, count});
  };
  for (const auto& [key, record] : tally.known) ledger.add(record);
  add(tally.passed, "passed", {.sharpness = tally.sharpness});
  add(tally.skipped, "skipped", Verdict::skipped("the first: " + tally.skip_reason));
  ledger.coverage[name].add(tally.coverage);
  campaign.cases = tally.counts().total();
  campaign.digest = tally.digest;
  ledger.campaigns.push_back(campaign);

  const Sharpness& sharpness = tally.sharpness;
  console.line(fmt::format("fuzz {}: {} (seed {}; elements: {} exact, {} by a bound, {} unchecked)", name,
                           tally.counts().describe(), campaign.seed, sharpness.exact, sharpness.bounded,
                           sharpness.unchecked));
  if (tally.skipped > 0) console.line("      the first skip: " + tally.skip_reason);
  if (campaign.cases > tally.skipped) console.line("      covered: " + tally.coverage.describe());
}

}  // namespace ulpgate
