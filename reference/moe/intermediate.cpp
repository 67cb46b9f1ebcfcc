#include "reference/moe/intermediate.hpp"

#include <algorithm>
#include <cmath>

#include "reference/formats/runs.hpp"

namespace ulpgate::moe {
namespace {

using formats::BlockValues;
using formats::kBlockSize;
using formats::kE2m1;
using formats::kPackedBlockBytes;
using formats::MxBlock;

// Over more scales than this, the hull is simply all that quantizing can do to a value.
constexpr int kMostScalesTried = 4;

// One block of h, in the format that it is quantized from.
struct Ranges {
  Ranges(const Sums& h, int64_t first, const formats::ElementFormat& format) {
    const auto errors = std::span(h.error).subspan(first, kBlockSize);
    const auto rounded = [&](double side, BlockValues& floats) {
      std::array<double, kBlockSize> values;
      for (int i = 0; i < kBlockSize; ++i) values[i] = h.value[first + i];
      for (int i = 0; side != 0 && i < kBlockSize; ++i) values[i] += side * errors[i];
      round_each(format, values);
      for (int i = 0; i < kBlockSize; ++i) floats[i] = static_cast<float>(values[i]);
    };
    rounded(0, nominal);
    rounded(-1, least);
    rounded(1, most);
    is_void = std::ranges::count(errors, HUGE_VALF) > 0;
  }

  // The least and the most scale, both included.
  std::pair<int, int> scales(formats::ScaleRule rule) const {
    float lowest = 0;
    float highest = 0;
    for (int i = 0; i < kBlockSize; ++i) {
      lowest = std::max({lowest, least[i], -most[i]});
      highest = std::max({highest, most[i], -least[i]});
    }
    return {choose_scale(kE2m1, rule, lowest), choose_scale(kE2m1, rule, highest)};
  }

