// How the MX quantizer's threads share the work.
#pragma once

#include <array>

namespace ulpgate::kernels::sm90 {

// An octet is 8 neighbouring elements. A thread takes `rounds` runs of `run` octets, and loads them all first.
struct QuantShape {
  const char* name;
  int run;
  int rounds;
  int threads;
};

inline constexpr std::array<QuantShape, 12> kQuantShapes{{
    {"r1x1x256", 1, 1, 256},{"r1x2x256", 1, 2, 256},{"r1x4x256", 1, 4, 256},{"r1x2x128", 1, 2, 128},{"r1x4x128", 1, 4, 128},{"r1x2x512", 1, 2, 512},
    {"r2x1x256", 2, 1, 256},{"r2x1x128", 2, 1, 128},{"r2x2x256", 2, 2, 256},{"r2x1x448", 2, 1, 448},{"r4x1x128", 4, 1, 128},{"r4x1x256", 4, 1, 256},
}};

}  // namespace ulpgate::kernels::sm90
