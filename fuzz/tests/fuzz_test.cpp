#include <future>
#include <set>

#include "fuzz/generator.hpp"
#include "fuzz/shrinker.hpp"
#include "verify/tests/support.hpp"

namespace ulpgate {
namespace {

Kernel declare(const std::string& op, const std::string& domain, std::vector<protocol::ConfigInfo> configs = {}) {
  return {{"", "k", op, "host", "", domain, 0, 0, std::move(configs)}, 0};
}

TEST(Generator, StaysInsideTheDomainAndReachesItsEdges) {
  const Kernel kernel = declare("gemm", "variant any && rule in even,floor && n >= 1", {{"wide", "k % 128 == 0"}});
  std::set<std::string> seen;
  for (int64_t index = 0; index < 2000; ++index) {
    const Case subject = generate_case(kernel, 1, index).value();
    ASSERT_FALSE(kernel.objection(parse_case_line(subject.line()))) << subject.line();
    for (const auto& [name, value] : subject.params.values()) seen.insert((name + "=").append(value));
    seen.insert({subject.values, subject.config});
  }
  EXPECT_THAT(seen,
              testing::IsSupersetOf({"m=0", "m=1", "m=63", "m=64", "m=65", "n=1", "k=0", "k=32", "k=288", "a_gap=1",
                                     "c_gap=1073741824", "rule=floor", "variant=a4w4", "wide", "auto"}));
  EXPECT_THAT(seen, testing::IsSupersetOf(kernel.workload->families));
}

TEST(Generator, ACaseDependsOnlyOnSeedAndIndex) {
  const Kernel kernel = declare("gemm", "");
  EXPECT_EQ(generate_case(kernel, 5, 9)->line(), generate_case(kernel, 5, 9)->line());
  EXPECT_NE(generate_case(kernel, 5, 9)->line(), generate_case(kernel, 6, 9)->line());
  EXPECT_NE(generate_case(kernel, 5, 9)->line(), generate_case(kernel, 5, 10)->line());
}

TEST(Generator, ThreadsDrawTheSameCasesAtOnce) {
  const Kernel kernel = declare("gemm", "");
  const auto draw = [&] {
    std::string lines;
    for (int64_t index = 0; index < 200; ++index) lines += generate_case(kernel, 3, index).value().line() + "\n";
    return lines;
  };
  const std::string alone = draw();
  std::future<std::string> other = std::async(std::launch::async, draw);
  EXPECT_EQ(draw(), alone);
  EXPECT_EQ(other.get(), alone);
}

TEST(Generator, EveryOperatorsCasesCanBeFilledAndModelled) {
  for (const Workload* workload : workloads()) {
    std::string domain;
    for (const std::string& name : workload->contract.param_names()) domain += name + " any;";
    const Kernel kernel = declare(workload->contract.name, domain);
    for (int64_t index = 0; index < 60; ++index) {
      const Case subject = generate_case(kernel, 2, index).value();
      Tensors inputs = subject.generate(1);
      ASSERT_EQ(subject.contract().complete(subject.params, inputs), subject.params) << subject.line();
      const Expectations outputs = subject.contract().model({subject.params, inputs, {}, true});
      for (const TensorSpec& spec : subject.tensors()) {
        ASSERT_TRUE(spec.is_input() || outputs.at(spec.name).shape == spec.shape) << subject.line();
      }
    }
  }
}

TEST(Generator, NowAndThenTakesEachAxisPast16Bits) {
  const Kernel kernel = declare("gemm", "");
  std::set<std::string> long_axes;
  for (int64_t index = 0; index < 4000; ++index) {
    const Case subject = generate_case(kernel, 1, index).value();
    for (const char* axis : {"m", "n", "k"}) {
      if (subject.params.integer(axis) > 65536) long_axes.insert(axis);
    }
  }
  EXPECT_THAT(long_axes, testing::ElementsAre("k", "m", "n"));
}

TEST(FittedCases, BringASuiteIntoANarrowDomain) {
  const Kernel kernel = declare("gemm", "variant == a4w4 && k % 256 == 0 && n <= 64 && a_gap == 0");
  std::vector<Case> suite;
  for (const char* line : {"gemm variant=a4w4 m=1 n=16 k=256", "gemm m=1 n=16 k=64",
                           "gemm m=65600 n=16 k=64 rule=floor", "gemm m=65600 n=16 k=128", "gemm m=1 n=80 k=256",
                           "gemm m=1 n=16 k=256 a_gap=1", "gemm m=2 n=16 k=256 out=f32 values=wide config=all"}) {
    suite.push_back(parse_case_line(line));
  }
  std::vector<std::string> lines;
  for (const Case& subject : fitted_cases({&kernel}, suite)) lines.push_back(subject.line());
  EXPECT_THAT(lines, testing::ElementsAre("gemm m=65600 n=16 k=256 variant=a4w4",
                                          "gemm m=2 n=16 k=256 variant=a4w4 values=wide config=all"));
}

TEST(Generator, PinnedAndEmptyDomains) {
  EXPECT_EQ(generate_case(declare("gemm", "n == 2112 && k in 7168"), 1, 0)->params.integer("k"), 7168);
  EXPECT_FALSE(generate_case(declare("gemm", "k == 33"), 1, 0));
}

TEST(Shrinker, FindsTheLeastCaseOfAFaultThatIsNotMonotonic) {
  const Kernel kernel = declare("gemm", "variant any && rule any && m >= 2");
  const auto fails = [&](const Case& subject) {
    EXPECT_FALSE(kernel.objection(subject));
    return subject.params.integer("n") > 32 && subject.params.integer("k") % 256 != 0;
  };
  const Case failing = parse_case_line("gemm m=200 n=2880 k=2880 rule=floor a_gap=9 values=wide seed=77");
  EXPECT_EQ(shrink_case(kernel, failing, fails).line(), "gemm m=2 n=48 k=64");
  EXPECT_EQ(shrink_case(kernel, failing, fails, {.attempts = 0}).line(), failing.line());
}

}  // namespace
}  // namespace ulpgate
