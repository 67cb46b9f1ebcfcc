// The sim device: our gfx950 kernels on it, its findings as verdicts, and its counted work.
#include "cli/tests/cli_fixture.hpp"

namespace ulpgate {
namespace {

using nlohmann::json;

class SimDevice : public Cli {
 protected:
  static std::string hip_kernel(const std::string& name, const std::string& arch = "gfx950") {
    return " --device sim --json r.json --kernel " +
           shell_word(ULPGATE_BINARY_DIR "/tests/planted_" + arch + ".so:" + name);
  }

  const std::string small_case = " 'shuffle layout=weight_16x16 rows=32 cols=64'";
};

// The gate runs them under the exact model.
TEST_F(SimDevice, OurGemmsPassUnderTheHarshModel) {
  const std::string flags = " --device sim --accumulation harsh";
  EXPECT_EQ(ulpgate("verify 'gemm m=19 n=80 k=1216 values=wide config=all' 'gemm variant=a16w4 m=7 n=35 k=416 "
                    "config=all' --require 36" +
                    flags),
            0)
      << out << err;
  EXPECT_EQ(ulpgate("fuzz --op gemm --cases 100 --seed 2 --require 80" + flags), 0) << out << err;
}

TEST_F(SimDevice, OnlyTheScaledUnitsProfileAllowsTheHarshModel) {
  const std::string command = "verify --device sim 'gemm m=16 n=64 k=512 values=wide out=f32' --profile f32";
  EXPECT_EQ(ulpgate(command), 0) << out << err;
  EXPECT_EQ(ulpgate(command + " --accumulation harsh"), 1) << out << err;
  EXPECT_THAT(out, HasSubstr("--accumulation=harsh"));
}

TEST_F(SimDevice, TuningKeepsTheCheapestConfigThatNeverFailed) {
  const std::string kept = "# mine\nversion 1\nother gemm m=1 n=1 k=32 config=x\n";
  write_text(path("tuning.txt"), kept);
  const std::string subject = small_case + hip_kernel("with #configs");
  EXPECT_EQ(ulpgate("tune --cases 100" + subject), 1) << out << err;
  const std::string table = read_text(path("tuning.txt"), 1 << 10);
  EXPECT_THAT(table, testing::StartsWith(kept + "with%20%23configs shuffle "));
  EXPECT_THAT(table, HasSubstr(" config=cheap  # "));

  EXPECT_EQ(ulpgate("verify --tuning tuning.txt" + subject), 0) << out << err;
  EXPECT_THAT(out, HasSubstr("config=cheap"));
  ASSERT_EQ(shell("sed -i s/cheap/gone/ tuning.txt"), 0);
  EXPECT_EQ(ulpgate("verify --tuning tuning.txt" + subject), 2);
  EXPECT_THAT(err, HasSubstr("line 4: with #configs: it has no config 'gone'"));

  write_text(path("notes.txt"), "not a table");
  EXPECT_EQ(ulpgate("tune -o notes.txt" + subject), 2);
  EXPECT_THAT(err, HasSubstr("notes.txt, line 1: a tuning table starts with 'version 1'"));
  EXPECT_EQ(read_text(path("notes.txt"), 1 << 10), "not a table");
}

TEST_F(SimDevice, AFindingIsShrunkAndRepeated) {
  EXPECT_EQ(ulpgate("fuzz --cases 30" + hip_kernel("honest")), 0) << out << err;
  ASSERT_EQ(ulpgate("fuzz --cases 30 --max-failures 1" + hip_kernel("reads_past_the_end")), 1) << out << err;
  const json failure = report()["checks"][0]["failure"];
  EXPECT_EQ(failure["kind"], "out-of-bounds");
  EXPECT_THAT(failure["summary"].get<std::string>(), HasSubstr("planted_shuffles.hip:"));
  EXPECT_NE(failure["shrunk_from"], "");
  EXPECT_EQ(shell(failure["repeat"]), 1);
  EXPECT_THAT(out, HasSubstr("out-of-bounds:"));
}

TEST_F(SimDevice, PoisonIsUndefined) {
  ASSERT_EQ(ulpgate("verify" + small_case + hip_kernel("trusts_workspace")), 1) << out << err;
  EXPECT_EQ(report()["checks"][0]["failure"]["kind"], "undefined-data");
}

TEST_F(SimDevice, ARaceInLdsCanBeMadeAWarning) {
  ASSERT_EQ(ulpgate("verify" + small_case + hip_kernel("races_in_lds")), 1) << out << err;
  EXPECT_EQ(report()["checks"][0]["failure"]["kind"], "lds-race");
  EXPECT_EQ(ulpgate("verify --warn-lds" + small_case + hip_kernel("races_in_lds")), 0) << out << err;
  EXPECT_THAT(out, HasSubstr("warning: races_in_lds: lds-race"));
  EXPECT_EQ(ulpgate("verify --warn-lds" + small_case + hip_kernel("reads_past_the_end")), 1);
}

TEST_F(SimDevice, CallsOnTwoStreamsTakeTurns) {
  EXPECT_EQ(ulpgate("verify" + small_case + hip_kernel("shares_scratch")), 1) << out << err;
  EXPECT_THAT(out, HasSubstr("on a second stream"));
}

TEST_F(SimDevice, AGraphIsReplayedAfterOtherCalls) {
  EXPECT_EQ(ulpgate("verify" + small_case + hip_kernel("frees_scratch")), 0) << out << err;
  const std::string crowded = " 'shuffle layout=weight_16x16 rows=32 cols=64 others=40'";
  EXPECT_EQ(ulpgate("verify" + crowded + hip_kernel("honest")), 0) << out << err;
  ASSERT_EQ(ulpgate("verify" + crowded + hip_kernel("frees_scratch")), 1) << out << err;
  EXPECT_THAT(out, HasSubstr("the replay of a captured graph"));
  EXPECT_EQ(shell(report()["checks"][0]["failure"]["repeat"]), 1);
}

TEST_F(SimDevice, AKernelWithStateIsReplayedTwice) {
  EXPECT_EQ(ulpgate("verify" + small_case + hip_kernel("numbers_its_calls")), 1) << out << err;
  EXPECT_THAT(out, HasSubstr("on call 6"));
}

TEST_F(SimDevice, CoverageCountsTheInstructionsThatRan) {
  const auto reached = [&](const std::string& cases) {
    EXPECT_EQ(ulpgate("verify --device sim --kernel gfx950_gemm --json r.json " + cases), 0) << out << err;
    return report()["coverage"]["gfx950_gemm"]["reached"].begin()->get<std::string>();
  };
  const std::string one = reached("'gemm m=1 n=16 k=64 config=tiled_64x128'");
  const std::string more = reached("'gemm m=70 n=144 k=1024 config=tiled_64x128'");
  EXPECT_EQ(one.size(), more.size());
  EXPECT_THAT(one, testing::StartsWith("1"));
  EXPECT_GT(std::ranges::count(more, '1'), std::ranges::count(one, '1'));
}

TEST_F(SimDevice, CodeForAnotherChipIsBadInput) {
  EXPECT_EQ(ulpgate("verify" + small_case + hip_kernel("honest", "gfx942")), 2) << out;
  EXPECT_THAT(err, HasSubstr("gfx942"));
}

TEST_F(SimDevice, BenchCountsWorkAndGivesNoTime) {
  ASSERT_EQ(ulpgate("bench --cases 100" + small_case + hip_kernel("conflicts_in_lds")), 0) << out << err;
  const json row = report()["benchmarks"].at(0);
  EXPECT_EQ(row["real_time"], 0);
  EXPECT_FALSE(row.contains("floor_us"));
  EXPECT_EQ(row["workgroups"], 1);
  EXPECT_EQ(row["bytes.x"], 32 * 64);
  EXPECT_EQ(row["least_bytes"], 2 * 32 * 64);
  // Two waves make three accesses, in which each half of a wave needs 32 words of one bank.
  EXPECT_EQ(row["lds_conflict_cycles"], 2 * 3 * 2 * 31);
}

TEST_F(SimDevice, TheContestsGemmsFillTheChipWithNoSpillOrConflict) {
  ASSERT_EQ(ulpgate("bench --device sim --kernel gfx950_gemm --cases 100 --json r.json"), 0) << out << err;
  const json rows = report()["benchmarks"];
  ASSERT_EQ(rows.size(), 6);
  for (const json& row : rows) {
    EXPECT_GE(row["workgroups"], 128) << row;
    for (const char* counter : {"spills", "scratch_bytes", "lds_conflict_cycles"}) EXPECT_EQ(row[counter], 0) << row;
  }
}

}  // namespace
}  // namespace ulpgate
