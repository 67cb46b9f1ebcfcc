#include "kernels/sm90/moe/planner.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/common/tuning/dispatch.hpp"

namespace ulpgate::kernels::moe::hopper {
namespace {

constexpr int kMultiprocessors = 132;
// s8 products are at most 96 * 96, so this many of them fit an s32.
constexpr int kLongestS8Sum = 1 << 17;

}  // namespace

Schedule make_schedule(const MoeArguments& arguments, MoeConfig config) {
  Schedule s{};
  s.up_tiles = ceil_div(arguments.width, kUpColumns);
  s.up_steps = ceil_div(arguments.hidden / 32, kStepBlocks);
  s.splits = std::min(config.splits, s.up_steps);
  s.down_tiles = ceil_div(arguments.hidden, kStepRows);
  s.down_steps = ceil_div(arguments.width / 32, kStepBlocks);

  // Long items spread the cost of starting one. The late chunks are enough to even out the blocks' last long items.
  const bool is_narrow = expected_load(arguments).tokens_of_expert <= 24;
  const auto runs_of = [&](int steps) {
    const int tiles = std::clamp(steps / s.down_steps, 1, s.down_tiles);
    return Runs{tiles, ceil_div(s.down_tiles, tiles)};
  };
  const bool has_many_tiles = expected_chunks(arguments, config.block_m) * s.down_tiles >= 16 * kMultiprocessors;
  s.early = runs_of(is_narrow && has_many_tiles ? 14 : 4);
  s.late = runs_of(is_narrow && has_many_tiles ? 4 : 1);
  s.late_chunks = ceil_div(kMultiprocessors, s.early.items);

  // Most of the memory goes to weights, which come from furthest away.
  constexpr int kRingBytes = kSharedBytes - kHeadBytes;
  constexpr int kSlotBytes = kCodeBytes + kScaleBytes;
  s.unit_bytes = config.block_m * kUnitRowBytes;
  s.weight_slots = std::max((kRingBytes - 4 * s.unit_bytes) / kSlotBytes, 3);
  s.token_slots = std::min((kRingBytes - s.weight_slots * kSlotBytes) / s.unit_bytes, kMostSlots);
  s.scales_start = s.weight_slots * kCodeBytes;
  s.units_start = s.weight_slots * kSlotBytes;
  s.in_flight = is_narrow ? 3 : 2;
  s.tries_s8 = arguments.format.is_mxfp4 && s.splits == 1 && arguments.hidden <= kLongestS8Sum;
  return s;
}

const std::vector<MoeConfig>& configs() {
  static const std::vector<MoeConfig> all = list_moe_configs(kWidths);
  return all;
}

MoeConfig choose_config(const MoeArguments& arguments) {
  if (const auto tuned = tuned_config("sm90", arguments, configs())) return *tuned;

  // Wide chunks save passes over the busiest expert's weights, and narrow ones leave room for a deeper ring.
  const int tokens = arguments.routing.tokens;
  const double usual = expected_load(arguments).tokens_of_expert;
  const double wanted = std::min<double>(tokens, usual > 24 ? kWidest : 4 * std::sqrt(usual) + 2 * usual);
  MoeConfig config{.block_m = first_holding(kWidths, wanted)};

  // Split while half of the blocks would have nothing to do in stage 1.
  const Schedule whole = make_schedule(arguments, config);
  const double items = expected_chunks(arguments, config.block_m) * whole.up_tiles;
  const int most_splits = std::min(most_splits_at(kWidths, config.block_m), whole.up_steps / 2);
  while (2 * config.splits <= most_splits && 2 * config.splits * items <= kMultiprocessors * 1.1) config.splits *= 2;
  return config;
}

}  // namespace ulpgate::kernels::moe::hopper
