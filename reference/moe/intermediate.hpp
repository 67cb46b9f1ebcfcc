// R(bf16(h)), the operand of stage 2. Both roundings are step functions, so each value carries how far a kernel's own
// may lie from it.
#pragma once

#include <vector>

#include "reference/moe/layer.hpp"

namespace ulpgate::moe {

struct Intermediate {
  enum class Certainty : uint8_t {
    kExact,
    kBounded,  // a code or a scale may flip
    kVoid,
  };

  // From stage 1. Where `exposed` has a kernel's own intermediate, its valid values stand, and leave no doubt.
  Intermediate(const Layer& layer, const Sums& h, const Tensors& exposed = {});

  OperandBlock block(int64_t pair, int64_t index) const;

  int64_t width;
  std::vector<float> values;  // [pairs, Ip]
  std::vector<float> radii;
  std::vector<Certainty> certainty;  // [pairs]
  // With quantization: h_q and h_scale, and a flag for each block that has no answer.
  Tensor codes;
  Tensor scales;
  std::vector<uint8_t> void_blocks;
};

}  // namespace ulpgate::moe
