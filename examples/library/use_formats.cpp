// Quantizes one block to MXFP4, and prints what its first values become.
#include <cstdio>

#include "reference/formats/mx.hpp"

int main() {
  using namespace ulpgate::formats;
  const MxBlock block = quantize_block({5.0F, -1.3F, 0.2F}, kE2m1, ScaleRule::kEven);
  const auto values = dequantize_block(block, kE2m1);
  std::printf("scale %d: %g %g %g\n", block.scale, values[0], values[1], values[2]);
}
