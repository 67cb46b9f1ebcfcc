// Takes each of some kernels through the gate's cases, up to its first failure. It knows nothing of what is planted.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "verify/session.hpp"

namespace ulpgate {

struct Hunt {
  const Kernel* kernel;
  int64_t fuzz_cases;               // the most that it gets
  bool shares_large_cases = false;  // a large case of a suite goes to only one such kernel, which the seed picks
  Counts counts{};
  std::optional<Record> failure{};  // shrunk
};

struct HuntOptions {
  uint64_t seed = 1;
  bool uses_suite = true;  // `edges` and its fitted cases. The contest's suites are left out: they cost the most.
  double size = 1;         // as for generate_case
};

// A kernel gets no case that a gate of it alone would not give it. Kernels that get the same case share its model run.
void hunt(Device& device, const Tolerances& tolerances, std::vector<Hunt>& hunts, const HuntOptions& options,
          Console& console);

}  // namespace ulpgate
