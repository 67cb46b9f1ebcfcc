#include "verify/workloads/moe/values.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "reference/moe/layer.hpp"
#include "reference/text.hpp"
#include "verify/cases/families.hpp"
#include "verify/cases/gaussian.hpp"
#include "verify/workloads/moe/routings.hpp"

namespace ulpgate::moe {
namespace {

// Weights are N(0, 1) / sqrt(K), quantized with `nearest`, and then changed as the family says.
struct LayerFamily {
  std::string_view name;
  std::string_view tokens;   // the family of x
  int64_t block_spread = 0;  // each block of weights is multiplied by up to 2^this, either way
  int64_t token_exponent = 0;
};

constexpr std::array<LayerFamily, 15> kFamilies{{
    {"normal", "normal"},
    {"outliers", "outliers"},
    {"one_slot", "normal"},  // each token has weight 0 on all slots but one
    {"coarse", "coarse"},
    {"codes", "codes", 2},
    {"ties", "ties"},
    {"thresholds", "thresholds"},
    {"sparse", "sparse"},  // with zero blocks among the weights too
    {"spread", "codes", 6},
    {"saturated", "normal", 0, 6},  // gates past the clamps, and past where exp overflows
    {"rows", "rows"},
    {"scaled", "normal"},  // x far from 1, w1 as far the other way, and w2 far either way
    {"tiny", "tiny"},
    {"nonfinite", "nonfinite"},  // with a NaN scale in one expert too
    {"weights", "normal"},       // each token's routing weights times its own factor, from 2^-30 to 2^8, of either sign
}};

struct WeightRecipe {
  const LayerFamily& family;
  int64_t exponent;
  Random random;
};

void fill_weights(Tensors& inputs, const WeightLayout& layout, const WeightRecipe& recipe) {
  const int64_t experts = layout.codes.rows / layout.expert_rows;
  const auto depth = static_cast<double>(layout.unpadded_blocks * formats::kBlockSize);
  const BlockPool pool(recipe.random.at(0), item_count({experts, layout.unpadded_part_rows, layout.unpadded_blocks}),
                       1 / std::sqrt(depth), formats::ScaleRule::kNearest);
  const std::span<uint8_t> codes = inputs.at(layout.codes_name()).bytes();
  const std::span<uint8_t> scales = inputs.at(layout.scales_name()).bytes();
  const auto bias = inputs.find(layout.prefix + "_bias");
  const int64_t spread = recipe.family.block_spread;
  const bool is_sparse = recipe.family.name == "sparse";
  parallel_for(layout.codes.rows, 1024, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const std::optional<int64_t> unpadded = layout.unpadded_row(row);
      if (!unpadded) continue;
      Random random = recipe.random.at(1).at(row / layout.expert_rows).at(*unpadded);
      if (bias != inputs.end()) bias->second.set_value(row, random.at(0).normal() / 2);
      for (int64_t block = 0; block < layout.unpadded_blocks; ++block) {
        if (is_sparse && random.one_in(3)) continue;
        int64_t scale = pool.draw(random, &codes[layout.codes_offset(row, block)]) + recipe.exponent;
        if (spread > 0) scale += random.between(-spread, spread);
        scales[layout.scale_offset(row, block)] = static_cast<uint8_t>(std::clamp<int64_t>(scale, 0, 254));
      }
    }
  });
  if (Random random = recipe.random.at(2); recipe.family.name == "nonfinite" && experts > 4 && random.one_in(2)) {
    scales[layout.scale_offset(random.between(0, experts - 2) * layout.expert_rows, 0)] = formats::kNanScale;
  }
}

}  // namespace

std::vector<std::string> family_names() { return names_of(kFamilies); }

void fill_layer(Tensors& inputs, const Params& params, const std::string& family_name, uint64_t seed) {
  const LayerFamily& family = *std::ranges::find(kFamilies, family_name, &LayerFamily::name);
  const Random root = Random(seed).at(-2);
  Random choices = root.at(0);
  const bool is_scaled = family.name == "scaled";
  const int64_t opposed = is_scaled ? choices.pick({-100, -60, -20, 20, 60, 100}) : 0;
  const int64_t of_output = is_scaled ? choices.pick({-90, -40, 0, 40, 90}) : 0;

  Tensor& x = inputs.at("x");
  fill_values(x, *find_family(family.tokens), seed, formats::kE2m1);
  if (const int64_t exponent = family.token_exponent + opposed; exponent != 0) {
    for (int64_t i = 0; i < x.size(); ++i)
      x.set_value(i, x.value(i) * formats::power_of_two(static_cast<int>(exponent)));
  }
  fill_weights(inputs, WeightLayout(params, 1), {family, -opposed, root.at(1)});
  fill_weights(inputs, WeightLayout(params, 2), {family, of_output, root.at(2)});

  Tensor& weights = inputs.at("topk_weights");
  fill_routing_weights(weights, params, root.at(3));
  const int64_t topk = weights.columns();
  const int64_t first_slot = choices.between(0, topk - 1);
  for (int64_t pair = 0; family.name == "one_slot" && pair < weights.size(); ++pair) {
    if (pair % topk != (first_slot + pair / topk) % topk) weights.set_value(pair, 0);
  }
  for (int64_t pair = 0; family.name == "weights" && pair < weights.size(); ++pair) {
    const double factor = formats::power_of_two(static_cast<int>(root.at(4).at(pair / topk).between(-30, 8)));
    weights.set_value(pair, weights.value(pair) * (root.at(5).at(pair).one_in(4) ? -factor : factor));
  }
}

}  // namespace ulpgate::moe
