#include "kernels/sm90/moe/planner.hpp"

#include <algorithm>
#include <cmath>

namespace ulpgate::kernels::moe::hopper {
namespace {

constexpr int kMultiprocessors = 132;
// s8 products are at most 96 * 96, so this many of them fit an s32.
constexpr int kLongestS8Sum = 1 << 17;

double expected_chunks(const MoeArguments& arguments, int block_m) {
  const ExpectedLoad load = expected_load(arguments);
  return (load.used_experts - 1) * std::ceil(load.tokens_of_expert / block_m) +
         ceil_div(arguments.routing.tokens, block_m);
}

}  // namespace

Schedule make_schedule(const MoeArguments& arguments, MoeConfig config) {
  Schedule s{};
  s.up_tiles = ceil_div(arguments.width, kUpColumns);
  s.up_steps = ceil_div(arguments.hidden / 32, kStepBlocks);
  s.splits = std::min(config.splits, s.up_steps);
  s.down_tiles = ceil_div(arguments.hidden, kStepRows);
  s.down_steps = ceil_div(arguments.width / 32, kStepBlocks);

  // An item of four steps hides the wait for the next, but each block should still get many.
  const double tiles_of_block = expected_chunks(arguments, config.block_m) * s.down_tiles / kMultiprocessors;
  const int most_run = config.block_m > 48 ? 1 : std::max(4 / s.down_steps, 1);
  s.down_run = 1;
  while (2 * s.down_run <= std::min(most_run, s.down_tiles) && tiles_of_block >= 6 * s.down_run) s.down_run *= 2;
  s.down_items = ceil_div(s.down_tiles, s.down_run);

  // Most of the memory goes to weights, which come from furthest away.
  constexpr int kRingBytes = kSharedBytes - kHeadBytes;
  constexpr int kSlotBytes = kCodeBytes + kScaleBytes;
  s.unit_bytes = config.block_m * kUnitRowBytes;
  s.weight_slots = std::max((kRingBytes - 4 * s.unit_bytes) / kSlotBytes, 3);
  s.token_slots = std::min((kRingBytes - s.weight_slots * kSlotBytes) / s.unit_bytes, kMostSlots);
  s.scales_start = s.weight_slots * kCodeBytes;
  s.units_start = s.weight_slots * kSlotBytes;
  s.in_flight = 2;
  s.tries_s8 = arguments.format.is_mxfp4 && s.splits == 1 && arguments.hidden <= kLongestS8Sum;
  return s;
}

const std::vector<MoeConfig>& configs() {
  static const std::vector<MoeConfig> all = list_moe_configs(kWidths);
  return all;
}

MoeConfig choose_config(const MoeArguments& arguments) {
  // Wide chunks save passes over the busiest expert's weights, and narrow ones leave room for a deeper ring.
  const int tokens = arguments.routing.tokens;
  const double usual = expected_load(arguments).tokens_of_expert;
  const double wanted = std::min<double>(tokens, usual > 24 ? kWidest : 4 * std::sqrt(usual) + 2 * usual);
  const auto* width = std::ranges::find_if(kWidths, [&](int candidate) { return candidate >= wanted; });
  MoeConfig config{.block_m = width == kWidths.end() ? kWidest : *width};

  // Split while half of the blocks would have nothing to do in stage 1.
  const Schedule whole = make_schedule(arguments, config);
  const double items = expected_chunks(arguments, config.block_m) * whole.up_tiles;
  const int most_splits = std::min(config.block_m == kWidths.front() ? kMaxMoeSplits : 2, whole.up_steps / 2);
  while (2 * config.splits <= most_splits && 2 * config.splits * items <= kMultiprocessors * 1.1) config.splits *= 2;
  return config;
}

}  // namespace ulpgate::kernels::moe::hopper
