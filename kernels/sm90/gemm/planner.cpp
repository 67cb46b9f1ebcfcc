#include "kernels/sm90/gemm/planner.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "kernels/common/tuning/dispatch.hpp"

namespace ulpgate::kernels::sm90 {
namespace {

constexpr int64_t kMostWorkspaceBytes = 64 << 20;
constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();

// What a config asks of a case, beside aligned rows of A. The bounds on m, n and the gap keep offsets within 32 bits.
struct Limits {
  int64_t m = kNoLimit;
  int64_t n = kNoLimit;
  int64_t k = kNoLimit;
  int64_t k_step = 32;
  int64_t a_gap = kNoLimit;
  bool needs_carry = false;
};

bool is_one_round(const GemmConfig& config) { return kStreamedRounds.at(config.shape) == 1; }

bool is_two_pass(const GemmConfig& config) {
  return config.method == GemmMethod::kTiled && kTiledShapes.at(config.shape).quantizers == 0;
}

// None for the configs that take everything.
std::optional<Limits> limits_of(const GemmConfig& config) {
  if (config.method == GemmMethod::kTiled) {
    const TiledShape& shape = kTiledShapes.at(config.shape);
    return shape.sharers > 1 ? Limits{.k = int64_t{128} * shape.slots * config.splits} : Limits{};
  }
  if (config.method == GemmMethod::kStreamed) {
    const int64_t k = int64_t{512} * kStreamedRounds.at(config.shape) * config.splits;
    return Limits{256, 1 << 18, k, is_one_round(config) ? 512 : 128, 4000000, true};
  }
  if (config.method == GemmMethod::kSimple || !kDirectShapes.at(config.shape).is_lean) return std::nullopt;
  return Limits{.n = (1 << 23) - 1, .k = 512, .a_gap = 2000000000, .needs_carry = true};
}

double tile_count(const GemmConfig& config, const GemmArguments& arguments) {
  return static_cast<double>(ceil_div<int64_t>(arguments.m, config.tile().tokens)) *
         static_cast<double>(ceil_div<int64_t>(arguments.n, config.tile().rows));
}

// What a first pass writes for one tile of tokens.
int64_t operand_bytes(const GemmConfig& config, const GemmArguments& arguments) {
  if (!is_two_pass(config)) return 0;
  return ceil_div<int64_t>(arguments.k, 128) * (config.tile().tokens / 8) * kPieceBytes;
}

// With a very long K, so few tokens would fit at once that most SMs would idle.
bool is_short_of_workspace(const GemmConfig& config, const GemmArguments& arguments) {
  const auto wanted_tiles = ceil_div<int64_t>(std::min<int64_t>(arguments.m, 1024), config.tile().tokens);
  return wanted_tiles * operand_bytes(config, arguments) > kMostWorkspaceBytes;
}

// Microseconds: for the call, for each block that an SM runs, for each of its chunks, and for its sums if all travel.
// They are fitted to times on an H100; docs/kernels.md gives the fit's quality.
struct Cost {
  double call;
  double block;
  double chunk;
  double exchange;
};

constexpr auto kDirectCosts = std::to_array<Cost>({
    {1.363, 0.342, 0, 0},  // direct_8x16
    {1.554, 0.517, 0, 0},  // direct_8x32
    {1.525, 0.805, 0, 0},  // direct_16x32
    {0.698, 1.803, 0, 0},  // direct_16x48
    {0.802, 2.104, 0, 0},  // direct_16x64
    {},                    // direct_any is the last resort
});
constexpr auto kStreamedCosts = std::to_array<Cost>({
    {0.902, 1.794, 0, 0},          // short_16x64
    {1.129, 1.016, 0.192, 1.063},  // streamed_16x64
});
constexpr auto kTiledCosts = std::to_array<Cost>({
    {1.994, 0.161, 0.238, 0.25},   // tiled_16x64
    {0.701, 1.493, 0.386, 0.57},   // tiled_16x128
    {1.134, 1.315, 0.3, 0.719},    // tiled_32x64
    {0.87, 1.551, 0.431, 0.725},   // tiled_32x128
    {0.98, 1.584, 0.629, 0.855},   // tiled_64x128
    {0.841, 1.966, 0.509, 0.672},  // paired_64x128
    {1.015, 1.731, 0.791, 1.128},  // tiled_64x192
    {1.936, 1.443, 0.227, 0},      // twopass_64x64
    {1.988, 1.582, 0.323, 0},      // twopass_128x64
    {1.773, 2.238, 0.581, 0},      // twopass_128x128
    {1.559, 2.741, 0.874, 0},      // twopass_128x192
});
static_assert(kDirectCosts.size() == kDirectShapes.size() && kStreamedCosts.size() == kStreamedRounds.size() &&
              kTiledCosts.size() == kTiledShapes.size());

const Cost& cost_of(const GemmConfig& config) {
  if (config.method == GemmMethod::kDirect) return kDirectCosts.at(config.shape);
  return config.method == GemmMethod::kStreamed ? kStreamedCosts.at(config.shape) : kTiledCosts.at(config.shape);
}

double estimate_us(const GemmConfig& config, const GemmArguments& arguments, int sm_count) {
  // A cluster must lie within one group of SMs, so some are left over. Of 132, by cluster size from 1.
  constexpr std::array kUsableSms{132, 132, 117, 120, 110, 102, 105, 120};
  constexpr double kBytesInUs = 3.2e6;
  const int cluster = config.method == GemmMethod::kTiled ? config.splits * kTiledShapes.at(config.shape).sharers : 1;
  const double blocks_on_sm =
      std::ceil(tile_count(config, arguments) * config.splits * 132 / (sm_count * kUsableSms.at(cluster - 1)));
  const auto chunks = static_cast<double>(ceil_div<int64_t>(ceil_div<int64_t>(arguments.k, 128), config.splits));
  const auto k = static_cast<double>(arguments.k);
  const Cost& cost = cost_of(config);

  const double first_pass_us = is_two_pass(config) ? static_cast<double>(arguments.m) * k * 4 / kBytesInUs : 0;
  const double busy_us = blocks_on_sm * (cost.block + chunks * cost.chunk + cost.exchange * (1 - 1.0 / config.splits));
  const double weights_us = static_cast<double>(arguments.n) * k * 17 / 32 / kBytesInUs;
  // The longer of those two, and somewhat more where they are close.
  return cost.call + first_pass_us + std::sqrt(std::hypot(busy_us * busy_us, weights_us * weights_us));
}

}  // namespace

GemmConfig::Tile GemmConfig::tile() const {
  if (method == GemmMethod::kDirect) return {kDirectShapes.at(shape).tokens, kDirectShapes.at(shape).rows};
  if (method == GemmMethod::kTiled) return {kTiledShapes.at(shape).tokens, kTiledShapes.at(shape).rows};
  if (method == GemmMethod::kStreamed) return {16, 64};
  return {1, kSimpleRows};
}

std::string GemmConfig::name() const {
  if (method == GemmMethod::kSimple) return "simple";
  const std::string size = std::to_string(tile().tokens) + "x" + std::to_string(tile().rows);
  const std::string split_size = size + "_k" + std::to_string(splits);
  if (method == GemmMethod::kDirect) return kDirectShapes.at(shape).is_lean ? "direct_" + size : "direct_any";
  if (method == GemmMethod::kStreamed) return is_one_round(*this) ? "short_" + size : "streamed_" + split_size;
  if (is_two_pass(*this)) return "twopass_" + split_size;
  return (kTiledShapes.at(shape).sharers > 1 ? "paired_" : "tiled_") + split_size;
}

// The gap counts bytes in a4w4 and bf16 otherwise; 16 of either keep rows aligned.
std::string GemmConfig::domain() const {
  const std::optional<Limits> limits = limits_of(*this);
  if (!limits) return "";
  std::string text = "k >= " + std::to_string(limits->k_step) + " && a_gap % 16 == 0";
  if (limits->k_step > 32) text += " && k % " + std::to_string(limits->k_step) + " == 0";
  const auto at_most = [&](const char* name, int64_t most) {
    if (most < kNoLimit) text += std::string(" && ") + name + " <= " + std::to_string(most);
  };
  at_most("m", limits->m);
  at_most("n", limits->n);
  at_most("k", limits->k);
  at_most("a_gap", limits->a_gap);
  return limits->needs_carry ? text + " && rule in even,rceil,ceil" : text;
}

bool GemmConfig::takes(const GemmArguments& arguments) const {
  if (method == GemmMethod::kSimple) return true;
  if (!is_aligned(arguments.b, 16) || !is_aligned(arguments.b_scale, 16)) return false;
  const std::optional<Limits> limits = limits_of(*this);
  if (!limits) return true;
  const int64_t stride = a_stride_bytes(arguments);
  return is_aligned(arguments.a, 16) && stride % 16 == 0 && stride / 2 - arguments.k <= limits->a_gap &&
         arguments.m <= limits->m && arguments.n <= limits->n && arguments.k > 0 && arguments.k <= limits->k &&
         arguments.k % limits->k_step == 0 && (!limits->needs_carry || is_carry(arguments.rule));
}

int64_t GemmConfig::tokens_at_once(const GemmArguments& arguments) const {
  int64_t tiles = 65535;  // the limit of a grid's y and z
  if (const int64_t bytes = operand_bytes(*this, arguments); bytes > 0) {
    tiles = std::clamp<int64_t>(kMostWorkspaceBytes / bytes, 1, tiles);
  }
  return tiles * tile().tokens;
}

size_t GemmConfig::workspace_bytes(const GemmArguments& arguments) const {
  return ceil_div<int64_t>(std::min(arguments.m, tokens_at_once(arguments)), tile().tokens) *
         operand_bytes(*this, arguments);
}

size_t GemmConfig::state_bytes(const GemmArguments& arguments) const {
  if (method != GemmMethod::kStreamed || splits == 1) return 0;
  return static_cast<size_t>(tile_count(*this, arguments)) * (tile().tokens / 8) * (tile().rows / 16) * kMailboxBytes;
}

const std::vector<GemmConfig>& gemm_configs() {
  static const std::vector<GemmConfig> all = [] {
    std::vector<GemmConfig> configs(1);
    for (int shape = 0; shape < std::ssize(kDirectShapes); ++shape) configs.push_back({GemmMethod::kDirect, shape});
    for (int shape = 0; shape < std::ssize(kStreamedRounds); ++shape) {
      const int most_splits = kStreamedRounds.at(shape) == 1 ? 1 : kMostMailSplits;
      for (int splits = 1; splits <= most_splits; ++splits) configs.push_back({GemmMethod::kStreamed, shape, splits});
    }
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
    if (!config.takes(arguments) || is_short_of_workspace(config, arguments)) continue;
    // Those that take everything are a last resort. The later one is the faster.
    if (!limits_of(config)) {
      if (std::isinf(least_us)) best = config;
    } else if (const double us = estimate_us(config, arguments, sm_count); us < least_us) {
      least_us = us;
      best = config;
    }
  }
  return best;
}

}  // namespace ulpgate::kernels::sm90
