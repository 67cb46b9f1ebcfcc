#include "verify/cases/gaussian.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "reference/formats/runs.hpp"
#include "reference/formats/wide.hpp"

namespace ulpgate {
namespace {

// Half of the entries are the negatives of the others, so the mean is exactly zero.
template <class Code>
std::vector<Code> normal_codes(const formats::ElementFormat& format, double gain) {
  std::vector<Code> codes(size_t{1} << 16);
  Random random(0);
  for (size_t i = 0; i < codes.size(); i += 2) {
    const double value = gain * random.normal();
    codes[i] = static_cast<Code>(encode(format, value));
    codes[i + 1] = static_cast<Code>(encode(format, -value));
  }
  return codes;
}

template <class Code>
void fill_from(const std::vector<Code>& table, std::span<uint8_t> bytes, Random random) {
  for (size_t at = 0; at < bytes.size(); at += 4 * sizeof(Code)) {
    const uint64_t bits = random.bits();
    const std::array codes{table[bits & 0xFFFF], table[bits >> 16 & 0xFFFF], table[bits >> 32 & 0xFFFF],
                           table[bits >> 48]};
    std::memcpy(&bytes[at], codes.data(), sizeof codes);
  }
}

}  // namespace

void fill_normal_bf16(std::span<uint8_t> bytes, Random random) {
  static const auto table = normal_codes<uint16_t>(formats::kBf16, 1);
  fill_from(table, bytes, random);
}

void fill_normal_e4m3(std::span<uint8_t> bytes, Random random) {
  static const auto table = normal_codes<uint8_t>(formats::kE4m3fn, kE4m3Gain);
  fill_from(table, bytes, random);
}

ULPGATE_WIDE_LOOPS formats::MxBlock quantize_from_bf16(std::array<double, formats::kBlockSize> values,
                                                       formats::ScaleRule rule) {
  round_each(formats::kBf16, values);
  formats::BlockValues floats{};
  for (size_t i = 0; i < floats.size(); ++i) floats[i] = static_cast<float>(values[i]);
  return quantize_block(floats, formats::kE2m1, rule);
}

BlockPool::BlockPool(Random random, double draws, double deviation, formats::ScaleRule rule)
    : blocks_(std::bit_floor(static_cast<size_t>(std::clamp(draws / 64, 128.0, 65536.0)))) {
  for (Block& block : blocks_) {
    std::array<double, formats::kBlockSize> values{};
    random.fill_normal(values);
    for (double& value : values) value *= deviation;
    const formats::MxBlock quantized = quantize_from_bf16(values, rule);
    block.scale = quantized.scale;
    pack_fp4(quantized, block.codes);
  }
}

uint8_t BlockPool::draw(Random& random, uint8_t* codes) const {
  constexpr uint64_t kSigns = 0x8888888888888888;
  const Block& block = blocks_[random.bits() & (blocks_.size() - 1)];
  const uint64_t bits = random.bits();
  std::array<uint64_t, 2> words{};
  std::memcpy(words.data(), block.codes.data(), sizeof words);
  words = {words[0] ^ (bits & kSigns), words[1] ^ (bits << 1 & kSigns)};
  std::memcpy(codes, words.data(), sizeof words);
  return block.scale;
}

}  // namespace ulpgate
