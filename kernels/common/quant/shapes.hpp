// How the MX quantizer's threads share the work.
#pragma once

#include <array>
#include <cstdint>

namespace ulpgate::kernels {

// An octet is 8 neighbouring elements. A thread takes `rounds` runs of `run` octets, and loads them all first.
struct QuantShape {
  const char* name;
  int run;
  int rounds;
  int threads;
};

inline constexpr std::array<QuantShape, 2> kQuantShapes{{{"short", 2, 1, 128}, {"long", 2, 2, 256}}};

// A second round of loads pays only once the grid is many waves long.
constexpr int choose_quant_shape(uint64_t mx_blocks) { return mx_blocks < 1 << 20 ? 0 : 1; }

}  // namespace ulpgate::kernels
