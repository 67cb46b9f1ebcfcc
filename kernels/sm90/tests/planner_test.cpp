#include "kernels/sm90/gemm/planner.hpp"

#include <gtest/gtest.h>

#include "kernels/common/mx_format.hpp"
#include "reference/formats/layout.hpp"
#include "reference/formats/scale.hpp"

namespace ulpgate::kernels::sm90 {
namespace {

GemmArguments dense(int64_t m, int64_t n, int64_t k) { return {.m = m, .n = n, .k = k, .a_stride = k, .c_stride = n}; }
std::string choice(const GemmArguments& arguments) { return choose_gemm_config(arguments, 132).name(); }

TEST(Planner, ChoosesTheMeasuredBest) {
  EXPECT_EQ(choice(dense(32, 2880, 512)), "short_16x64");  // from tuning.txt, as is the next
  EXPECT_EQ(choice(dense(16, 2112, 7168)), "streamed_16x64_k4");
  EXPECT_EQ(choice(dense(32, 7168, 2048)), "tiled_32x128_k2");
  EXPECT_EQ(choice(dense(2048, 5120, 2880)), "twopass_128x128_k1");
}

TEST(Planner, AsksOnlyForTheMemoryThatAConfigUses) {
  const GemmArguments few = dense(16, 2112, 7168);
  EXPECT_EQ(choose_gemm_config(few, 132).workspace_bytes(few), 0);
  EXPECT_EQ(choose_gemm_config(few, 132).state_bytes(few), 33 * 8 * kMailboxBytes);

  const GemmArguments many = dense(2000, 5120, 2880);
  const GemmConfig config = choose_gemm_config(many, 132);
  EXPECT_EQ(config.workspace_bytes(many), 2048 * 2944 * 2);
  EXPECT_EQ(config.state_bytes(many), 0);
  // More tokens take turns in the same workspace.
  const GemmArguments most = dense(1 << 30, 5120, 4096);
  EXPECT_EQ(config.tokens_at_once(most), 8192);
  EXPECT_EQ(config.workspace_bytes(most), 64 << 20);
  const GemmArguments longest = dense(2048, 5120, 1 << 20);
  EXPECT_EQ(choose_gemm_config(longest, 132).workspace_bytes(longest), 0);
}

TEST(Planner, NoConfigMakesMorePartialSumsThanTheProfileAllows) {
  for (const GemmConfig& config : gemm_configs()) {
    if (config.method == GemmMethod::kSimple || config.method == GemmMethod::kDirect) continue;
    const int teams = config.method == GemmMethod::kTiled ? kTiledShapes.at(config.shape).teams : 4;
    EXPECT_LE(teams * config.splits, 16) << config.name();
  }
}

TEST(Planner, FallsBackOnlyAsFarAsItMust) {
  GemmArguments arguments = dense(4, 2880, 512);
  arguments.rule = ScaleRule::kFloor;
  EXPECT_EQ(choose_gemm_config(arguments, 132).method, GemmMethod::kTiled);
  arguments.a_stride = 513;
  EXPECT_EQ(choice(arguments), "direct_any");
  alignas(16) const char weights[2] = {};
  arguments.b = &weights[1];
  EXPECT_EQ(choice(arguments), "simple");
  EXPECT_EQ(choice(dense(4, 16, 0)), "direct_any");
  EXPECT_EQ(choose_gemm_config(dense(2147483647, 2147483632, 2147483584), 132).method, GemmMethod::kTiled);
}

// The kernels have their own account of the formats, and what of it runs on the host is checked without a GPU.
TEST(MxFormat, ScaleRulesAgreeWithTheReferenceOnEveryBf16) {
  using Theirs = formats::ScaleRule;
  constexpr std::array kRules{Theirs::kEven, Theirs::kFloor, Theirs::kRceil, Theirs::kCeil, Theirs::kNearest};
  for (size_t format = 0; format < 6; ++format) {
    for (size_t rule = 0; rule < (format == 0 ? 5U : 4U); ++rule) {
      const ScaleRounding rounding(static_cast<ScaleRule>(rule), static_cast<CodeFormat>(format));
      for (uint32_t bits = 0; bits < 0x8000; ++bits) {
        ASSERT_EQ(rounding.scale_byte(bits << 16),
                  choose_scale(*formats::kByteFormats.at(format), kRules.at(rule), formats::bf16_to_float(bits)));
      }
    }
  }
}

TEST(MxFormat, TheScaleLayoutAgreesWithTheReference) {
  const formats::Layout layout{formats::LayoutKind::kScaleE8m0, 300, 90};
  ASSERT_EQ(shuffled_scale_words(300, 90) * 4, layout.shuffled_bytes());
  for (int64_t offset = 0; offset < layout.shuffled_bytes(); ++offset) {
    const ScaleWord word(offset / 4, 12);
    ASSERT_EQ(layout.offset(word.row_of(offset % 4), word.block_of(offset % 4)), offset);
    ASSERT_EQ(shuffled_scale_offset(word.row_of(offset % 4), word.block_of(offset % 4), 12), offset);
  }
}

}  // namespace
}  // namespace ulpgate::kernels::sm90
