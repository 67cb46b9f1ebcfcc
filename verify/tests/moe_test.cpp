#include "verify/judge/judge.hpp"
#include "verify/tests/planted.hpp"

namespace ulpgate {
namespace {

class Experts : public WithPlanted {
 protected:
  Experts() : WithPlanted(kCatalogue) {}

  const std::string small = "moe tokens=6 experts=5 topk=3 d_hidden=128 d_expert=64 pad=64";
};

TEST_F(Experts, DroppingAnyOneOf256FailsUnderBothReductions) {
  const Case subject = parse_case_line("moe tokens=16 experts=257 d_hidden=64 d_expert=64 pad=64");
  const std::array both{own_values(subject, profile_of("moe-forward"), false),
                        own_values(subject, profile_of("moe-atomic"), false)};
  const Terms experts = subject.workload->terms(subject.params, *both[0].inputs);
  ASSERT_GT(experts.count, 90);
  for (int64_t dropped = 0; dropped <= experts.count; ++dropped) {
    Params params = subject.params;
    Tensors inputs = *both[0].inputs;
    if (dropped < experts.count) experts.without(dropped, dropped + 1).rewrite(params, inputs);
    const Tensors got{{"out", subject.contract().model({params, inputs}).at("out").nominal()}};
    for (const ValueSet& values : both)
      EXPECT_EQ(judge_outputs(values.expected, got).failure.has_value(), dropped < experts.count) << dropped;
  }
}

TEST_F(Experts, AnExposedIntermediateNamesTheStageTheTokenAndTheExpert) {
  EXPECT_THAT(failure_of("h-scale-off-by-one", small + " expose=1"),
              testing::ContainsRegex("first in stage 1, token [0-9], expert 2;"));
  EXPECT_THAT(failure_of("gate-and-up-swapped", small + " expose=1 act_quant=none"),
              HasSubstr("first in stage 1, token 0"));
  EXPECT_THAT(failure_of("routing-weight-twice", small + " expose=1"), HasSubstr("first in stage 2, token 0"));
}

// With 32 products a sum, a row holds few distinct values, and their roundings do not average out.
TEST_F(Experts, RoundingsThatRecurAreNoSlope) {
  for (const char* name : {"moe-forward", "moe-atomic"}) {
    EXPECT_EQ(failure_of(name, "moe tokens=16 experts=1 topk=1 d_hidden=960 d_expert=32 shared=0 pad=32 seed=779217"),
              "(none)");
    EXPECT_EQ(failure_of(name, "moe tokens=2 experts=2 topk=2 d_hidden=16384 d_expert=32 shared=0 pad=32"), "(none)");
  }
}

TEST_F(Experts, QuantizingHFromF32IsAnotherFunction) {
  EXPECT_THAT(failure_of("h-unrounded", small), HasSubstr("(h_dtype=f32)"));
  EXPECT_EQ(failure_of("h-unrounded", small + " h_dtype=f32"), "(none)");
}

TEST_F(Experts, AnF32ProfileRejectsBf16Atomics) {
  const Trial trial(parse_case_line(small), profile_of("moe-forward"));
  EXPECT_TRUE(check(device, kernel("moe-atomic"), trial, "auto", {}).failure);
}

// A coarse sigmoid stands for any kernel whose h lands on the other side of a step.
TEST(MoeModel, TheBoundHoldsEveryCodeAndScaleThatMayFlip) {
  const Case subject =
      parse_case_line("moe tokens=24 experts=2 topk=1 d_hidden=64 d_expert=256 pad=64 shared=0 activation=swiglu");
  const Tensors inputs = subject.generate(1);
  Params other = subject.params;
  other.set("swiglu_alpha", "1.7024");  // moves h by less than 2^-9
  const Expectations moved = subject.contract().model({other, inputs, {}, true});
  const auto fails = [&](const Profile& profile, std::initializer_list<const char*> names) {
    Tensors got;
    for (const char* name : names) got[name] = moved.at(name).nominal();
    return judge_outputs(subject.contract().model({subject.params, inputs, profile, true}), got).failure.has_value();
  };
  Profile coarse;
  coarse.activation_error_u = 0x1p15;
  EXPECT_TRUE(fails({}, {"out"}));
  EXPECT_TRUE(fails({}, {"h_q", "h_scale"}));
  EXPECT_FALSE(fails(coarse, {"out"}));
  EXPECT_FALSE(fails(coarse, {"h_q", "h_scale", "out"}));
}

TEST(MoeModel, LayoutAndPaddingDoNotChangeTheResult) {
  const std::string line = "moe tokens=5 experts=3 topk=2 d_hidden=96 d_expert=160 bias=1";
  const Tensor out = nominal_of(line, "out_f32");
  for (const char* form : {" layout=plain", " pad=32", " layout=plain pad=32"})
    EXPECT_EQ(nominal_of(line + form, "out_f32"), out);
}

TEST(MoeModel, OnlyUsedExpertsCountTowardTheFloor) {
  for (const std::string layout : {"plain", "shuffled"}) {
    const std::string line = "moe tokens=2 topk=2 d_hidden=64 d_expert=64 pad=64 routing=same layout=" + layout;
    const Case subject = parse_case_line(line + " experts=9");
    EXPECT_EQ(least_bytes(subject.tensors(), subject.generate(1)),
              least_bytes(parse_case_line(line + " experts=2").tensors()));
  }
}

TEST(MoeInputs, BadIdsAndShapesAreRefusedByName) {
  const std::string line = "moe tokens=4 experts=4 topk=2 d_hidden=64 d_expert=32 pad=64 layout=plain";
  EXPECT_EQ(refusal_of(line, "topk_ids", 2, 4), "topk_ids[1, 0] is 4, outside the experts (0 to 3)");
  EXPECT_THAT(refusal_of(line, "topk_ids", 2, -2), HasSubstr("topk_ids[1, 0] is -2"));
  EXPECT_THAT(refusal_of(line, "topk_ids", 2, -1), HasSubstr("needs skips=1"));
  EXPECT_EQ(refusal_of(line + " skips=1", "topk_ids", 2, -1), "(no error)");
  EXPECT_THAT(refusal_of(line, "topk_ids", 0, 3),
              HasSubstr("topk_ids[0, 1] is 3, which this token has chosen already"));
  EXPECT_THAT(refusal_of(line + " mask=1", "expert_mask", 0, 2), HasSubstr("expert_mask[0] is 2"));
  EXPECT_THAT(refusal_of("sort tokens=2 topk=2 num_experts=8", "topk_ids", 1, 8), HasSubstr("topk_ids[0, 1] is 8"));
  const auto with_w2 = [&](const Shape& shape) {
    return refusal_of(line, [&](Tensors& inputs) { inputs["w2_q"] = Tensor(Format::kBytes, shape); });
  };
  EXPECT_THAT(with_w2({4, 64, 16}), HasSubstr("'w2_q' is U8 [4, 64, 16], but this case needs U8 [4, 64, 32]"));
  EXPECT_THAT(with_w2({2, 128, 32}), HasSubstr("'w2_q' has 2 experts, but 'w1_q' has 4"));
  EXPECT_THAT(refusal_of(line, [](Tensors& inputs) { inputs.at("w2_q").set_code(31, 1); }),
              HasSubstr("w2_q is not zero in its padding"));
}

// The quotient of scores that underflow is defined, unless their logits are -Inf.
TEST(RouteModel, WeightsMustBeFiniteWhereScoresOnlyUnderflow) {
  const Case subject =
      parse_case_line("route mode=grouped tokens=1 experts=4 topk=2 n_group=1 topk_group=1 renormalize=1");
  const auto fails = [&](double logit, double weight) {
    Tensors inputs = subject.generate(1);
    for (int64_t i = 0; i < 4; ++i) inputs.at("logits").set_value(i, logit);
    const Expectations expected = subject.contract().model({subject.params, inputs});
    Tensors got{{"topk_ids", expected.at("topk_ids").nominal()}, {"topk_weights", Tensor(Format::kF32, {1, 2})}};
    for (int64_t i = 0; i < 2; ++i) got.at("topk_weights").set_value(i, weight);
    return judge_outputs(expected, got).failure.has_value();
  };
  for (const double logit : {-200.0, -5000.0}) {
    for (const double weight : {0.0, 0.5, 1.0}) EXPECT_FALSE(fails(logit, weight)) << logit << " " << weight;
    for (const double weight : {double{NAN}, HUGE_VAL, 3.0})
      EXPECT_TRUE(fails(logit, weight)) << logit << " " << weight;
  }
  EXPECT_TRUE(fails(-20, 0));
  EXPECT_FALSE(fails(-HUGE_VAL, NAN));
}

TEST(SortModel, SkippedIdsTakeNoRoom) {
  const Case subject = parse_case_line("sort tokens=2 topk=2 num_experts=3 block_m=2 skips=1");
  Tensors inputs = subject.generate(1);
  int64_t at = 0;
  for (const int id : {2, -1, -1, 2}) inputs.at("topk_ids").set_integer(at++, id);
  const Expectations sorted = subject.contract().model({subject.params, inputs});
  EXPECT_EQ(sorted.at("sorted_ids").bits.integer(1), (1 << 24) + 1);
  EXPECT_EQ(sorted.at("sorted_ids").bits.integer(2), (2 << 24) + 2);
  EXPECT_EQ(sorted.at("sorted_expert_ids").bits.integer(0), 2);
  EXPECT_EQ(sorted.at("num_valid").bits.integer(0), 2);
}

}  // namespace
}  // namespace ulpgate
