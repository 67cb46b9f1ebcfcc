// One MX block in one lane, which is how the fp4 matrix instructions take it.
#pragma once

#include "kernels/common/mx_format.hpp"
#include "kernels/gfx950/isa/convert.hpp"
#include "kernels/gfx950/isa/lanes.hpp"

namespace ulpgate::kernels::gfx950 {

struct Bf16Block {
  u32x4 octets[4];
};

struct Fp4Block {
  u32x4 codes;
  u32 scale;
};

// value(0) to value(31) as MXFP4, with ties to even.
template <class Value>
ULPGATE_DEVICE Fp4Block quantize_values(Value value, const ScaleRounding& rounding) {
  Fp4Block block{{}, rounding.scale_byte(amax_bits<32>(value))};
  ULPGATE_UNROLL for (int word = 0; word < 4; ++word) {
    block.codes[word] = narrow_to_fp4([&](int i) { return value(8 * word + i); }, block.scale);
  }
  return block;
}

ULPGATE_DEVICE Fp4Block quantize(const Bf16Block& x, const ScaleRounding& rounding) {
  return quantize_values([&](int i) { return bf16_value(x.octets[i / 8], i % 8); }, rounding);
}

// Exact for scales up to 252. The whole wave calls it.
ULPGATE_DEVICE Bf16Block widen(const Fp4Block& x) {
  Bf16Block block;
  if (__builtin_expect(any_lane(x.scale < 2 || x.scale > 252), 0) != 0) {
    ULPGATE_UNROLL for (int word = 0; word < 4; ++word) block.octets[word] = widen_any_fp4(x.codes[word], x.scale);
  } else {
    ULPGATE_UNROLL for (int word = 0; word < 4; ++word) block.octets[word] = widen_normal_fp4(x.codes[word], x.scale);
  }
  return block;
}

}  // namespace ulpgate::kernels::gfx950
