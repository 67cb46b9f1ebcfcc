// Times a kernel that has passed, beside its floor. docs/performance.md has the method.
#pragma once

#include <variant>

#include "verify/checker.hpp"

namespace ulpgate {

struct Timing {
  double median_us = 0;
  double spread_us = 0;  // the slowest replay less the fastest
  double audit_us = 0;   // of the round that confirms the median
  double floor_us = 0;   // 0 where the device has none
  double bytes = 0;      // the least traffic
  double flops = 0;
  std::string remarks{};  // how the row departs from the method
  Sharpness sharpness{};  // of the check on the timed calls' outputs
};

// A GPU's clocks and launch costs take seconds to settle.
inline constexpr double kFirstWarmUpSeconds = 3;

struct MeasureOptions {
  double warm_up_seconds = 0;
  size_t most_copies = 1024;
  bool is_audited = true;  // as docs/trust.md describes. A time that is published must be.
};

// A failure if a GPU's time with cold caches is under half of what its memory or its arithmetic needs. Only the default
// family is held to that, since others may let a kernel leave inputs unread.
std::optional<Failure> require_possible(const protocol::DeviceInfo& device, const Case& subject, const Timing& timing);

// Gives a verdict instead if the timed calls failed, or could not be set up.
std::variant<Timing, Verdict> measure(Device& device, const Pass& pass, CheckOptions options,
                                      const MeasureOptions& how);

}  // namespace ulpgate
