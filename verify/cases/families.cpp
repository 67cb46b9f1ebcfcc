#include "verify/cases/families.hpp"

#include <algorithm>
#include <cmath>

#include "verify/cases/gaussian.hpp"

namespace ulpgate {
namespace {

using formats::kBlockSize;
using formats::kPackedBlockBytes;
using enum Pattern;

bool is_weights(const BlockSite& site) { return site.side == Side::kWeights; }

// Activations of one pattern, against weights whose products with them sum exactly.
template <Pattern kActivations, int kSpread>
BlockRecipe against_codes(BlockSite site) {
  return {is_weights(site) ? kCodes : kActivations, site.of_block.between(-kSpread, kSpread)};
}

BlockRecipe opposed(BlockSite site) {
  const int64_t limit = site.of_case.pick({60, 125, 125, 127});
  const int64_t exponent =
      site.of_column.one_in(4) ? site.of_column.pick({-limit, limit}) : site.of_column.between(-limit, limit);
  return {kCodes, is_weights(site) ? -exponent : exponent};
}

// Activations near one end of the range. Each row of weights is at the other end, the same end, or neither.
template <int kLeast, int kMost>
BlockRecipe at_range_end(BlockSite site) {
  if (is_weights(site)) {
    const int64_t distance = site.of_row.between(110, 125);
    const int64_t exponent = site.of_row.pick<int64_t>({-distance - 2, -distance - 2, 0, distance, distance});
    return {kCodes, exponent};
  }
  const Pattern pattern = site.of_row.pick({kBits, kCodes, kThresholds});
  const int64_t exponent = site.of_row.between(kLeast, kMost);
  return {pattern, exponent + site.of_block.between(-1, 1)};
}

BlockRecipe sparse(BlockSite site) {
  const Pattern pattern = site.of_row.one_in(8) ? kZeros : site.of_block.pick({kZeros, kZeros, kOneHot, kCodes});
  return {pattern, site.of_block.between(-3, 3)};
}

BlockRecipe nonfinite(BlockSite site) {
  const bool row_has_one = site.of_row.one_in(is_weights(site) ? 6 : 3);
  return {row_has_one && site.of_row.between(0, site.blocks - 1) == site.block ? kNonFinite : kNormal};
}

BlockRecipe ends(BlockSite site) {
  const int64_t raised = site.of_case.one_in(4) ? 0 : site.blocks - 1;
  return {is_weights(site) ? kCodes : kBits, !is_weights(site) && site.block == raised ? 8 : 0};
}

struct DrawnBlock {
  BlockRecipe recipe;
  std::array<double, kBlockSize> values;  // before the recipe's exponent
};

DrawnBlock draw(const Family& family, uint64_t seed, Side side, int64_t row, int64_t index, int64_t blocks,
                const formats::ElementFormat& stored, const formats::ElementFormat& target) {
  const Random root(seed);
  const Random of_column = root.at(1).at(index);
  const Random of_row = root.at(side == Side::kWeights ? 3 : 2).at(row);
  const Random of_block = of_row.at(index);
  const BlockRecipe recipe = family.recipe({side, root.at(0), of_column, of_row, of_block, index, blocks});
  DrawnBlock block{recipe, draw_block(recipe.pattern, of_block.at(0), stored, target)};
  if (Random channel = of_column.at(0); recipe.outlier_channels && channel.one_in(8)) {
    const int64_t place = channel.between(0, kBlockSize - 1);
    block.values[place] *= static_cast<double>(channel.between(20, 100));
  }
  return block;
}

formats::MxBlock as_mxfp4(const DrawnBlock& drawn) {
  formats::MxBlock block{.scale = formats::kScaleBias};
  const Pattern pattern = drawn.recipe.pattern;
  if (pattern == kCodes || pattern == kPositive || pattern == kOneHot) {
    // Taken as they are, so that blocks whose largest code is small occur too.
    formats::BlockValues values{};
    for (int i = 0; i < kBlockSize; ++i) values[i] = static_cast<float>(drawn.values[i]);
    block = formats::encode_fp4(values, formats::kScaleBias);
  } else {
    block = quantize_from_bf16(drawn.values, formats::ScaleRule::kEven);
  }
  if (block.scale == formats::kNanScale) {
    // Any codes must give NaN here, zeros among them.
    for (int i = 0; i < kBlockSize && drawn.values[0] > 0; ++i) block.codes[i] = i % 16;
  } else if (pattern != kZeros) {
    block.scale = static_cast<uint8_t>(std::clamp<int64_t>(block.scale + drawn.recipe.exponent, 0, 254));
  }
  return block;
}

}  // namespace

const std::vector<Family>& families() {
  static const std::vector<Family> all{
      {"normal", "N(0,1), as in the contest", true, [](BlockSite) { return BlockRecipe{kNormal}; }},
      {"outliers", "one activation channel in 256 is 20 to 100 times the rest", true,
       [](BlockSite site) { return BlockRecipe{kNormal, 0, !is_weights(site)}; }},
      {"coarse", "activations in eighths from -2 to 2, whose sums are exact even unquantized", false,
       against_codes<kEighths, 0>},
      {"codes", "every code alike, and a scale drawn for each block", false, against_codes<kCodes, 2>},
      {"ties", "rounding midpoints and their neighbours", false, against_codes<kTies, 1>},
      {"thresholds", "block maxima on and beside each scale rule's threshold", false, against_codes<kThresholds, 1>},
      {"bits", "full significands over 24 binades", false, against_codes<kBits, 1>},
      {"positive", "large products of one sign", false,
       [](BlockSite site) { return BlockRecipe{kPositive, site.of_block.between(5, 6)}; }},
      {"sparse", "zero rows, zero blocks and one-hot blocks", false, sparse},
      {"zeros", "activations of +0 and -0", false, against_codes<kZeros, 0>},
      {"rows", "each row times its own power of two, up to 2^55 either way", false,
       [](BlockSite site) { return BlockRecipe{kNormal, site.of_row.between(-55, 55)}; }},
      {"wide", "each block times its own power of two, up to 2^20 either way", false,
       [](BlockSite site) { return BlockRecipe{kNormal, site.of_block.between(-20, 20)}; }},
      {"opposed", "scales over the whole range, rising on one operand as they fall on the other", false, opposed},
      {"tiny", "activations around the subnormals, with scale byte 0", false, at_range_end<-136, -118>},
      {"huge", "activations up to the largest finite value", false, at_range_end<112, 127>},
      {"nonfinite", "NaN or Inf at one place in some rows", false, nonfinite, /*finite=*/false},
      {"ends", "the first or the last block of each row is 2^8 times the rest", false, ends},
  };
  return all;
}

const Family* find_family(std::string_view name) {
  const auto found = std::ranges::find(families(), name, &Family::name);
  return found == families().end() ? nullptr : &*found;
}

void fill_values(Tensor& matrix, const Family& family, uint64_t seed, const formats::ElementFormat& target) {
  const formats::ElementFormat& stored = *info(matrix.format()).element;
  const int64_t columns = matrix.columns();
  const int64_t blocks = formats::ceil_div(columns, kBlockSize);
  const double top = largest(stored);
  for_each_block(matrix.rows(), columns, [&](int64_t row, int64_t index) {
    DrawnBlock block = draw(family, seed, Side::kActivations, row, index, blocks, stored, target);
    const double factor = formats::power_of_two(static_cast<int>(block.recipe.exponent));
    const int64_t first = row * columns + index * kBlockSize;
    const int64_t count = std::min<int64_t>(kBlockSize, columns - index * kBlockSize);
    for (double& value : block.values) value = scaled_within(value, factor, top);
    matrix.set_values(first, std::span(block.values).first(count));
    for (int64_t i = 0; block.recipe.pattern == kNonFinite && i < count; ++i) {
      // A negative NaN has all bits set, which breaks rounding tricks on the bits.
      if (std::isnan(block.values[i]) && std::signbit(block.values[i])) matrix.set_code(first + i, ~0U);
    }
  });
}

void fill_mxfp4(Tensor& codes, Tensor& scales, const Family& family, uint64_t seed, Side side) {
  const int64_t blocks = scales.columns();
  for_each_block(scales.rows(), blocks * kBlockSize, [&](int64_t row, int64_t index) {
    const formats::MxBlock block =
        as_mxfp4(draw(family, seed, side, row, index, blocks, formats::kBf16, formats::kE2m1));
    scales.set_code(row * blocks + index, block.scale);
    pack_fp4(block, codes.bytes().subspan((row * blocks + index) * kPackedBlockBytes, kPackedBlockBytes));
  });
}

void fill_bytes(Tensor& tensor, Random random) {
  constexpr int64_t kRun = 1 << 16;
  const std::span<uint8_t> bytes = tensor.bytes();
  parallel_for(std::ssize(bytes), kRun, [&](int64_t begin, int64_t end) {
    Random run = random.at(begin / kRun);
    for (int64_t i = begin; i < end; i += 8) {
      const uint64_t word = run.bits();
      std::memcpy(&bytes[i], &word, std::min<int64_t>(8, end - i));
    }
  });
}

}  // namespace ulpgate
