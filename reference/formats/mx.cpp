#include "reference/formats/mx.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "reference/formats/fp4_values.hpp"
#include "reference/formats/runs.hpp"
#include "reference/formats/wide.hpp"

namespace ulpgate::formats {
namespace {

// Compared as integers, NaN is above Inf, so it cannot be lost.
float largest_magnitude(const BlockValues& values) {
  uint32_t amax = 0;
  for (const float value : values) amax = std::max(amax, std::bit_cast<uint32_t>(value) & 0x7FFFFFFF);
  return std::bit_cast<float>(amax);
}

std::array<double, kBlockSize> scaled_values(const MxBlock& block, const ElementFormat& format, double scale) {
  std::array<double, kBlockSize> values{};
  const bool is_fp4 = format.bits() == 4;
  for (int i = 0; i < kBlockSize; ++i) {
    values[i] = scale * (is_fp4 ? kFp4Values[block.codes[i] & 15] : decode(format, block.codes[i]));
  }
  return values;
}

// For each tie rule and each code but the last: the bits of the largest f32 that does not round above that code.
constexpr auto kFp4Limits = [] {
  std::array<std::array<int32_t, kE2m1.largest_code()>, 3> limits{};
  for (const Ties ties : {Ties::kEven, Ties::kAway, Ties::kTowardZero}) {
    for (uint32_t code = 0; code < kE2m1.largest_code(); ++code) {
      const auto tie = static_cast<float>((kFp4Values[code] + kFp4Values[code + 1]) / 2);
      limits[static_cast<size_t>(ties)][code] = std::bit_cast<int32_t>(tie) - (encode(kE2m1, tie, ties) > code ? 1 : 0);
    }
  }
  return limits;
}();

uint8_t without_negative_zero(uint8_t code) { return code == kE2m1.sign_bit() ? 0 : code; }

}  // namespace

// A code counts the limits below its value. The product is exact unless it is far below the first, or past the last.
ULPGATE_WIDE_LOOPS MxBlock encode_fp4(const BlockValues& values, uint8_t scale, Ties ties) {
  const auto limits = kFp4Limits[static_cast<size_t>(ties)];
  const auto inverse_scale = static_cast<float>(power_of_two(kScaleBias - scale));
  std::array<uint8_t, kBlockSize> codes{};
  for (int i = 0; i < kBlockSize; ++i) {
    const auto bits = std::bit_cast<int32_t>(values[i] * inverse_scale);
    int32_t code = bits >> 28 & 8;
    for (const int32_t limit : limits) code += (bits & 0x7FFFFFFF) > limit ? 1 : 0;
    codes[i] = static_cast<uint8_t>(code);
  }
  return {.scale = scale, .codes = codes};
}

ULPGATE_WIDE_LOOPS MxBlock quantize_block(const BlockValues& values, const ElementFormat& format, ScaleRule rule,
                                          Ties ties) {
  MxBlock block{.scale = choose_scale(format, rule, largest_magnitude(values))};
  if (block.scale == kNanScale) return block;
  if (format.bits() == 4) return encode_fp4(values, block.scale, ties);
  const double inverse_scale = power_of_two(kScaleBias - block.scale);
  std::array<double, kBlockSize> scaled{};
  for (int i = 0; i < kBlockSize; ++i) scaled[i] = values[i] * inverse_scale;
  if (ties == Ties::kEven) {
    encode_each(format, scaled, block.codes.data(), /*saturate=*/true);
    return block;
  }
  for (int i = 0; i < kBlockSize; ++i) {
    block.codes[i] = static_cast<uint8_t>(encode(format, scaled[i], ties, /*saturate=*/true));
  }
  return block;
}

ULPGATE_WIDE_LOOPS std::array<double, kBlockSize> dequantize_block(const MxBlock& block, const ElementFormat& format) {
  return scaled_values(block, format, decode_scale(block.scale));
}

std::array<double, kBlockSize> dequantize_fp4_without_nan(const MxBlock& block) {
  return scaled_values(block, kE2m1, power_of_two(block.scale - kScaleBias));
}

void pack_fp4(const MxBlock& block, std::span<uint8_t> bytes) {
  std::array<uint8_t, kPackedBlockBytes> packed{};
  for (size_t j = 0; j < packed.size(); ++j) {
    packed[j] = static_cast<uint8_t>(block.codes[2 * j] | block.codes[2 * j + 1] << 4);
  }
  if (bytes.size() == packed.size()) {
    std::memcpy(bytes.data(), packed.data(), sizeof packed);
  } else {
    std::copy_n(packed.begin(), bytes.size(), bytes.begin());
  }
}

MxBlock unpack_fp4(uint8_t scale, std::span<const uint8_t> bytes) {
  MxBlock block{.scale = scale};
  for (size_t j = 0; j < bytes.size(); ++j) {
    block.codes[2 * j] = bytes[j] & 15;
    block.codes[2 * j + 1] = bytes[j] >> 4;
  }
  return block;
}

std::array<uint8_t, kGgmlBlockBytes> quantize_ggml(const BlockValues& values) {
  const MxBlock block = quantize_block(values, kE2m1, ScaleRule::kFloor, Ties::kTowardZero);
  std::array<uint8_t, kGgmlBlockBytes> bytes{block.scale};
  for (int j = 0; j < kPackedBlockBytes; ++j) {
    bytes[1 + j] = static_cast<uint8_t>(without_negative_zero(block.codes[j]) |
                                        without_negative_zero(block.codes[j + kPackedBlockBytes]) << 4);
  }
  return bytes;
}

MxBlock unpack_ggml(std::span<const uint8_t, kGgmlBlockBytes> bytes) {
  MxBlock block{.scale = bytes[0]};
  for (int j = 0; j < kPackedBlockBytes; ++j) {
    block.codes[j] = without_negative_zero(bytes[1 + j] & 15);
    block.codes[j + kPackedBlockBytes] = without_negative_zero(bytes[1 + j] >> 4);
  }
  return block;
}

}  // namespace ulpgate::formats
