// The gate between the two stages.
#pragma once

#include "kernels/common/moe/arguments.hpp"
#include "kernels/common/moe/workgroup.cuh"

namespace ulpgate::kernels::moe {

// Within (12 + 2 |alpha g|) u, which allows 5 for the exponential, 2 for the reciprocal, and 4 roundings.
ULPGATE_DEVICE float activate(const Activation& a, float gate, float up) {
#ifdef __HIP__
  const auto cap = [&](float value) { return value > a.limit ? a.limit : value; };
#else
  const auto cap = [&](float value) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(value) : "f"(a.limit));
    return value;
  };
#endif
  const float g = cap(gate);
  return g * fast_reciprocal(1 + fast_exp2(a.slope * g)) * (a.up_offset - cap(-cap(up)));
}

}  // namespace ulpgate::kernels::moe
