#include "verify/judge/judge.hpp"

#include <cmath>

#include "verify/cases/random.hpp"
#include "verify/judge/diagnosis.hpp"
#include "verify/judge/golden.hpp"
#include "verify/judge/tolerances.hpp"
#include "verify/tests/support.hpp"
#include "verify/trial.hpp"

namespace ulpgate {
namespace {

std::string judged(double y, float d, double got) {
  const Expectation expected{.format = Format::kBf16, .shape = {1}, .sums = std::make_shared<Sums>(Sums{{y}, {d}, {}})};
  Tensor output(Format::kBf16, {1});
  output.set_value(0, got);
  const Judgement judgement = judge_output("c", expected, output);
  if (judgement.failure) return std::string(name_of(judgement.failure->kind));
  return judgement.sharpness.is_void() ? "unchecked" : "pass";
}

TEST(Judge, AnExactSumHasOneAnswer) {
  EXPECT_EQ(judged(257, 0, 256), "pass");
  EXPECT_EQ(judged(257, 0, 258), "exact");
  EXPECT_EQ(judged(0, 0, -0.0), "pass");
}

TEST(Judge, TheBoundIsRoundedAndNotWidened) {
  EXPECT_EQ(judged(256.9, 0.2F, 258), "pass");
  EXPECT_EQ(judged(256.7, 0.2F, 258), "bound");
  EXPECT_EQ(judged(256.9, 0.2F, 255), "bound");
}

TEST(Judge, NanAndInfNeverSlipThrough) {
  EXPECT_EQ(judged(1, 0.5, NAN), "bound");
  EXPECT_EQ(judged(NAN, 0, 1), "exact");
  EXPECT_EQ(judged(NAN, 0, NAN), "pass");
  EXPECT_EQ(judged(INFINITY, 0, -INFINITY), "exact");
}

TEST(Judge, FindsOneWrongElementAtAnyPlace) {
  constexpr int64_t kCount = 300;
  Sums sums{std::vector<double>(kCount, 256.9), std::vector<float>(kCount, 0.2F), {}};
  sums.error[1] = 0;
  const Expectation expected{.format = Format::kBf16, .shape = {kCount}, .sums = std::make_shared<Sums>(sums)};
  const Sharpness counts = judge_output("c", expected, expected.nominal()).sharpness;
  EXPECT_EQ(std::tuple(counts.exact, counts.bounded, counts.unchecked), std::tuple(1, kCount - 1, 0));
  for (int64_t place = 0; place < kCount; ++place) {
    Tensor output = expected.nominal();
    output.set_value(place, 260);
    const Failure failure = judge_output("c", expected, output).failure.value();
    EXPECT_THAT(failure.summary, testing::StartsWith("1 of 300"));
    EXPECT_THAT(failure.detail, testing::StartsWith("c[" + std::to_string(place) + "]"));
  }
}

TEST(Judge, ABoundThatZerosWouldPassIsVoid) {
  EXPECT_EQ(judged(1, INFINITY, 5), "unchecked");
  EXPECT_EQ(judged(1, 2, 1), "unchecked");
}

// Outputs that all lie inside the worst-case interval, so that only the statistics can tell them apart.
class Statistics : public testing::Test {
 protected:
  template <class Distort>
  Judgement judge_inside_bound(Distort distort) const {
    const Expectation& expected = values.expected.at("c");
    Tensor got(Format::kBf16, expected.shape);
    for (int64_t i = 0; i < got.size(); ++i) {
      const Interval allowed = allowed_interval(expected, i);
      got.set_value(i, std::clamp(distort(expected.sums->value[i], i), allowed.least, allowed.most));
    }
    return judge_output("c", expected, got);
  }

  ValueSet values = own_values(parse_case_line("gemm variant=a16w4 m=16 n=256 k=7168"),
                               Tolerances::built_in().profile("hopper_bf16", "gemm"), false);
};

TEST_F(Statistics, HonestRoundingPasses) {
  const Judgement judgement = judge_inside_bound([](double y, int64_t /*i*/) { return y; });
  EXPECT_FALSE(judgement.failure);
  EXPECT_THAT(judgement.sharpness.noise, testing::Optional(testing::AllOf(testing::Gt(0.3), testing::Lt(0.9))));
}

TEST_F(Statistics, SlopeFindsAScaleErrorOfTwoInAThousand) {
  EXPECT_EQ(judge_inside_bound([](double y, int64_t /*i*/) { return y * 1.002; }).failure.value().kind,
            FailureKind::kSlope);
}

TEST_F(Statistics, NoiseFindsAnUnbiasedError) {
  const auto jitter = [](double y, int64_t i) { return y + 0.2 * Random(i).normal(); };
  EXPECT_EQ(judge_inside_bound(jitter).failure.value().kind, FailureKind::kNoise);
}

TEST(Diagnosis, TheCoarseFamilyExposesTruncation) {
  const Case subject = parse_case_line("gemm variant=a16w4 m=4 n=32 k=7168 values=coarse");
  const ValueSet values = own_values(subject, {}, false);
  Tensors got{{"c", Tensor(Format::kBf16, {4, 32})}};
  for (int64_t i = 0; i < 128; ++i)
    got["c"].set_code(i, encode(formats::kF32, values.expected.at("c").sums->value[i]) >> 16);
  EXPECT_EQ(judge_outputs(values.expected, got).failure.value().kind, FailureKind::kExact);
  EXPECT_THAT(likely_cause(*subject.workload, {subject.params, *values.inputs}, values.expected, got),
              HasSubstr("cut toward zero"));
}

TEST(Golden, EveryFilePassesAndFailsOnceAnExpectedValueIsChanged) {
  int files = 0;
  for (const auto& entry : std::filesystem::directory_iterator(kGolden)) {
    if (entry.path().extension() != ".safetensors") continue;
    ++files;
    CaseFile file = read_case_file(entry.path());
    EXPECT_FALSE(check_model(file).failure) << entry.path();
    for (auto& [name, tensor] : file.expected) {
      const uint32_t code = tensor.code(0);
      tensor.set_code(
          0, code ^ (info(tensor.format()).item_bytes == 1 ? 1 : 1U << (8 * info(tensor.format()).item_bytes - 2)));
      EXPECT_TRUE(check_model(file).failure) << entry.path() << " " << name;
      tensor.set_code(0, code);
    }
  }
  EXPECT_EQ(files, 94);
}

}  // namespace
}  // namespace ulpgate
