#include "kernels/sm90/gemm/planner.hpp"

namespace ulpgate::kernels::sm90 {

GemmConfig::Tile GemmConfig::tile() const {
  if (method == GemmMethod::kDirect) return {kDirectShapes.at(shape).tokens, kDirectShapes.at(shape).rows};
  if (method == GemmMethod::kTiled) return {kTiledShapes.at(shape).tokens, kTiledShapes.at(shape).rows};
  return {1, 8};
}

std::string GemmConfig::name() const {
  const auto tile = [](const auto& of) { return std::to_string(of.tokens) + "x" + std::to_string(of.rows); };
  if (method == GemmMethod::kSimple) return "simple";
  if (method == GemmMethod::kDirect) return "direct_" + tile(kDirectShapes.at(shape));
  return "tiled" + std::to_string(shape) + "_" + tile(kTiledShapes.at(shape)) + "_k" + std::to_string(splits);
}

// The gap counts bytes in a4w4 and bf16 otherwise; 16 of either keep rows aligned.
const char* GemmConfig::domain() const {
  if (method == GemmMethod::kTiled) return "k >= 32 && a_gap % 16 == 0";
  if (method == GemmMethod::kSimple || !kDirectShapes.at(shape).is_lean) return "";
  return "k >= 32 && k <= 512 && n < 8388608 && a_gap % 16 == 0 && a_gap < 2000000000 && rule in even,rceil,ceil";
}

bool GemmConfig::takes(const GemmArguments& arguments) const {
  if (method == GemmMethod::kSimple) return true;
  if (!is_aligned(arguments.b, 16) || !is_aligned(arguments.b_scale, 16)) return false;
  if (method == GemmMethod::kDirect && !kDirectShapes.at(shape).is_lean) return true;
  const int64_t stride = a_stride_bytes(arguments);
  if (arguments.k == 0 || !is_aligned(arguments.a, 16) || stride % 16 != 0) return false;
  return method == GemmMethod::kTiled || (arguments.k <= 512 && arguments.n < 1 << 23 && stride < int64_t{1} << 32 && is_carry(arguments.rule));
}

const std::vector<GemmConfig>& gemm_configs() {
  static const std::vector<GemmConfig> all = [] {
    std::vector<GemmConfig> configs(1);
    for (int shape = 0; shape < std::ssize(kDirectShapes); ++shape) configs.push_back({GemmMethod::kDirect, shape});
    for (int shape = 0; shape < std::ssize(kTiledShapes); ++shape) {
      for (int splits = 1; splits <= kTiledShapes.at(shape).max_splits; ++splits) {
        configs.push_back({GemmMethod::kTiled, shape, splits});
      }
    }
    return configs;
  }();
  return all;
}

GemmConfig choose_gemm_config(const GemmArguments& arguments, int) {
  const GemmConfig fast{GemmMethod::kDirect, 2};
  return fast.takes(arguments) ? fast : GemmConfig{GemmMethod::kDirect, 6};
}

}  // namespace ulpgate::kernels::sm90
