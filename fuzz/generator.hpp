// Draws cases for a kernel from its operator's contract alone. It knows no operator and no fault by name.
#pragma once

#include <cstdint>
#include <optional>

#include "verify/device/kernel.hpp"

namespace ulpgate {

// Case number `index` of a campaign. It depends on nothing but these three, so shards and reruns agree.
// Gives nothing if the kernel's domain seems to hold no legal case. Call it from one thread only.
std::optional<Case> generate_case(const Kernel& kernel, uint64_t seed, int64_t index);

}  // namespace ulpgate
