#include "kernels/sm90/gemm/planner.hpp"

#include <cmath>
#include <limits>

#include "kernels/common/tuning/dispatch.hpp"

namespace ulpgate::kernels::sm90 {
namespace {

// The two estimates are in microseconds. Their constants are fitted to every config on 73 shapes, with
// M from 1 to 1024; docs/kernels.md gives its quality. Both kernels' time goes by the instructions that an SM issues.

double tile_count(const GemmConfig& config, const GemmArguments& arguments) {
  return static_cast<double>(ceil_div<int64_t>(arguments.m, config.tile().tokens)) *
         static_cast<double>(ceil_div<int64_t>(arguments.n, config.tile().rows));
}

double direct_us(const GemmConfig& config, const GemmArguments& arguments, int sm_count) {
  const DirectShape& shape = kDirectShapes.at(config.shape);
  const double passes = shape.is_lean ? 1 : 1.56 * static_cast<double>(ceil_div<int64_t>(arguments.k, 512));
  const double block_us = passes * (0.018 + 0.006 * shape.tokens + 0.01175 * shape.rows);
  return 1.77 + std::ceil(tile_count(config, arguments) / sm_count) * block_us;
}

double tiled_us(const GemmConfig& config, const GemmArguments& arguments, int sm_count) {
  // A cluster must lie within one group of SMs, so some are left over. By cluster size, from 1.
  constexpr std::array kUsableShare{1.0, 1.0, 0.95, 0.91, 0.83, 0.82, 0.79, 0.9};
  const TiledShape& shape = kTiledShapes.at(config.shape);
  const double blocks_on_sm =
      std::ceil(tile_count(config, arguments) * config.splits / (sm_count * kUsableShare.at(config.splits - 1)));
  const double waves = std::ceil(blocks_on_sm / shape.blocks_per_sm);
  const auto stages = static_cast<double>(ceil_div<int64_t>(ceil_div<int64_t>(arguments.k, 256), config.splits));
  const double kilo_sums = shape.tokens * shape.rows / 1024.0;

  const double stage_us = 0.00378 * shape.rows + 0.003 * shape.tokens + 0.064 * kilo_sums;
  const double exchange_us = config.splits == 1 ? 0 : 0.079 + 0.09 * kilo_sums * (1 - 1.0 / config.splits);
  const double wave_us = 0.657 + 0.115 * stages + exchange_us + 0.068 * kilo_sums;
  return 1.29 + blocks_on_sm * stages * stage_us + waves * wave_us;
}

}  // namespace

GemmConfig::Tile GemmConfig::tile() const {
  if (method == GemmMethod::kDirect) return {kDirectShapes.at(shape).tokens, kDirectShapes.at(shape).rows};
  if (method == GemmMethod::kTiled) return {kTiledShapes.at(shape).tokens, kTiledShapes.at(shape).rows};
  return {1, kSimpleRows};
}

std::string GemmConfig::name() const {
  if (method == GemmMethod::kSimple) return "simple";
  const std::string size = std::to_string(tile().tokens) + "x" + std::to_string(tile().rows);
  if (method == GemmMethod::kTiled) return "tiled_" + size + "_k" + std::to_string(splits);
  return kDirectShapes.at(shape).is_lean ? "direct_" + size : "direct_any";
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
  return method == GemmMethod::kTiled ||
         (arguments.k <= 512 && arguments.n < 1 << 23 && stride < int64_t{1} << 32 && is_carry(arguments.rule));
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

GemmConfig choose_gemm_config(const GemmArguments& arguments, int sm_count) {
  if (const auto tuned = tuned_config("sm90", arguments, gemm_configs())) return *tuned;
  GemmConfig best;
  double least_us = std::numeric_limits<double>::infinity();
  for (const GemmConfig& config : gemm_configs()) {
    if (config.method == GemmMethod::kSimple || !config.takes(arguments)) continue;
    const auto estimate = config.method == GemmMethod::kDirect ? direct_us : tiled_us;
    if (const double us = estimate(config, arguments, sm_count); us < least_us) {
      least_us = us;
      best = config;
    }
  }
  return best;
}

}  // namespace ulpgate::kernels::sm90
