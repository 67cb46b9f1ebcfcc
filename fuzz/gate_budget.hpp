// What `gate` spends by default. The simulator is thousands of times slower than a GPU, so its gate is smaller.
#pragma once

#include <cstdint>

#include "verify/cases/case.hpp"

namespace ulpgate {

inline constexpr int64_t kDefaultFuzzCases = 2000;  // for each operator
inline constexpr int64_t kSimGateFuzzCases = 100;

inline bool is_too_large_for_sim_gate(const Case& subject) {
  return least_bytes(subject.tensors()) > 16 << 20 || subject.flops() > 4e9;
}

}  // namespace ulpgate
