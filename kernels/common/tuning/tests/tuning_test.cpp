// Tuning tables: their text, and what the planners make of them.
#include <gmock/gmock.h>

#include <fstream>
#include <sstream>

#include "kernels/common/quant/shapes.hpp"
#include "kernels/common/tuning/dispatch.hpp"
#include "kernels/common/tuning/table.hpp"
#include "kernels/gfx950/gemm/planner.hpp"
#include "kernels/gfx950/mla/planner.hpp"
#include "kernels/gfx950/moe/planner.hpp"
#include "kernels/sm90/gemm/planner.hpp"
#include "kernels/sm90/mla/planner.hpp"
#include "kernels/sm90/moe/planner.hpp"

namespace ulpgate::kernels {
namespace {

using testing::HasSubstr;

TEST(TuningTable, ReadsWhatPeopleSaveAndType) {
  const TuningTable table("\xEF\xBB\xBF# \xC2\xB5s\r\n\r\nVersion = 1\r\n\tMine  GEMM config=Wide K = 64 m=4 # x\r");
  ASSERT_NE(table.find("mine", "gemm m=4 k=64"), nullptr);
  EXPECT_EQ(table.find("mine", "gemm m=4 k=64")->config, "wide");
  EXPECT_EQ(table.find("mine", "gemm m=4 k=64 out=f32"), nullptr);
  EXPECT_EQ(table.find("yours", "gemm m=4 k=64"), nullptr);
}

TEST(TuningTable, NamesTheLineOfAMistake) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "line 1: a tuning table starts with"},
           {"\nversion 2", "line 2: it is version 2"},
           {"version 1\na gemm m=4", "line 2: the entry names no config"},
           {"version 1\na gemm m config=x", "line 2: an entry is"},
           {"version 1\na gemm m=4 m=5 config=x", "line 2: 'm' is given twice"},
           {"version 1\na gemm config=\"x\"", "line 2: byte 34"},
           {"version 1\na gemm m=4 config=x\nA gemm m=4 config=y", "line 3: this kernel and shape have an entry"}}) {
    EXPECT_THAT([&] { return TuningTable(text); }, testing::ThrowsMessage<TuningError>(HasSubstr(message)));
  }
}

TEST(TuningTable, AnUpdateChangesOneLine) {
  TuningTable table("version 1\n# why\na gemm m=4 config=x\nb gemm m=4 config=y  # note\n");
  table.set("a", "gemm m=4", "z", "2 us\nb gemm m=9 config=smuggled");
  table.set("c\n", "gemm m=4", "x", "");
  table.erase("b", "gemm m=5");
  EXPECT_EQ(table.text(),
            "version 1\n# why\na gemm m=4 config=z  # 2 us\nb gemm m=4 config=y  # note\nc%0a gemm m=4 config=x\n");
  table.erase("b", "gemm m=4");
  EXPECT_EQ(table.entries().size(), 2U);
}

class Dispatch : public testing::Test {
 protected:
  static void use(const std::string& entries) { use_tuning_table("version 1\n" + entries); }
  void TearDown() override { use(""); }
};

TEST_F(Dispatch, GemmsFollowTheTableWhereTheirShapeAndTargetMatch) {
  GemmArguments gemm{.m = 4, .n = 256, .k = 512, .a_stride = 512, .c_stride = 256};
  const std::string own = sm90::choose_gemm_config(gemm, 132).name();
  use("sm90_gemm gemm m=4 n=256 k=512 config=simple\ngfx950_gemm gemm m=4 n=256 k=512 config=any\n"
      "gfx950_gemm gemm m=4 n=256 k=512 out=f32 config=direct_16x16");
  EXPECT_EQ(sm90::choose_gemm_config(gemm, 132).name(), "simple");
  EXPECT_EQ(gfx950::choose_gemm_config(gemm).name(), "any");
  use("sm90_gemm gemm m=4 n=256 k=512 config=one_that_is_gone");
  EXPECT_EQ(sm90::choose_gemm_config(gemm, 132).name(), own);
  use("sm90_gemm gemm m=4 n=256 k=512 variant=a16w4 config=simple");
  EXPECT_EQ(sm90::choose_gemm_config(gemm, 132).name(), own);
  gemm.variant = GemmVariant::kA16w4;
  EXPECT_EQ(sm90::choose_gemm_config(gemm, 132).name(), "simple");
}

