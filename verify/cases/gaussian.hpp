// Normal values drawn from tables, for tensors too large to draw one normal at a time.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "reference/formats/mx.hpp"
#include "verify/cases/random.hpp"

namespace ulpgate {

// An e4m3 code of fill_normal_e4m3 is its value times this. Nothing saturates.
inline constexpr double kE4m3Gain = 64;

// N(0, 1), as little-endian codes. The size is a multiple of 8 bytes.
void fill_normal_bf16(std::span<uint8_t> bytes, Random random);
void fill_normal_e4m3(std::span<uint8_t> bytes, Random random);

// To MXFP4, after rounding to bf16.
formats::MxBlock quantize_from_bf16(std::array<double, formats::kBlockSize> values, formats::ScaleRule rule);

// Quantized blocks of normal values. A draw takes one of them and gives each element a new sign.
class BlockPool {
 public:
  // The pool grows with the number of `draws` that are to come, so that large tensors hold rare blocks too.
  BlockPool(Random random, double draws, double deviation, formats::ScaleRule rule);

  // Writes 16 bytes of packed codes, and returns their scale.
  uint8_t draw(Random& random, uint8_t* codes) const;

 private:
  struct Block {
    std::array<uint8_t, formats::kPackedBlockBytes> codes;
    uint8_t scale;
  };

  std::vector<Block> blocks_;  // a power of two of them
};

}  // namespace ulpgate
