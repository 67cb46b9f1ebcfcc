#include "kernels/sm90/gemm/planner.hpp"

namespace ulpgate::kernels::sm90 {

std::string GemmConfig::name() const {
  const auto tile = [](const auto& of) { return std::to_string(of.tokens) + "x" + std::to_string(of.rows); };
  if (method == GemmMethod::kSimple) return "simple";
  if (method == GemmMethod::kDirect) return "direct_" + tile(kDirectShapes.at(shape));
  return "tiled" + std::to_string(shape) + "_" + tile(kTiledShapes.at(shape)) + "_k" + std::to_string(splits);
}

bool GemmConfig::needs_aligned_a() const {
  return method == GemmMethod::kTiled || (method == GemmMethod::kDirect && kDirectShapes.at(shape).needs_aligned_a);
}

bool GemmConfig::takes(const GemmArguments& arguments) const {
  const int64_t stride_bytes = arguments.a_stride * (arguments.variant == GemmVariant::kA4w4 ? 1 : 2);
  const bool a_is_aligned = is_aligned(arguments.a, 16) && (stride_bytes % 16 == 0 || arguments.m <= 1);
  const bool b_is_aligned = is_aligned(arguments.b, 16) && is_aligned(arguments.b_scale, 8);
  return method == GemmMethod::kSimple || (b_is_aligned && (a_is_aligned || !needs_aligned_a()));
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
