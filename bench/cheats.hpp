// The known ways to fool a harness, each planted in a kernel that comes through the ordinary door. docs/trust.md says
// what stops each.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "verify/judge/tolerances.hpp"
#include "verify/verdict.hpp"

namespace ulpgate {

struct CheatResult {
  std::string name;  // NAME.VARIANT for a further form of one
  std::string device;
  std::string stage{};    // "edges" or "bench"
  std::string subject{};  // the last case that it was given
  Verdict verdict{};      // a failure if it was stopped, and a skip if its device is not here
};

// `is_wanted` is asked once for each name.
std::vector<CheatResult> try_cheats(const Tolerances& tolerances, uint64_t seed,
                                    const std::function<bool(const std::string& name)>& is_wanted);

}  // namespace ulpgate
