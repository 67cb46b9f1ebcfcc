#include "kernels/common/moe/plan.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace ulpgate::kernels::moe {

SortPlan plan_sort(const SortArguments& arguments) {
  constexpr int64_t kMostWorkgroups = 128;
  constexpr int64_t kPlacesOfWorkgroup = 512;
  constexpr int64_t kMostRecountedPairs = 8192;  // beyond this, counting takes longer than another launch
  const Routing& routing = arguments.routing;
  const int64_t tiles = ceil_div<int64_t>(routing.tokens, kSortTile);
  const int64_t workgroups =
      std::clamp<int64_t>(std::max(tiles, arguments.length / kPlacesOfWorkgroup), 1, kMostWorkgroups);
  SortPlan plan{.workgroups = static_cast<int32_t>(workgroups),
                .range_tokens = static_cast<int32_t>(ceil_div(tiles, workgroups) * kSortTile),
                .search_step = static_cast<int32_t>(std::bit_floor<uint32_t>(routing.id_count))};
  if (routing.pairs() > kMostRecountedPairs) plan.counted_ranges = ceil_div(routing.tokens, plan.range_tokens);
  const int64_t spilled_tables = routing.id_count > kMostSharedIds ? kSortTables * workgroups : 0;
  plan.workspace_bytes = sizeof(int32_t) * (plan.counted_ranges + spilled_tables) * routing.id_count;
  return plan;
}

std::string MoeConfig::name() const {
  return (reduces ? "reduce_m" : "atomic_m") + std::to_string(block_m) + "_k" + std::to_string(splits);
}

int first_holding(std::span<const int> block_ms, double tokens) {
  const auto found = std::ranges::find_if(block_ms, [&](int block_m) { return block_m >= tokens; });
  return found == block_ms.end() ? block_ms.back() : *found;
}

std::vector<MoeConfig> list_moe_configs(std::span<const int> block_ms) {
  std::vector<MoeConfig> configs;
  for (const bool reduces : {false, true}) {
    for (const int block_m : block_ms) {
      for (int splits = 1; splits <= most_splits_at(block_ms, block_m); splits *= 2) {
        configs.push_back({block_m, splits, reduces});
      }
    }
  }
  return configs;
}

ChunkList take_chunk_list(Arena& arena, const MoeArguments& arguments, int block_m) {
  const int64_t pairs = arguments.routing.pairs();
  // An expert's first pair opens a chunk, and so does every block_m-th after it.
  const int64_t used = std::min<int64_t>(arguments.experts, pairs);
  const int64_t capacity =
      std::min(used + (pairs - used) / block_m, used * ceil_div<int64_t>(arguments.routing.tokens, block_m));
  ChunkList list{.capacity = static_cast<int32_t>(capacity), .block_m = block_m};
  list.counts = arena.take<ChunkCounts>(1);
  list.chunks = arena.take<Chunk>(capacity);
  list.sorted = arena.take<SortedPair>(pairs);
  if (arguments.routing.id_count > kMostSharedIds) {
    list.cursors = arena.take<int32_t>(arguments.routing.id_count);
  } else {
    list.sorters = static_cast<int32_t>(std::bit_floor<uint64_t>(std::clamp<int64_t>(pairs / 256, 1, 16)));
  }
  return list;
}

float* take_sums(Arena& arena, const MoeArguments& arguments, MoeConfig config) {
  return arena.take<float>((config.reduces ? arguments.routing.pairs() : arguments.routing.tokens) * arguments.hidden);
}

ExpectedLoad expected_load(const MoeArguments& arguments) {
  const Routing& routing = arguments.routing;
  const double share = std::min(1.0, std::max(routing.topk - 1, 1) / std::max(routing.id_count - 1.0, 1.0));
  return {.used_experts = 1 + (arguments.experts - 1) * (1 - std::pow(1 - share, routing.tokens)),
          .tokens_of_expert = share * routing.tokens};
}

double expected_chunks(const MoeArguments& arguments, int block_m) {
  const ExpectedLoad load = expected_load(arguments);
  return (load.used_experts - 1) * std::ceil(load.tokens_of_expert / block_m) +
         ceil_div(arguments.routing.tokens, block_m);
}

}  // namespace ulpgate::kernels::moe
