// Draws cases for a kernel from its operator's contract alone. It knows no operator and no fault by name.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "verify/device/kernel.hpp"

namespace ulpgate {

// Of device memory, from a drawn case's first byte to its last.
inline constexpr double kMostDrawnSpanBytes = 0x1p34;

// After a change to the sizes: moves them to where they agree with one another, and derives the extents anew.
void settle(Case& subject);

// Case number `index` of a campaign. It depends on nothing but these arguments, so shards and reruns agree.
// `size` multiplies the bytes and the arithmetic that a case may cost.
// Gives nothing if the kernel's domain seems to hold no legal case.
std::optional<Case> generate_case(const Kernel& kernel, uint64_t seed, int64_t index, double size = 1);

// The cases of a suite that a kernel does not take, moved into its domain: to its own choices, and up to its multiples.
// So a narrow kernel meets every edge that it has. Those that the suite holds already are left out.
std::vector<Case> fitted_cases(const std::vector<const Kernel*>& kernels, const std::vector<Case>& suite);

}  // namespace ulpgate
