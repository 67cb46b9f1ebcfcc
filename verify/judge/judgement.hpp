// The result of holding outputs against expectations.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ulpgate {

enum class FailureKind : uint8_t {
  kExact,
  kBound,
  kNoise,
  kSlope,
  kGuard,  // a write outside the outputs and the workspace
  kInputChanged,
  kNondeterministic,
  kLaunch,     // the kernel returned an error
  kException,  // a Python kernel raised one, or returned the wrong thing
  kDeviceFault,
  kCrash,
  kHang,
  kTiming,  // a time that cannot be true
  // The simulator's findings.
  kOutOfBounds,
  kUndefinedData,
  kMissingWait,
  kLdsRace,
  kWorkgroupRace,
  kStuckBarrier,
  kEndlessLoop,
  kUnsupported,
  kMissed,  // a planted fault that no check saw
};

std::string_view name_of(FailureKind kind);
std::optional<FailureKind> failure_kind_named(std::string_view name);

// Failures that have one cause as far as shrinking goes: a wrong element is wrong under either test.
inline FailureKind group_of(FailureKind kind) { return kind == FailureKind::kBound ? FailureKind::kExact : kind; }

// Where the wrong elements of a tensor lie, with the tensor as a matrix that is cut into cells.
struct Picture {
  std::string tensor{};
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t cell_rows = 1;
  int64_t cell_columns = 1;
  std::vector<std::string> cells{};  // a digit for each: 0 if none of its elements is wrong, up to 9 if all are
};

struct Failure {
  FailureKind kind;
  std::string summary;  // one line
  std::string detail{};
  std::string likely_cause{};
  Picture picture{};
};

// How much a pass proves, counted in elements.
struct Sharpness {
  int64_t exact = 0;
  int64_t bounded = 0;
  int64_t unchecked = 0;
  // Of the bounded elements: the worst-case error over their RMS.
  double mean_bound = 0;
  double widest_bound = 0;
  // The RMS error over the most that the profile predicts, where the noise test applied.
  std::optional<double> noise{};
  bool noise_is_advice = false;  // the inputs are not random, so it was not tested
  // The largest error over its bound, once the output's own rounding is taken off. Above 1 is a failure.
  double used_bound = 0;

  bool is_void() const { return unchecked > 0 && exact + bounded == 0; }
  void add(const Sharpness& other);
  std::string describe() const;
};

enum class NoiseUse : uint8_t { kTest, kAdvice };

struct Judgement {
  std::optional<Failure> failure{};
  Sharpness sharpness{};
};

}  // namespace ulpgate
