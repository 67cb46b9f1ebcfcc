// Takes each of some kernels through the gate's cases, up to its first failure. It knows nothing of what is planted.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "verify/session.hpp"

namespace ulpgate {

struct Hunt {
  const Kernel* kernel;
  int64_t fuzz_cases;  // the most that it gets
  Counts counts{};
  std::optional<Record> failure{};  // shrunk
};

struct HuntOptions {
  uint64_t seed = 1;
  bool uses_suite = true;  // `edges`, before the fuzz cases. The gate's other suites are too large to be of help.
};

// A kernel gets the cases that a gate of it alone would give it. Kernels that get the same case share its model run.
void hunt(Device& device, const Tolerances& tolerances, std::vector<Hunt>& hunts, const HuntOptions& options,
          Console& console);

}  // namespace ulpgate