TEST_F(Dispatch, AConfigThatCannotTakeTheArgumentsIsPassedOver) {
  use("gfx950_gemm gemm m=4 n=256 k=512 config=direct_16x16");
  EXPECT_EQ(gfx950::choose_gemm_config({.m = 4, .n = 256, .k = 512, .a_stride = 513}).name(), "any");
}

TEST_F(Dispatch, TheOtherOperatorsFollowItToo) {
  const mla::DecodeArguments decode{.batch = 2, .heads = 16, .q_len = 1, .kv_len = 999, .format = mla::KvFormat::kFp8};
  moe::MoeArguments layer;
  layer.routing = {.tokens = 3, .topk = 2, .id_count = 5};
  layer.experts = 5;
  layer.hidden = 512;
  layer.width = 256;
  layer.format.is_mxfp4 = false;
  const std::string attention = " mla batch=2 heads=16 q_len=1 kv_len=999 page_size=1 kv_dtype=e4m3fn config=";
  const std::string experts = " moe tokens=3 experts=5 topk=2 d_hidden=512 d_expert=256 act_quant=none config=";
  const auto last = [](const auto& configs) { return configs.back().name() + "\n"; };
  use("sm90_mla_fp8" + attention + last(sm90::mla_configs()) + "gfx950_mla" + attention + last(gfx950::mla_configs()) +
      "sm90_moe" + experts + last(moe::hopper::configs()) + "gfx950_moe_a16w4" + experts + last(moe::cdna::configs()) +
      "sm90_quant_mx quant m=1 k=32 config=" + kQuantShapes.back().name);
  EXPECT_EQ(sm90::plan_mla(decode, std::nullopt, 132).schedule.group_rows, sm90::mla_configs().back().group_rows);
  EXPECT_EQ(gfx950::plan_mla(decode, std::nullopt).group_rows, gfx950::mla_configs().back().group_rows);
  EXPECT_EQ(moe::hopper::choose_config(layer), moe::hopper::configs().back());
  EXPECT_EQ(moe::cdna::choose_config(layer), moe::cdna::configs().back());
  EXPECT_EQ(choose_quant_shape("sm90", {.m = 1, .k = 32}), std::ssize(kQuantShapes) - 1);
  EXPECT_EQ(choose_quant_shape("gfx950", {.m = 1, .k = 32}), 0);
}

TEST(BuiltInTuning, NamesOnlyConfigsThatExist) {
  std::map<std::string, std::vector<std::string>> names;  // by target and operator
  const auto add = [&](const char* key, const auto& configs) {
    for (const auto& config : configs) names[key].push_back(config.name());
  };
  add("sm90 gemm", sm90::gemm_configs());
  add("sm90 mla", sm90::mla_configs());
  add("sm90 moe", moe::hopper::configs());
  add("gfx950 gemm", gfx950::gemm_configs());
  add("gfx950 mla", gfx950::mla_configs());
  add("gfx950 moe", moe::cdna::configs());
  for (const QuantShape& shape : kQuantShapes) names["sm90 quant"].emplace_back(shape.name);
  names["gfx950 quant"] = names["sm90 quant"];

  std::stringstream text;
  text << std::ifstream(ULPGATE_SOURCE_DIR "/kernels/tuning.txt").rdbuf();
  const TuningTable table(text.str());
  EXPECT_FALSE(table.entries().empty());
  for (const TuningTable::Entry& entry : table.entries()) {
    const std::string target = entry.kernel.substr(0, entry.kernel.find('_'));
    EXPECT_THAT(names[target + " " + entry.op], testing::Contains(entry.config)) << "line " << entry.line;
  }
}

}  // namespace
}  // namespace ulpgate::kernels
