// How the MX quantizer's threads share the work.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/common/tuning/dispatch.hpp"

namespace ulpgate::kernels {

// An octet is 8 neighbouring elements. A thread takes `rounds` runs of `run` octets, and loads them all first.
struct QuantShape {
  const char* name;
  int run;
  int rounds;
  int threads;
  int dense_threads;  // for dense bf16 to MXFP4 with plain scales, where a thread always takes one run of 2
};

inline constexpr std::array<QuantShape, 2> kQuantShapes{{{"short", 2, 1, 128, 448}, {"long", 2, 2, 256, 128}}};

inline int choose_quant_shape(std::string_view target, const QuantArguments& arguments) {
  const std::string tuned = tuned_config_name(target, arguments);
  for (size_t index = 0; index < kQuantShapes.size(); ++index) {
    if (tuned == kQuantShapes.at(index).name) return static_cast<int>(index);
  }
  // A second round of loads pays only once the grid is many waves long.
  return arguments.m * ceil_div<int64_t>(arguments.k, 32) < 1 << 20 ? 0 : 1;
}

}  // namespace ulpgate::kernels
