// The MI355X in numbers, for planners and kernels alike.
#pragma once

#include <cstdint>

namespace ulpgate::kernels::gfx950 {

inline constexpr uint32_t kXcds = 8;
inline constexpr uint32_t kComputeUnits = 256;
inline constexpr uint32_t kLdsBytes = 160 << 10;

// Workgroup w runs on XCD w % 8, and each XCD has its own L2. This renumbers `count` workgroups so that neighbours
// share one. It is a permutation, so no result depends on where workgroups really run.
constexpr uint32_t grouped_by_xcd(uint32_t workgroup, uint32_t count) {
  const uint32_t xcd = workgroup % kXcds;
  const uint32_t longer = count % kXcds;  // the first so many XCDs get one workgroup more
  return xcd * (count / kXcds) + (xcd < longer ? xcd : longer) + workgroup / kXcds;
}

}  // namespace ulpgate::kernels::gfx950
