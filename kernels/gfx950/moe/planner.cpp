// Nothing here is fitted to times, since none were measured. The rules follow from the chip's sizes.
#include "kernels/gfx950/moe/planner.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/common/tuning/dispatch.hpp"
#include "kernels/gfx950/chip.hpp"

namespace ulpgate::kernels::moe::cdna {

const std::vector<MoeConfig>& configs() {
  static const std::vector<MoeConfig> all = list_moe_configs(kBlockMs);
  return all;
}

MoeConfig choose_config(const MoeArguments& arguments) {
  if (const auto tuned = tuned_config("gfx950", arguments, configs())) return *tuned;

  // Nearly every routed expert should be one chunk, so that its weights are read once.
  const double usual = expected_load(arguments).tokens_of_expert;
  MoeConfig config{
      .block_m = first_holding(kBlockMs, std::min<double>(arguments.routing.tokens, usual + 3 * std::sqrt(usual)))};

  // Split until each SIMD has two waves, while a wave keeps four steps.
  constexpr int kWantedWaves = 2 * 4 * gfx950::kComputeUnits;
  const double waves = expected_chunks(arguments, config.block_m) * arguments.width / kGroupRows;
  const int most_splits = std::min(most_splits_at(kBlockMs, config.block_m), arguments.hidden / (4 * kStepBlocks * 32));
  while (2 * config.splits <= most_splits && config.splits * waves < kWantedWaves) config.splits *= 2;

  // Atomics between XCDs leave L2 one at a time. Stored terms are cheaper while the last level of cache holds them.
  constexpr int64_t kCachedTermBytes = 160 << 20;
  const int64_t term_bytes = arguments.routing.pairs() * arguments.hidden * 4;
  config.reduces = arguments.routing.tokens > kBlockMs.front() && term_bytes <= kCachedTermBytes;
  return config;
}

}  // namespace ulpgate::kernels::moe::cdna
