// MX blocks: 32 elements that share one e8m0 scale, and the ways their fp4 codes are packed.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "reference/formats/element.hpp"
#include "reference/formats/scale.hpp"

namespace ulpgate::formats {

inline constexpr int kBlockSize = 32;
inline constexpr int kPackedBlockBytes = 16;
inline constexpr int kGgmlBlockBytes = 17;

// A short last block is filled with zeros.
using BlockValues = std::array<float, kBlockSize>;

struct MxBlock {
  uint8_t scale = 0;
  std::array<uint8_t, kBlockSize> codes{};

  bool operator==(const MxBlock&) const = default;
};

// Under a NaN scale the codes are unspecified; they are 0 here.
MxBlock quantize_block(const BlockValues& values, const ElementFormat& format, ScaleRule rule, Ties ties = Ties::kEven);

// To fp4 under a scale that is given, and is not NaN. Values saturate.
MxBlock encode_fp4(const BlockValues& values, uint8_t scale, Ties ties = Ties::kEven);

// Doubles, since the largest values overflow f32. A NaN scale makes all 32 NaN.
std::array<double, kBlockSize> dequantize_block(const MxBlock& block, const ElementFormat& format);

// Element 2j is the low nibble of byte j. `bytes` may be shorter than a block.
void pack_fp4(const MxBlock& block, std::span<uint8_t> bytes);
MxBlock unpack_fp4(uint8_t scale, std::span<const uint8_t> bytes);

// ggml's block_mxfp4: the scale, then element j and element j + 16 in the low and high nibble of byte 1 + j.
// The rule is floor, ties go toward zero, and there is no -0.
std::array<uint8_t, kGgmlBlockBytes> quantize_ggml(const BlockValues& values);
MxBlock unpack_ggml(std::span<const uint8_t, kGgmlBlockBytes> bytes);

// As ggml and the gpt-oss loader decode fp4: scale 255 is 2^128, not NaN.
std::array<double, kBlockSize> dequantize_fp4_without_nan(const MxBlock& block);

}  // namespace ulpgate::formats
