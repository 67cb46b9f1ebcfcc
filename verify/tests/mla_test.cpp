#include <cmath>

#include "verify/judge/judge.hpp"
#include "verify/tests/planted.hpp"

namespace ulpgate {
namespace {

class Attention : public WithPlanted {
 protected:
  Attention() : WithPlanted(kCatalogue) {}
};

TEST_F(Attention, NoiseAndSlopeSeeWhatFitsInsideTheBound) {
  EXPECT_THAT(failure_of("mla-bf16-output-truncated", "mla batch=1 kv_len=1024"), HasSubstr("slope: "));
  EXPECT_THAT(failure_of("one-token-lost-in-bf16", "mla batch=1 kv_len=8192"), HasSubstr("noise: "));
}

TEST_F(Attention, AFailureNamesItsSequenceAndItsCause) {
  EXPECT_THAT(
      failure_of("softmax-scale-of-512", "mla batch=2 kv_len=40 values=ramp"),
      testing::AllOf(HasSubstr("first in sequence 0, which has 40 tokens"), HasSubstr("scaled by 1/sqrt(512)")));
}

// A maximum ignores NaN, so only the finite poison shows this.
TEST_F(Attention, UnusedSlotsHoldEachPoisonInTurn) {
  EXPECT_THAT(failure_of("maximum-over-whole-page", "mla batch=1 kv_len=5 page_size=8"), HasSubstr("on call 2"));
  EXPECT_EQ(failure_of("maximum-over-whole-page", "mla batch=1 kv_len=8 page_size=8"), "(none)");
  const Case subject = parse_case_line("mla batch=1 kv_len=5 page_size=8");
  EXPECT_TRUE(std::isnan(subject.generate(1).at("kv").value(int64_t{5} * 576)));
  const Trial trial(subject, {});
  EXPECT_TRUE(trial.is_finite());
  EXPECT_EQ(trial.needed_bytes(subject.tensors()), least_bytes(subject.tensors()) - 3 * 576 * 2);
}

TEST_F(Attention, AGapMovesTheCacheButNotTheProblem) {
  const std::string line = "mla batch=2 heads=1 kv_len=9 page_size=2 order=shuffled";
  EXPECT_EQ(parse_case_line(line + " kv_gap=3728271").generate(1), parse_case_line(line).generate(1));
  EXPECT_EQ(failure_of("mla-whole", line + " kv_gap=3728271"), "(none)");
  EXPECT_NE(failure_of("kv-offset-32-bit", line + " kv_gap=3728271"), "(none)");
  EXPECT_EQ(failure_of("kv-offset-32-bit", line + " kv_gap=3728200"), "(none)");
  // A file holds the cache without its gap.
  const Case subject = parse_case_line(line + " kv_gap=5");
  Tensors inputs = subject.generate(1);
  EXPECT_EQ(subject.contract().complete({{"kv_gap", "5"}}, inputs).integer("pages"), inputs.at("kv").shape()[0] + 3);
  const Kernel trusting({"", "k", "mla", "host", "", "", ULPGATE_ASSUMES_ZERO_PADDING, 0, {}}, 0);
  EXPECT_THAT(trusting.objection(subject).value(), HasSubstr("kv_gap == 0"));
}

TEST(MlaModel, PagesAndSplitsDoNotChangeTheResult) {
  for (const std::string values : {"kv_dtype=bf16", "kv_dtype=mxfp4", "kv_dtype=e4m3fn values=ramp"}) {
    const std::string line = "mla batch=3 heads=2 q_len=2 kv_len=77 lengths=ragged " + values;
    const Tensor out = nominal_of(line, "out_f32");
    for (const char* pages : {" page_size=8", " page_size=3 order=shuffled", " page_size=64 order=shuffled"}) {
      EXPECT_EQ(nominal_of(line + pages, "out_f32"), out) << values << pages;
    }
    for (const char* splits : {" mode=split splits=1", " mode=split splits=9 page_size=4"}) {
      const Case split = parse_case_line(line + splits);
      const Tensors inputs = split.generate(1);
      const Expectations parts = split.contract().model({split.params, inputs, {}, true});
      Tensors merging{{"partial_out", parts.at("partial_out").nominal()},
                      {"partial_lse", parts.at("partial_lse").nominal()}};
      for (const char* table : {"reduce_indptr", "reduce_final_map", "reduce_partial_map"})
        merging[table] = inputs.at(table);
      const Params params = split.contract().complete({{"mode", "merge"}}, merging);
      const Expectations merged = split.contract().model({params, merging, {}, true});
      EXPECT_FALSE(judge_outputs(merged, {{"out_f32", out}, {"lse", nominal_of(line, "lse")}}).failure)
          << values << splits;
    }
  }
}

TEST(MlaModel, AQueryThatSeesNoTokenGetsZeroAndMinusInfinity) {
  const std::string line = "mla batch=1 heads=1 q_len=3 kv_len=2";
  EXPECT_EQ(nominal_of(line, "lse").value(0), -HUGE_VALF);
  EXPECT_EQ(nominal_of(line, "out").value(7), 0);
  EXPECT_TRUE(std::isfinite(nominal_of(line, "lse").value(1)));
  EXPECT_TRUE(std::isfinite(nominal_of(line + " causal=0", "lse").value(0)));
}

TEST(MlaTables, ABadEntryIsRefusedByNameAndPosition) {
  const std::string line = "mla batch=3 heads=1 kv_len=8 page_size=2";
  EXPECT_EQ(refusal_of(line, "kv_indices", 5, 5), "(no error)");
  EXPECT_EQ(refusal_of(line, "kv_indices", 5, 12), "kv_indices[5] is 12, outside the pages of kv (0 to 11)");
  EXPECT_THAT(refusal_of(line, "kv_indices", 0, -1), HasSubstr("kv_indices[0] is -1"));
  EXPECT_EQ(refusal_of(line, "kv_indptr", 2, 3), "kv_indptr[2] is 3, less than the 4 before it");
  EXPECT_THAT(refusal_of(line, "kv_indptr", 3, 13), HasSubstr("kv_indptr[3] is 13, outside kv_indices"));
  EXPECT_THAT(refusal_of(line, "kv_indptr", 1, 5), HasSubstr("longer than kv_len=8"));
  EXPECT_EQ(refusal_of(line, "qo_indptr", 0, 1), "qo_indptr[0] is 1, but it must be 0");
  EXPECT_EQ(refusal_of(line, "qo_indptr", 3, 2), "qo_indptr[3] is 2, but q has 3 rows");
  EXPECT_THAT(refusal_of(line, "qo_indptr", 1, 0), HasSubstr("breaks q_len=1 queries=equal"));
  for (const int length : {0, 3})
    EXPECT_THAT(refusal_of(line, "kv_last_page_len", 1, length), HasSubstr("kv_last_page_len[1]"));
  EXPECT_THAT(refusal_of(line, [](Tensors& inputs) { inputs["kv_indptr"] = Tensor(Format::kBytes, {4}); }),
              HasSubstr("must be I32"));
  EXPECT_THAT(error_of([] { parse_case_line("mla pages=3"); }), HasSubstr("pages follows from the other keys"));
  EXPECT_THAT(error_of([] { parse_case_line("mla sm_scale=fast"); }), HasSubstr("sm_scale must be a positive number"));
}

TEST(MlaTables, AWorkListMustCoverEachTokenOnce) {
  const auto refusal_with_cut = [](int first_end, int second_begin) {
    return refusal_of("mla mode=split batch=1 heads=1 kv_len=8 splits=2", [&](Tensors& inputs) {
      Tensor& items = inputs.at("work_info");
      items.set_integer(5, first_end);
      items.set_integer(6, 8 - first_end);
      items.set_integer(8 + 4, second_begin);
    });
  };
  EXPECT_EQ(refusal_with_cut(3, 3), "(no error)");
  EXPECT_THAT(refusal_with_cut(3, 4), HasSubstr("row 0 of q: token 3 is left out"));
  EXPECT_THAT(refusal_with_cut(4, 3), HasSubstr("token 3 is counted twice"));
  const std::string line = "mla mode=split batch=2 heads=1 kv_len=8 splits=2";
  EXPECT_THAT(refusal_of(line, "work_info", 9, 0), HasSubstr("work_info[1, 1] is 0, so partial row 0 has two writers"));
  EXPECT_THAT(refusal_of(line, "work_info", 9, -1), HasSubstr("its output is written 2 times"));
  EXPECT_THAT(refusal_of(line, "reduce_partial_map", 0, 2), HasSubstr("partial row 2, which no item writes for it"));
  EXPECT_THAT(refusal_of("mla mode=merge batch=2", "reduce_partial_map", 1, 8),
              HasSubstr("reduce_partial_map[1] is 8"));
}

}  // namespace
}  // namespace ulpgate
