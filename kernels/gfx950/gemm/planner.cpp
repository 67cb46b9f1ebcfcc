#include "kernels/gfx950/gemm/planner.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/common/tuning/dispatch.hpp"
#include "kernels/gfx950/chip.hpp"

namespace ulpgate::kernels::gfx950 {
namespace {

// With these, the rows of any tile lie within the 2 GiB that a buffer covers.
constexpr int64_t kMostK = 1 << 22;
constexpr int64_t kMostStrideBytes = (1 << 24) - 1;

// The estimate is in cycles of one compute unit. Rates are AMD's published ones, and latencies are guesses:
// none of this has been fitted to an MI355X.
constexpr double kLoadBytesPerCycle = 64;
constexpr double kLdsBytesPerCycle = 128;
constexpr double kSimds = 4;
constexpr double kQuantizeCycles = 4 * 85;  // for 16 tokens by one step
constexpr double kWidenCycles = 4 * 20;     // for 16 rows by one step
constexpr double kRoundTripCycles = 700;    // to memory; a split adds three: sums out, the counter, sums in

uint32_t step_count(const GemmArguments& arguments) {
  return ceil_div(static_cast<uint32_t>(arguments.k / 32), kStepBlocks);
}

// The fragments whose sums pass between workgroups.
uint64_t shared_fragments(const GemmConfig& config, const GemmArguments& arguments) {
  return config.used_splits(arguments) > 1 ? config.tiles(arguments) * config.shape().fragments() : 0;
}

double step_cycles(const GemmShape& shape, const GemmArguments& arguments) {
  const bool is_bf16 = arguments.variant == GemmVariant::kA16w4;
  const bool has_codes = arguments.variant == GemmVariant::kA4w4;
  const auto tokens = static_cast<double>(std::min<int64_t>(shape.tokens, arguments.m));
  const double bytes = tokens * (has_codes ? 68 : 256) + shape.rows * 68.0;
  double vector_cycles = has_codes ? 0 : kQuantizeCycles * shape.tokens / kFragmentSide;
  if (is_bf16) vector_cycles = kWidenCycles * shape.rows / kFragmentSide;
  const double matrix_cycles = shape.fragments() * (is_bf16 ? 64.0 : 16.0);
  return std::max(bytes / kLoadBytesPerCycle, (vector_cycles + matrix_cycles) / kSimds);
}

double estimated_cycles(const GemmConfig& config, const GemmArguments& arguments) {
  const GemmShape& shape = config.shape();
  const bool is_tiled = shape.method == GemmMethod::kTiled;
  const double steps = config.split_steps(arguments);
  const double steps_of_wave = is_tiled ? steps : std::ceil(steps / shape.waves);
  const double exchange = is_tiled ? 0 : 2.0 * shape.waves * shape.fragments() * kFragmentBytes / kLdsBytesPerCycle;
  const double turns = std::ceil(static_cast<double>(config.tiles(arguments)) * config.splits / kComputeUnits);
  // A wave has two steps' loads in flight. Other workgroups on the compute unit hide that wait, but not the work.
  const double waiting = kRoundTripCycles * (steps_of_wave / 2 + (config.splits > 1 ? 3 : 0));
  return turns * (steps * step_cycles(shape, arguments) + exchange) + waiting;
}

}  // namespace

std::string GemmConfig::name() const {
  if (shape().method == GemmMethod::kAny) return "any";
  return (shape().method == GemmMethod::kTiled ? "tiled_" : "direct_") + std::to_string(shape().tokens) + "x" +
         std::to_string(shape().rows) + (splits > 1 ? "_k" + std::to_string(splits) : "");
}

// The gap counts bytes in a4w4 and bf16 otherwise; 4 of either keep rows aligned to dwords.
const char* GemmConfig::domain() const {
  return shape().method == GemmMethod::kAny ? "" : "k <= 4194304 && a_gap % 4 == 0 && a_gap < 4194304";
}

bool GemmConfig::takes(const GemmArguments& arguments) const {
  const int64_t stride = a_stride_bytes(arguments);
  return shape().method == GemmMethod::kAny || (arguments.k <= kMostK && stride % 4 == 0 && stride <= kMostStrideBytes);
}

uint64_t GemmConfig::tiles(const GemmArguments& arguments) const {
  return ceil_div<uint64_t>(arguments.m, shape().tokens) * ceil_div<uint64_t>(arguments.n, shape().rows);
}

uint32_t GemmConfig::split_steps(const GemmArguments& arguments) const {
  return ceil_div(step_count(arguments), splits);
}

uint32_t GemmConfig::used_splits(const GemmArguments& arguments) const {
  return arguments.k == 0 ? 1 : ceil_div(step_count(arguments), split_steps(arguments));
}

uint64_t GemmConfig::workspace_bytes(const GemmArguments& arguments) const {
  return shared_fragments(*this, arguments) * used_splits(arguments) * kFragmentBytes;
}

uint64_t GemmConfig::state_bytes(const GemmArguments& arguments) const {
  return shared_fragments(*this, arguments) * sizeof(uint32_t);
}

const std::vector<GemmConfig>& gemm_configs() {
  static const std::vector<GemmConfig> all = [] {
    std::vector<GemmConfig> configs;
    for (size_t index = 0; index < kGemmShapes.size(); ++index) {
      for (uint32_t splits = 1; splits <= kGemmShapes.at(index).max_splits; ++splits)
        configs.push_back({index, splits});
    }
    return configs;
  }();
  return all;
}

GemmConfig choose_gemm_config(const GemmArguments& arguments) {
  if (const auto tuned = tuned_config("gfx950", arguments, gemm_configs())) return *tuned;
  GemmConfig best;
  double least_cycles = std::numeric_limits<double>::infinity();
  for (const GemmConfig& config : gemm_configs()) {
    if (config.shape().method == GemmMethod::kAny || !config.takes(arguments)) continue;
    if (const double cycles = estimated_cycles(config, arguments); cycles < least_cycles) {
      least_cycles = cycles;
      best = config;
    }
  }
  return best;
}

}  // namespace ulpgate::kernels::gfx950