  BlockValues nominal;
  BlockValues least;
  BlockValues most;
  bool is_void = false;
};

// A result never falls as its value rises, so the ends of a range give the ends of its image.
std::array<double, kBlockSize> quantized(const BlockValues& values, int scale, formats::Ties ties) {
  return dequantize_block(encode_fp4(values, static_cast<uint8_t>(scale), ties), kE2m1);
}

// The hull of both ends of each value under every scale that the block can get.
void set_radii(const Layer& layer, formats::ScaleRule rule, const Ranges& ranges, std::span<const float> values,
               std::span<float> radii) {
  if (ranges.least == ranges.most) return;
  const auto [lowest, highest] = ranges.scales(rule);
  std::array<double, kBlockSize> least{};
  std::ranges::copy(values, least.begin());
  std::array<double, kBlockSize> most = least;
  if (highest - lowest >= kMostScalesTried) {
    for (int i = 0; i < kBlockSize; ++i) {
      least[i] = std::min(0.0F, 2 * ranges.least[i]);
      most[i] = std::max(0.0F, 2 * ranges.most[i]);
    }
  } else {
    for (int scale = lowest; scale <= highest; ++scale) {
      const auto lows = quantized(ranges.least, scale, layer.ties);
      const auto highs = quantized(ranges.most, scale, layer.ties);
      for (int i = 0; i < kBlockSize; ++i) {
        least[i] = std::min(least[i], lows[i]);
        most[i] = std::max(most[i], highs[i]);
      }
    }
  }
  for (int i = 0; i < kBlockSize; ++i) {
    const double radius = std::max(most[i] - values[i], values[i] - least[i]);
    radii[i] = radius == 0 ? 0 : rounded_up_error(radius);
  }
}

// The kernel's scale and codes where they are valid. Codes count by value, so either zero will do.
MxBlock accepted(const Layer& layer, formats::ScaleRule rule, const Ranges& ranges, const MxBlock& nominal,
                 const MxBlock& got) {
  const auto [lowest, highest] = ranges.scales(rule);
  if (got.scale < lowest || got.scale > highest) return nominal;
  MxBlock block = got;
  if (got.scale == nominal.scale && got.codes == nominal.codes) return block;
  const auto values = dequantize_block(got, kE2m1);
  const auto lows = quantized(ranges.least, got.scale, layer.ties);
  const auto highs = quantized(ranges.most, got.scale, layer.ties);
  const MxBlock own = encode_fp4(ranges.nominal, got.scale, layer.ties);
  for (int i = 0; i < kBlockSize; ++i) {
    if (values[i] < lows[i] || values[i] > highs[i]) block.codes[i] = own.codes[i];
  }
  return block;
}

void keep_unquantized(Intermediate& result, const Ranges& ranges, int64_t block, const Tensors& exposed) {
  const auto got = exposed.find("h");
  for (int64_t i = 0, at = block * kBlockSize; i < kBlockSize; ++i, ++at) {
    result.values[at] = ranges.nominal[i];
    if (got == exposed.end()) {
      const double radius =
          std::max(double{ranges.most[i]} - ranges.nominal[i], double{ranges.nominal[i]} - ranges.least[i]);
      result.radii[at] = radius == 0 ? 0 : rounded_up_error(radius);
    } else if (const float value = got->second.value(at); value >= ranges.least[i] && value <= ranges.most[i]) {
      result.values[at] = value;
    }
  }
}

void keep_quantized(Intermediate& result, const Layer& layer, formats::ScaleRule rule, const Ranges& ranges,
                    int64_t block, const Tensors& exposed) {
  const auto codes_of = [&](auto& tensor) {
    return tensor.bytes().subspan(block * kPackedBlockBytes, kPackedBlockBytes);
  };
  MxBlock kept = quantize_block(ranges.nominal, kE2m1, rule, layer.ties);
  const bool is_exposed = exposed.contains("h_q") && exposed.contains("h_scale");
  if (is_exposed && !ranges.is_void) {
    kept = accepted(layer, rule, ranges, kept,
                    formats::unpack_fp4(exposed.at("h_scale").bytes()[block], codes_of(exposed.at("h_q"))));
  }
  pack_fp4(kept, codes_of(result.codes));
  result.scales.set_code(block, kept.scale);
  if (ranges.is_void) return;
  const std::span<float> values = std::span(result.values).subspan(block * kBlockSize, kBlockSize);
  std::ranges::transform(dequantize_block(kept, kE2m1), values.begin(),
                         [](double value) { return static_cast<float>(value); });
  if (!is_exposed)
    set_radii(layer, rule, ranges, values, std::span(result.radii).subspan(block * kBlockSize, kBlockSize));
}

}  // namespace

Intermediate::Intermediate(const Layer& layer, const Sums& h, const Tensors& exposed)
    : width(layer.intermediate),
      values(h.value.size()),
      radii(h.value.size()),
      certainty(layer.pairs()),
      void_blocks(h.value.size() / kBlockSize) {
  const int64_t blocks = width / kBlockSize;
  const formats::ElementFormat& format = layer.params.is("h_dtype", "f32") ? formats::kF32 : formats::kBf16;
  if (layer.rule) {
    codes = Tensor(Format::kE2m1Pair, {layer.tokens, layer.topk, width / 2});
    scales = Tensor(Format::kE8m0, {layer.tokens, layer.topk, blocks});
  }
  parallel_for(layer.pairs(), 16, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin * blocks; block < end * blocks; ++block) {
      const Ranges ranges(h, block * kBlockSize, format);
      if (layer.rule) {
        keep_quantized(*this, layer, *layer.rule, ranges, block, exposed);
      } else {
        keep_unquantized(*this, ranges, block, exposed);
      }
      void_blocks[block] = ranges.is_void ? 1 : 0;
      const bool is_exact =
          std::count(&radii[block * kBlockSize], &radii[block * kBlockSize] + kBlockSize, 0.0F) == kBlockSize;
      Certainty& of_pair = certainty[block / blocks];
      of_pair =
          ranges.is_void ? Certainty::kVoid : std::max(of_pair, is_exact ? Certainty::kExact : Certainty::kBounded);
    }
  });
}

OperandBlock Intermediate::block(int64_t pair, int64_t index) const {
  OperandBlock result;
  std::copy_n(&values[pair * width + index * kBlockSize], kBlockSize, result.values.begin());
  if (scales.size() > 0) result.scale_byte = scales.bytes()[pair * (width / kBlockSize) + index];
  return result;
}

}  // namespace ulpgate::moe
