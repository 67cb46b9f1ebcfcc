// Draws cases for a kernel from its operator's contract alone. It knows no operator and no fault by name.
#pragma once

#include <cstdint>
#include <optional>

#include "verify/device/kernel.hpp"

namespace ulpgate {

// After a change to the sizes: moves them to where they agree with one another, and derives the extents anew.
void settle(Case& subject);

// Case number `index` of a campaign. It depends on nothing but these arguments, so shards and reruns agree.
// `size` multiplies the bytes and the arithmetic that a case may cost.
// Gives nothing if the kernel's domain seems to hold no legal case. Call it from one thread only.
std::optional<Case> generate_case(const Kernel& kernel, uint64_t seed, int64_t index, double size = 1);

}  // namespace ulpgate
