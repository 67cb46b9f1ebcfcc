// The host planning of route, sort and moe, for both targets.
#include "kernels/common/moe/plan.hpp"

#include <gmock/gmock.h>

#include <set>

#include "kernels/gfx950/moe/planner.hpp"
#include "kernels/sm90/moe/planner.hpp"

namespace ulpgate::kernels::moe {
namespace {

MoeArguments layer(int tokens, int experts, int topk, int hidden, int width) {
  MoeArguments arguments;
  arguments.routing = {.tokens = tokens, .topk = topk, .id_count = experts};
  arguments.experts = experts;
  arguments.hidden = hidden;
  arguments.width = width;
  return arguments;
}

std::vector<MoeArguments> many_layers() {
  std::vector<MoeArguments> all;
  for (const int tokens : {0, 1, 16, 17, 128, 512, 100000}) {
    for (const auto& [experts, topk] : {std::pair{1, 1}, {33, 9}, {257, 9}, {5000, 32}}) {
      for (const auto& [hidden, width] : {std::pair{32, 32}, {2880, 2880}, {7168, 256}, {1 << 18, 96}})
        all.push_back(layer(tokens, experts, topk, hidden, width));
    }
  }
  return all;
}

// Over every way to give `pairs` to `experts`, none of which has more than `tokens`.
int most_chunks(int experts, int pairs, int tokens, int block_m) {
  int most = 0;
  for (int own = 0; experts > 0 && own <= std::min(pairs, tokens); ++own)
    most = std::max(most, ceil_div(own, block_m) + most_chunks(experts - 1, pairs - own, tokens, block_m));
  return most;
}

TEST(MoePlan, TheChunkListHoldsExactlyTheWorstRouting) {
  for (const int tokens : {1, 15, 16, 17, 33, 40}) {
    for (int topk = 1; topk <= 3; ++topk) {
      Arena arena(nullptr);
      EXPECT_EQ(take_chunk_list(arena, layer(tokens, 3, topk, 32, 32), 16).capacity,
                most_chunks(3, tokens * topk, tokens, 16))
          << tokens << " tokens, top " << topk;
    }
  }
}

TEST(MoePlan, CursorsThatDoNotFitSharedMemoryHaveOneSorter) {
  std::vector<std::byte> workspace(1 << 20);
  Arena arena(workspace.data());
  const ChunkList fitting = take_chunk_list(arena, layer(512, kMostSharedIds, 9, 32, 32), 16);
  const ChunkList spilled = take_chunk_list(arena, layer(512, kMostSharedIds + 1, 9, 32, 32), 16);
  EXPECT_EQ(fitting.cursors, nullptr);
  EXPECT_GT(fitting.sorters, 1);
  EXPECT_NE(spilled.cursors, nullptr);
  EXPECT_EQ(spilled.sorters, 1);
}

TEST(MoePlan, AnArenaMeasuresWhatItHandsOut) {
  std::vector<std::byte> workspace(1024);
  Arena real(workspace.data());
  Arena measuring(nullptr);
  EXPECT_EQ(real.take<std::byte>(257), workspace.data());
  EXPECT_EQ(real.take<std::byte>(1), workspace.data() + 512);
  EXPECT_EQ(measuring.take<std::byte>(257), nullptr);
  EXPECT_EQ(measuring.take<std::byte>(1), nullptr);
  EXPECT_EQ(measuring.bytes(), real.bytes());
}

TEST(SortPlan, RangesCoverTheTokensInWholeTiles) {
  for (const MoeArguments& arguments : many_layers()) {
    const Routing& routing = arguments.routing;
    const SortPlan plan = plan_sort({.routing = routing, .length = routing.pairs() + routing.id_count});
    EXPECT_EQ(plan.range_tokens % kSortTile, 0);
    EXPECT_GE(plan.workgroups * plan.range_tokens, routing.tokens);
    EXPECT_TRUE(plan.counted_ranges == 0 || plan.counted_ranges * plan.range_tokens >= routing.tokens);
    EXPECT_GE(2 * plan.search_step, routing.id_count);
  }
}

TEST(MoePlan, BothTargetsChooseAConfigThatTheyDeclare) {
  for (const MoeArguments& arguments : many_layers()) {
    EXPECT_THAT(hopper::configs(), testing::Contains(hopper::choose_config(arguments)));
    EXPECT_THAT(cdna::configs(), testing::Contains(cdna::choose_config(arguments)));
  }
  std::set<std::string> names;
  for (const MoeConfig& config : hopper::configs()) EXPECT_TRUE(names.insert(config.name()).second) << config.name();
}

TEST(MoePlan, FewTokensSplitStageOneAndManyWidenTheChunks) {
  for (const auto choose : {hopper::choose_config, cdna::choose_config}) {
    EXPECT_EQ(choose(layer(1, 257, 9, 7168, 256)), (MoeConfig{16, 8, false}));
    EXPECT_EQ(choose(layer(512, 33, 9, 7168, 2048)).splits, 1);
    EXPECT_GE(choose(layer(512, 33, 9, 7168, 2048)).block_m, 128);
  }
}

void expect_fit(const hopper::Schedule& s) {
  EXPECT_LE(s.tokens_start + s.token_slots * s.token_slot_bytes, hopper::kSharedBytes - hopper::kHeadBytes);
  // The multipliers open a unit before they release the last. A wait for a load must not be a lap behind.
  EXPECT_THAT(s.token_slots, testing::AllOf(testing::Ge(2), testing::Le(hopper::kMostSlots)));
  EXPECT_THAT(s.weight_slots, testing::AllOf(testing::Ge(s.in_flight), testing::Le(hopper::kMostSlots)));
  EXPECT_LE(s.splits, s.up_steps);
  // Only chunks with long runs may alternate with stage 1, and one chunk at least must come before them.
  EXPECT_GE(s.lag, std::max(s.late_chunks, 1));
  for (const hopper::Runs runs : {s.early, s.late}) {
    EXPECT_LE(runs.tiles, hopper::kLongestRun);
    EXPECT_EQ(runs.items, ceil_div(s.down_tiles, runs.tiles));
  }
}

TEST(Sm90MoeSchedule, EveryConfigFitsEveryShape) {
  for (const MoeArguments& arguments : many_layers()) {
    for (const MoeConfig& config : hopper::configs()) expect_fit(hopper::make_schedule(arguments, config));
  }
}

TEST(Sm90MoeSchedule, TriesS8OnlyWhereItsSumsAreWholeAndFit) {
  MoeArguments arguments = layer(16, 33, 9, 7168, 512);
  EXPECT_TRUE(hopper::make_schedule(arguments, {}).tries_s8);
  EXPECT_FALSE(hopper::make_schedule(arguments, {.splits = 2}).tries_s8);
  EXPECT_FALSE(hopper::make_schedule(layer(16, 33, 9, 1 << 18, 512), {}).tries_s8);
  arguments.format.is_mxfp4 = false;
  EXPECT_FALSE(hopper::make_schedule(arguments, {}).tries_s8);
}

}  // namespace
}  // namespace ulpgate::kernels::moe
