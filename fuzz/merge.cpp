#include "fuzz/merge.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/campaign.hpp"
#include "fuzz/log_file.hpp"
#include "reference/error.hpp"
#include "reference/text.hpp"

namespace ulpgate {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostShardsListed = 8;

struct Shard {
  Tally tally;
  bool is_finished;
};

// One kernel's cases under one seed and size.
struct MergedStream {
  LoggedKernel kernel;
  int64_t namesakes;  // the kernels of that name before it in its logs
  fs::path first_log;
  LogHeader header;  // of that log
  std::map<int64_t, Shard> shards{};
};

std::vector<fs::path> logs_at(const std::string& place) {
  std::error_code ignored;
  if (!fs::is_directory(place, ignored)) return {place};
  std::vector<fs::path> paths = logs_in(place);
  if (paths.empty()) throw InputError(printable(place) + " holds no campaign's log; `fuzz --out DIR` writes them");
  return paths;
}

[[noreturn]] void refuse_pair(const fs::path& first, const fs::path& second, const std::string& why) {
  throw InputError(fmt::format("{} and {} {}; name only the logs that belong together", printable(first.string()),
                               printable(second.string()), why));
}

// Two runs of one shard share their first cases. The longer counts, with each failure that only the other saw.
void add_run(Shard& shard, Shard run) {
  const bool is_longer = std::pair(run.tally.next, run.is_finished) > std::pair(shard.tally.next, shard.is_finished);
  if (is_longer) std::swap(shard, run);
  for (auto& [index, record] : run.tally.failures) {
    const auto [kept, is_new] = shard.tally.failures.try_emplace(index, record);
    if (kept->second.repeat == Repeat::kNotTried) kept->second = record;
    int64_t& counted = shard.tally.passed > 0 ? shard.tally.passed : shard.tally.skipped;
    if (is_new && counted > 0) --counted;
  }
}

class Merger {
 public:
  void add(Log log) {
    const LogHeader& header = log.header;
    if (!streams_.empty()) {
      const std::string difference = streams_.front().header.build_difference(header);
      if (!difference.empty()) refuse_builds(streams_.front(), log, difference);
    }
    if (std::ranges::count(devices_, header.device_description) == 0) devices_.push_back(header.device_description);
    for (size_t i = 0; i < header.kernels.size(); ++i) {
      Shard run{std::move(log.tallies[i]), log.is_finished};
      const auto [shard, is_new] = stream_of(log, i).shards.try_emplace(header.shard, run);
      if (!is_new) add_run(shard->second, std::move(run));
    }
  }

  void record(bool allows_missing, Ledger& ledger, Console& console) const {
    for (const MergedStream& stream : streams_) note_gaps(stream, allows_missing, ledger);
    if (streams_.empty()) return;
    const auto& build = streams_.front().header.build;
    ledger.device = build.contains("device") ? printable(build.at("device")) : "";
    ledger.device_description = join(devices_, ", ");
    console.line("device " + ledger.device + ": " + ledger.device_description);
    std::vector<Tally> tallies;
    for (const MergedStream& stream : streams_) {
      const KernelSummary& kernel = stream.kernel.summary;
      if (std::ranges::count(ledger.kernels, kernel.name, &KernelSummary::name) == 0) ledger.kernels.push_back(kernel);
      Tally& tally = tallies.emplace_back();
      for (const auto& [number, shard] : stream.shards) tally.add(shard.tally);
      for (auto& [index, record] : tally.failures) {
        ledger.mark_if_known(record);
        ledger.add(record);
      }
    }
    for (const FailureGroup& group : ledger.failure_groups()) console.show(*group.lead);
    for (size_t i = 0; i < streams_.size(); ++i) {
      const MergedStream& stream = streams_[i];
      record_tally({stream.kernel.summary.name, stream.header.seed, stream.header.size}, tallies[i], ledger, console);
    }
  }

 private:
  [[noreturn]] static void refuse_builds(const MergedStream& stream, const Log& log, const std::string& difference) {
    refuse_pair(stream.first_log, log.path, "come from different builds: they differ in " + difference);
  }

  MergedStream& stream_of(const Log& log, size_t place) {
    const LogHeader& header = log.header;
    const LoggedKernel& kernel = header.kernels[place];
    const auto is_namesake = [&](const LoggedKernel& other) { return other.summary.name == kernel.summary.name; };
    const int64_t namesakes = std::count_if(header.kernels.data(), &kernel, is_namesake);
    for (MergedStream& stream : streams_) {
      if (!is_namesake(stream.kernel) || stream.namesakes != namesakes) continue;
      if (stream.kernel.library != kernel.library) {
        refuse_builds(stream, log, "the library of " + quote(kernel.summary.name));
      }
      if (stream.header.seed != header.seed || stream.header.size != header.size) continue;
      if (stream.header.shards == header.shards) return stream;
      refuse_pair(stream.first_log, log.path, "cut the same cases into different numbers of shards");
    }
    return streams_.emplace_back(MergedStream{kernel, namesakes, log.path, header});
  }

  // "shard 2 of 4 (seed 1) is"
  static std::string name_shards(const MergedStream& stream, std::vector<std::string> numbers, int64_t count) {
    numbers.resize(std::min(numbers.size(), kMostShardsListed));
    const int64_t more = count - std::ssize(numbers);
    return fmt::format("{} {}{} of {} (seed {}) {}", count > 1 ? "shards" : "shard", join(numbers, ", "),
                       more > 0 ? fmt::format(" and {} more", more) : "", stream.header.shards, stream.header.seed,
                       count > 1 ? "are" : "is");
  }

  static void note_gaps(const MergedStream& stream, bool allows_missing, Ledger& ledger) {
    const auto note = [&](const std::string& text) {
      if (std::ranges::count(ledger.unfinished, text) == 0) ledger.unfinished.push_back(text);
    };
    std::vector<std::string> missing;
    for (int64_t number = 0; number < stream.header.shards && missing.size() < kMostShardsListed; ++number) {
      if (!stream.shards.contains(number)) missing.push_back(std::to_string(number));
    }
    if (!missing.empty()) {
      const std::string text =
          name_shards(stream, missing, stream.header.shards - std::ssize(stream.shards)) + " missing";
      if (!allows_missing) {
        throw InputError(
            fmt::format("{} beside {}; --partial reports on the rest", text, printable(stream.first_log.string())));
      }
      note(text);
    }
    std::vector<std::string> unfinished;
    for (const auto& [number, shard] : stream.shards) {
      if (!shard.is_finished) unfinished.push_back(std::to_string(number));
    }
    if (!unfinished.empty()) note(name_shards(stream, unfinished, std::ssize(unfinished)) + " unfinished");
  }

  std::vector<MergedStream> streams_;
  std::vector<std::string> devices_;
};

}  // namespace

void merge_logs(const std::vector<std::string>& places, bool allows_missing, Ledger& ledger, Console& console) {
  Merger merger;
  for (const std::string& place : places) {
    for (const fs::path& path : logs_at(place)) {
      if (std::optional<Log> log = read_log(path)) merger.add(std::move(*log));
    }
  }
  merger.record(allows_missing, ledger, console);
}

}  // namespace ulpgate
