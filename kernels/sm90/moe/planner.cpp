#include "kernels/sm90/moe/planner.hpp"

#include <algorithm>
#include <climits>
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
  const double chunks = expected_chunks(arguments, config.block_m);
  const bool has_long_runs = is_narrow && chunks * s.down_tiles >= 16 * kMultiprocessors;
  s.early = runs_of(has_long_runs ? 14 : 8);
  s.late = runs_of(has_long_runs ? 4 : 1);
  s.late_chunks = ceil_div(has_long_runs ? kMultiprocessors : kMultiprocessors * 2 / 3, s.early.items);
  s.has_even_chunks = arguments.routing.tokens <= 16;
  // A chunk's stage 1 has ended a round and a quarter of items later. Wide chunks gain nothing from mixing.
  const int up_items = s.up_tiles * s.splits;
  s.lag = is_narrow ? std::max(ceil_div(kMultiprocessors * 5 / 4, up_items), s.late_chunks) : INT_MAX;

  // Most of the memory goes to weights, which come from furthest away.
  constexpr int kRingBytes = kSharedBytes - kHeadBytes;
  s.token_slot_bytes = std::max(config.block_m, 2 * std::min(config.block_m, kWidestPaired)) * kUnitRowBytes;
  s.weight_slots = std::max((kRingBytes - 3 * s.token_slot_bytes) / kWeightSlotBytes, 3);
  s.tokens_start = s.weight_slots * kWeightSlotBytes;
  s.token_slots = std::min((kRingBytes - s.tokens_start) / s.token_slot_bytes, kMostSlots);
  // Where each block has one item of each stage, the slowest sets the time, and a short queue shares memory evenly.
  const bool is_one_round = s.has_even_chunks && std::abs(chunks * up_items / kMultiprocessors - 0.96) < 0.05;
  s.in_flight = is_one_round ? 1 : is_narrow ? 3 : 2;
  s.warm_steps = arguments.routing.mask == nullptr ? 2 : 0;  // under a mask, an id is not its expert's number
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
  const double wanted =
      std::min<double>(tokens, usual > 40 ? kWidest : std::min(4 * std::sqrt(usual) + 2 * usual, 80.0));
  MoeConfig config{.block_m = first_holding(kWidths, wanted)};

  // Split while half of the blocks would have nothing to do in stage 1.
  const Schedule whole = make_schedule(arguments, config);
  const double items = expected_chunks(arguments, config.block_m) * whole.up_tiles;
  const int most_splits = std::min(most_splits_at(kWidths, config.block_m), whole.up_steps / 2);
  while (2 * config.splits <= most_splits && 2 * config.splits * items <= kMultiprocessors * 1.1) config.splits *= 2;
  return config;
}

}  // namespace ulpgate::kernels::moe::hopper
