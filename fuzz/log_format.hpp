// A campaign's log: one JSON object on each line. It is a stored format, which docs/campaigns.md describes.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fuzz/tally.hpp"

namespace ulpgate {

inline constexpr int kLogVersion = 1;

struct LoggedKernel {
  KernelSummary summary;
  std::string library;  // the hash of its file
};

// The first line. It holds all that decides which cases are drawn and how they are judged.
struct LogHeader {
  std::map<std::string, std::string> build;  // "program", "tolerances", "device" and "flags"
  std::string device_description;
  uint64_t seed = 1;
  double size = 1;
  int64_t shard = 0;
  int64_t shards = 1;
  std::vector<LoggedKernel> kernels{};

  // Each names the first difference, such as "the seed"; or is empty. Shards of one campaign have none.
  std::string build_difference(const LogHeader& other) const;
  std::string campaign_difference(const LogHeader& other) const;
};

struct Log {
  std::filesystem::path path;
  LogHeader header;
  std::vector<Tally> tallies{};  // for each kernel
  double seconds = 0;            // of all its runs
  bool is_finished = false;      // its last run reached its limit
  uint64_t whole_bytes = 0;      // less a torn last line
};

// Each gives one line, with its newline.
std::string header_line(const LogHeader& header);
std::string start_line();
// The cases from index `from` on. A failure is counted in the very line that holds it.
std::string progress_line(size_t kernel, int64_t from, const Tally& tally, double seconds);
// Replaces an earlier failure by what triage made of it.
std::string triage_line(size_t kernel, int64_t index, const Record& record);
std::string end_line(double seconds);

enum class LogPart : uint8_t { kHeader, kWhole };

// Nothing if its writer was stopped within the first line. Throws InputError, which names the file and the line.
std::optional<Log> read_log(const std::filesystem::path& path, LogPart part = LogPart::kWhole);

}  // namespace ulpgate
