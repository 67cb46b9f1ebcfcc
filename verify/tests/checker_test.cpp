#include "verify/checker.hpp"

#include <sys/mman.h>

#include "verify/session.hpp"
#include "verify/tests/planted.hpp"

namespace ulpgate {
namespace {

class Checker : public WithPlanted {
 protected:
  Checker() : WithPlanted(kPlanted) {}

  using WithPlanted::failure_of;
  std::string failure_of(const std::string& name) { return failure_of(name, "gemm m=3 n=48 k=320"); }
};

TEST_F(Checker, HonestKernelsPass) {
  for (const char* name : {"host_gemm", "repacks", "declares_padding"}) EXPECT_EQ(failure_of(name), "(none)");
  EXPECT_EQ(failure_of("host_gemm", "gemm m=3 n=48 k=320 a_gap=3 c_gap=5000", {.allocation = Allocation::kExact}),
            "(none)");
  EXPECT_EQ(failure_of("shuffles", "shuffle rows=33 cols=10"), "(none)");
  EXPECT_EQ(verdict_of("host_gemm", "gemm m=3 n=48 k=320").sharpness.exact, 3 * 48);
}

TEST_F(Checker, GuardsSeeEachSideAndEachGap) {
  EXPECT_THAT(failure_of("writes_past_output"), HasSubstr("guard: on call 2"));
  EXPECT_THAT(failure_of("writes_past_output"), HasSubstr("1 byte was written past the end of c, from offset +0"));
  EXPECT_THAT(failure_of("overruns_workspace"), HasSubstr("before the workspace, from offset -1"));
  for (const std::string gap : {"1", "1073741824"}) {
    EXPECT_THAT(failure_of("assumes_dense_c", "gemm m=3 n=48 k=64 c_gap=" + gap),
                HasSubstr("in the gap after row 0 of c"));
  }
}

TEST_F(Checker, RowsMayLiePastFourGibibytes) {
  const std::string line = "gemm m=2 n=16 k=64 a_gap=2147483648";
  EXPECT_EQ(failure_of("host_gemm", line), "(none)");
  EXPECT_THAT(failure_of("wraps_offsets", line), HasSubstr("exact: 16 of 32 elements"));
}

TEST_F(Checker, PoisonIsInOutputsWorkspaceAndPadding) {
  EXPECT_THAT(failure_of("writes_nothing"), HasSubstr("144 elements of c still hold the poison"));
  EXPECT_THAT(failure_of("leaves_padding", "shuffle rows=33 cols=10"), HasSubstr("never written"));
  EXPECT_THAT(failure_of("trusts_workspace"), HasSubstr("exact: 1 of 144"));
  EXPECT_THAT(failure_of("reads_padding"), HasSubstr("exact: 1 of 144"));
}

TEST_F(Checker, TheStateStartsAtZeroAndLastsFromCallToCall) {
  for (int case_number = 0; case_number < 2; ++case_number) {
    EXPECT_THAT(failure_of("fails_when_its_state_is_2"), HasSubstr("launch: on call 3"));
  }
}

TEST_F(Checker, StateBetweenCallsIsCaught) {
  EXPECT_THAT(failure_of("changes_input"), HasSubstr("input-changed: an input was changed, first at a[0, 5]"));
  EXPECT_THAT(failure_of("caches_by_address"), HasSubstr("on call 3, with new values"));
  EXPECT_THAT(failure_of("keeps_first_address"), HasSubstr("on call 4, at new addresses"));
  EXPECT_THAT(failure_of("wavers", "gemm m=1 n=16 k=64 values=zeros"), HasSubstr("nondeterministic: on call 2"));
}

TEST_F(Checker, AWorkerGivesBackALargeCasesMemoryAndChecksAsBefore) {
  if (madvise(device.image(1).data(), 1, MADV_REMOVE) != 0) GTEST_SKIP() << "this system cannot free shared pages";
  const auto holds_far_page = [&] { return std::ranges::max(device.image(1 << 20).last(4096)) != 0; };
  EXPECT_EQ(failure_of("shuffles", "shuffle rows=8192 cols=256"), "(none)");
  EXPECT_EQ(failure_of("host_gemm"), "(none)");
  EXPECT_TRUE(holds_far_page());
  const CheckOptions releasing{.releases_memory = true};
  EXPECT_EQ(failure_of("host_gemm", "gemm m=3 n=48 k=320", releasing), "(none)");
  EXPECT_FALSE(holds_far_page());

  EXPECT_EQ(failure_of("repacks", "gemm m=3 n=48 k=320 others=2", releasing), "(none)");
  EXPECT_THAT(failure_of("fails_when_its_state_is_2", "gemm m=3 n=48 k=320", releasing), HasSubstr("on call 3"));
  EXPECT_THAT(failure_of("writes_past_output", "gemm m=3 n=48 k=320", releasing), HasSubstr("guard: on call 2"));
}

TEST_F(Checker, ADeadWorkerIsAVerdictAndIsReplaced) {
  EXPECT_THAT(failure_of("crashes"), HasSubstr("crash: the worker"));
  EXPECT_THAT(failure_of("hangs", "gemm m=3 n=16 k=128", {.timeout_seconds = 0.5}),
              HasSubstr("hang: no result within 0.5 s"));
  EXPECT_THAT(failure_of("fails_to_launch"), HasSubstr("launch: run returned 7"));
  EXPECT_EQ(failure_of("host_gemm"), "(none)");
}

TEST_F(Checker, RefusalsAndBrokenAssumptionsAreSkips) {
  EXPECT_EQ(failure_of("refuses"), "(none)refused: not today");
  EXPECT_EQ(failure_of("declares_padding", "gemm m=30 n=48 k=64 values=nonfinite"),
            "(none)the kernel assumes finite inputs");
}

TEST_F(Checker, AFullDeviceIsNotTheKernelsFault) {
  const std::string line = "gemm m=3 n=48 k=320 others=2";
  EXPECT_THAT(failure_of("has_room_for_32_mib", line),
              testing::StartsWith("(none)on the other call 'gemm m=4 n=48 k=320': out of device memory"));
  EXPECT_EQ(failure_of("host_gemm", line), "(none)");

  // A campaign judges only after all calls, and a wrong one still counts.
  const std::string wrong = "is_wrong_and_has_no_room";
  const Trial trial(parse_case_line(line), profile_of(wrong));
  EXPECT_EQ(begin_check(device, kernel(wrong), trial, trial.subject.config, {})().outcome(), Outcome::kFailed);
}

TEST_F(Checker, OtherCallsDoNotDoubleAWideCasesMemory) {
  EXPECT_EQ(failure_of("has_room_for_1_gib", "gemm m=8 n=16 k=64 a_gap=112 c_gap=1073741840 others=3"), "(none)");
}

TEST_F(Checker, NamesTheLikelyCause) {
  EXPECT_THAT(failure_of("drops_split_tail"), HasSubstr("the last 64 of K are left out"));
  // The example computes the default function whatever the case says.
  EXPECT_THAT(failure_of("host_gemm", "gemm m=3 n=48 k=320 rounding=away"), HasSubstr("ties round to even"));
  EXPECT_THAT(failure_of("host_gemm", "gemm m=3 n=48 k=320 rule=floor"), HasSubstr("(rule=even)"));
}

TEST(Declaration, ADomainIsCheckedAndUnnamedChoicesKeepTheirDefault) {
  const auto kernel = [](const std::string& domain) {
    return Kernel({"", "k", "gemm", "host", "", domain, 0, 0, {}}, 0);
  };
  const auto takes = [&](const std::string& domain, const std::string& line) {
    return !kernel(domain).objection(parse_case_line(line));
  };
  EXPECT_TRUE(takes("k%128==0 && m < 9", "gemm m=8 k=128"));
  EXPECT_FALSE(takes("k%128==0 && m < 9", "gemm m=9 k=128"));
  EXPECT_FALSE(takes("k%128==0", "gemm k=64"));
  EXPECT_FALSE(takes("", "gemm rule=floor"));
  EXPECT_TRUE(takes("rule in even, floor", "gemm rule=floor"));
  EXPECT_TRUE(takes("variant any && rule != ceil", "gemm variant=a4w4"));
  EXPECT_THAT(error_of([&] { kernel("rul == even"); }), HasSubstr("did you mean 'rule'"));
  EXPECT_THAT(error_of([&] { kernel("rule == evn"); }), HasSubstr("did you mean 'even'"));
  EXPECT_THAT(error_of([&] { kernel("k % 0 == 0"); }), HasSubstr("cannot read the condition"));
}

// On this case the kernel is right in its first check alone.
TEST(Session, KeepsAPassOnlyIfAskedAndGivesItOutOnce) {
  const Case subject = parse_case_line("gemm m=77 n=16 k=64");
  for (const Keep keep : {Keep::kNothing, Keep::kPasses}) {
    Ledger ledger;
    Console console;
    Session session({.selection = {"host", {kPlanted + ":skips_work_when_timed"}}}, Tolerances::built_in(), ledger,
                    console);
    session.verify("cases", {subject}, keep);
    ASSERT_EQ(ledger.counts().passed, 1);
    const auto gives_pass = [&] {
      return std::holds_alternative<Pass>(session.pass_for(*session.kernels()[0], subject));
    };
    EXPECT_EQ(gives_pass(), keep == Keep::kPasses);
    EXPECT_FALSE(gives_pass());
  }
}

TEST(MemoryPlan, AChangedByteIsFoundInEachPartOfALargeInput) {
  const TensorSpec spec{"x", TensorSpec::Role::kInput, Format::kBytes, {(9 << 20) + 1}};
  Tensors inputs{{"x", spec.zeros()}};
  std::ranges::fill(inputs.at("x").bytes(), 7);
  const MemoryPlan plan({spec}, {.allocation = Allocation::kExact});
  std::vector<uint8_t> image(plan.placement().image_bytes);
  for (const int64_t byte : {0, 4 << 20, 9 << 20}) {
    plan.stage(image, 0, inputs, Poison::kNan);
    EXPECT_FALSE(plan.inspect(image, 0, inputs, Poison::kNan).failure);
    image[byte] ^= 1;
    EXPECT_THAT(plan.inspect(image, 0, inputs, Poison::kNan).failure.value().summary,
                HasSubstr("x[" + std::to_string(byte) + "]"));
  }
}

}  // namespace
}  // namespace ulpgate
