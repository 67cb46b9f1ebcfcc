#include "kernels/gfx950/gemm/planner.hpp"

#include <gtest/gtest.h>

#include <set>

#include "kernels/gfx950/chip.hpp"

namespace ulpgate::kernels::gfx950 {
namespace {

GemmArguments dense(int64_t m, int64_t n, int64_t k) { return {.m = m, .n = n, .k = k, .a_stride = k, .c_stride = n}; }
std::string choice(const GemmArguments& arguments) { return choose_gemm_config(arguments).name(); }

TEST(Gfx950Planner, SplitsThinShapesAndTilesLargeOnes) {
  EXPECT_EQ(choice(dense(4, 2880, 512)), "direct_16x16");
  EXPECT_EQ(choice(dense(16, 2112, 7168)), "direct_16x64_k7");
  EXPECT_EQ(choice(dense(64, 7168, 2048)), "direct_16x128");
  EXPECT_EQ(choice(dense(256, 3072, 1536)), "direct_32x96");
  EXPECT_EQ(choice(dense(4096, 4096, 4096)), "tiled_128x256");
}

TEST(Gfx950Planner, LeavesBuffersOnlyWhereTheyCannotReach) {
  GemmArguments arguments = dense(4, 2880, 512);
  for (const auto& [stride, name] : {std::pair{513, "any"}, {514, "direct_16x16"}, {1 << 23, "any"}}) {
    arguments.a_stride = stride;
    EXPECT_EQ(choice(arguments), name);
  }
  EXPECT_EQ(choice(dense(1, 16, 1 << 23)), "any");
}

TEST(Gfx950Planner, NoSplitIsEmpty) {
  const GemmConfig config{3, 7};
  for (const auto& [k, used] : {std::pair{0, 1U}, {128, 1U}, {160, 2U}, {1024, 4U}, {7168, 7U}}) {
    EXPECT_EQ(config.used_splits(dense(16, 64, k)), used);
    EXPECT_EQ(config.state_bytes(dense(16, 64, k)), used > 1 ? 16 : 0);
  }
}

TEST(Gfx950Chip, GroupingByXcdIsAPermutationThatKeepsNeighboursTogether) {
  for (uint32_t count = 1; count < 100; ++count) {
    std::set<uint32_t> seen;
    for (uint32_t workgroup = 0; workgroup < count; ++workgroup) seen.insert(grouped_by_xcd(workgroup, count));
    EXPECT_EQ(seen.size(), count);
    EXPECT_EQ(*seen.rbegin(), count - 1);
  }
  EXPECT_EQ(grouped_by_xcd(3 + kXcds, 231), grouped_by_xcd(3, 231) + 1);
}

}  // namespace
}  // namespace ulpgate::kernels::gfx950
