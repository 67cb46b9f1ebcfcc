// The command line, parsed. CLI11 stays in one source file, since it is slow to compile.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ulpgate::cli {

enum ExitStatus : uint8_t { kAllPassed = 0, kBadInput = 2 };

struct Options {
  std::string program;
  std::string command;
  std::vector<std::string> cases;

  std::string device;
  std::vector<std::string> ops;
  std::vector<std::string> kernels;
  std::string domain;
  std::string tolerances;
  std::string profile;
  int threads = 0;
  std::string timeout;
  bool exact_allocations = false;
  bool harsh_sums = false;
  bool warn_lds = false;
  int64_t max_failures = 100;
  int64_t require = 1;
  bool verbose = false;
  std::string json;
  std::string junit;
  std::string html;
  std::string markdown;
  std::string known;

  std::vector<std::string> suites;
  std::string corpus;
  std::string tuning;
  std::optional<int64_t> fuzz_cases;
  std::string fuzz_time;
  uint64_t seed = 1;
  double fuzz_size = 1;
  int workers = 0;
  std::optional<std::string> shard;
  bool resume = false;
  std::string out = "ulpgate-out";
  std::vector<std::string> logs;
  bool partial = false;

  std::vector<std::string> only;
  bool fuzz_only = false;

  bool check_files = false;
  std::string output_file;
  std::string outputs;

  std::vector<std::string> simulated_program;
  int64_t max_steps = 0;
};

// Gives nothing after printing the help or the version. Throws InputError.
std::optional<Options> parse_options(int argc, const char* const* argv);

// "90", "90s", "10m", "1.5h" or "250ms", in seconds. Throws InputError, which names `flag`.
double parse_duration(const std::string& flag, const std::string& text);

}  // namespace ulpgate::cli
