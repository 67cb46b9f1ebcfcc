#include "verify/judge/diagnosis.hpp"

#include "verify/judge/judge.hpp"
#include "verify/tests/planted.hpp"

namespace ulpgate {
namespace {

using testing::EndsWith;

const std::string kLayer = "moe tokens=6 experts=5 topk=3 d_hidden=128 d_expert=64 pad=64";

class LikelyCause : public WithPlanted {
 protected:
  LikelyCause() : WithPlanted(kCatalogue) {}

  std::string cause_of(const std::string& name, const std::string& line) {
    return verdict_of(name, line).failure.value().likely_cause;
  }
};

// For the model's own outputs, after `change` to its inputs and `spoil` of the output.
template <class Change, class Spoil>
std::string cause_after(const std::string& line, const std::string& output, Change change, Spoil spoil) {
  const Case subject = parse_case_line(line);
  const ValueSet values = own_values(subject, {}, false);
  Tensors inputs = *values.inputs;
  change(inputs);
  Tensors got{{output, subject.contract().model({subject.params, inputs}).at(output).nominal()}};
  spoil(got.at(output));
  EXPECT_TRUE(judge_outputs(values.expected, got).failure) << line;
  return likely_cause(*subject.workload, {subject.params, *values.inputs}, values.expected, got);
}

constexpr auto kAsItIs = [](auto& /*tensors*/) {};

TEST_F(LikelyCause, EachMixUpIsNamed) {
  const std::vector<std::array<std::string, 3>> expected{
      {"fp4-ties-away", "quant m=9 k=96 values=ties", "ties round away from zero (rounding=away)"},
      {"fp4-ties-away.contest", "gemm m=9 n=16 k=512", "ties round away from zero (rounding=away)"},
      {"scale-rule-mismatch", "quant m=9 k=512", "scales follow another rule (rule=rceil)"},
      {"nibble-order-swapped", "quant m=9 k=96", "the first element of a pair is the high nibble"},
      {"fp8-flavour-mixup", "quant scheme=tensor m=3 k=96", "fp8 is the other flavour (format=e4m3fnuz)"},
      {"fp8-flavour-mixup.contest", "mla batch=1 kv_len=40 kv_dtype=e4m3fn values=positive",
       "the fp8 codes are read as e4m3fnuz"},
      {"scale-stride-unpadded", "quant m=70 k=96 scales=shuffled", "K bytes apart, not 32 * up(K/32, 8)"},
      {"scale-interleave-skipped", "shuffle layout=scale_128x4 rows=40 cols=9", "the bytes are not shuffled"},
      {"shuffle-state-mismatch", "moe tokens=3 experts=2 topk=1 d_hidden=256 d_expert=256",
       "the shuffled weights are read as plain ones"},
      {"gate-and-up-swapped", kLayer, "gate and up are swapped"},
      {"gate-and-up-swapped", kLayer + " layout=plain bias=1", "gate and up are swapped"},
      {"gate-and-up-alternate", kLayer + " bias=1", "gate and up are taken to alternate row by row"},
      {"routing-weight-twice", kLayer, "the routing weight is applied twice"},
      {"activations-unquantized", kLayer, "the activations are not quantized (act_quant=none)"},
      {"h-unrounded", kLayer, "h is quantized without a rounding to bf16 (h_dtype=f32)"},
      {"routed-scale-twice", "route mode=grouped route_scale=2.5", "route_scale is applied twice"},
      {"lse-in-base-2", "mla batch=2 kv_len=40 lse=1", "the LSE is in base 2, not natural"},
      {"lse-in-base-2", "mla mode=merge lse=1", "the LSE is in base 2, not natural"},
      {"lse-base-mismatch", "mla mode=merge lse=1", "the splits' natural LSEs are taken to be in base 2"},
      {"kv-scale-half-applied", "mla batch=1 kv_len=40 kv_dtype=e4m3fn",
       "kv_scale reaches the scores, but not the values"},
      {"k-slice-lost", "gemm m=4 n=48 k=3072", "K from 1536 to 2303 is left out, as by a lost tile or split"},
      {"last-split-lost", "mla batch=2 heads=4 kv_len=300 page_size=8 order=shuffled",
       "tokens 288 to 299 are left out"},
      {"last-split-lost", "mla mode=merge batch=1 splits=7", "split 6 is left out"},
      {"one-expert-lost", kLayer, "expert 3 is left out"},
      {"one-expert-lost", "moe tokens=60 experts=40 topk=5 d_hidden=64 d_expert=64 pad=64", "expert 3 is left out"},
  };
  for (const auto& [name, line, cause] : expected)
    EXPECT_THAT(cause_of(name, line), EndsWith(cause)) << name << " " << line;
}

TEST_F(LikelyCause, OtherFaultsGetNoName) {
  const std::vector<std::array<std::string, 2>> unnamed{
      {"scale-floor-after-divide", "quant m=9 k=512 rule=floor"},
      {"nan-lost-in-amax", "quant m=40 k=96 values=nonfinite"},
      {"scale-pad-fill-one", "quant m=5 k=96 scales=shuffled"},
      {"double-rounding", "quant m=9 k=96 x_dtype=f32 values=ties"},
      {"e8m0-ends-misdecoded", "gemm m=5 n=16 k=64 values=tiny"},
      {"splitk-scale-offset", "gemm m=4 n=48 k=1024"},
      {"slices-in-bf16", "gemm m=4 n=48 k=1024"},
      {"stride-assumed-dense", "gemm m=4 n=48 k=1024 a_gap=32"},
      {"lse-base-mismatch", "mla batch=1 kv_len=100 values=ramp"},
      {"maximum-over-whole-page", "mla batch=1 heads=3 kv_len=1 page_size=2"},
      {"page-size-ignored", "mla batch=1 kv_len=64 page_size=16"},
      {"bias-in-weights", "route mode=grouped"},
      {"h-scale-off-by-one", kLayer},
  };
  for (const auto& [name, line] : unnamed) EXPECT_EQ(cause_of(name, line), "") << name;
}

TEST(LikelyCauseOfOutputs, TheOtherFp8Flavour) {
  const Case subject = parse_case_line("cast formats=e5m2 n=999");
  const ValueSet values = own_values(subject, {}, false);
  Tensor codes = nominal_of("cast formats=e5m2fnuz n=999", "e5m2fnuz");
  codes.reinterpret(Format::kE5m2, codes.shape());
  EXPECT_THAT(likely_cause(*subject.workload, {subject.params, *values.inputs}, values.expected, {{"e5m2", codes}}),
              EndsWith("(formats=e5m2fnuz)"));
  const auto reread = [](Tensors& inputs) { inputs.at("codes").reinterpret(Format::kE4m3fnuz, {300}); };
  EXPECT_THAT(cause_after("cast mode=decode format=e4m3fn n=300", "values", reread, kAsItIs),
              EndsWith("(format=e4m3fnuz)"));
}

TEST(LikelyCauseOfOutputs, ShuffledAgainstPlain) {
  const formats::Layout layout{formats::LayoutKind::kWeight16x16, 32, 64};
  const auto moved = [&](const char* name, auto move) {
    return [=](Tensors& inputs) { move(layout, Tensor(inputs.at(name)).bytes(), inputs.at(name).bytes()); };
  };
  EXPECT_THAT(cause_after("gemm m=3 n=32 k=128", "c", moved("b_shuffled", formats::shuffle), kAsItIs),
              EndsWith("the shuffled codes are read as plain ones"));
  EXPECT_THAT(cause_after("gemm variant=a4w4 m=3 n=32 k=128", "c", moved("b_q", formats::unshuffle), kAsItIs),
              EndsWith("the plain codes are read as shuffled ones"));
  const auto unshuffled = [](Tensor& scales) {
    std::ranges::copy(nominal_of("quant m=5 k=96 values=wide", "scale").bytes(), scales.bytes().begin());
  };
  EXPECT_THAT(cause_after("quant m=5 k=96 scales=shuffled values=wide", "scale_shuffled", kAsItIs, unshuffled),
              EndsWith("the scales are written plain, not shuffled"));
}

TEST(LikelyCauseOfOutputs, ATileOfZerosButNotStrayOnes) {
  const auto cause_of_zeros = [](int64_t first_column) {
    return cause_after("gemm m=20 n=64 k=128", "c", kAsItIs, [&](Tensor& c) {
      for (int64_t i = 0; i < 4 * 16; ++i) c.set_code((16 + i / 16) * 64 + first_column + i % 16, 0);
    });
  };
  EXPECT_EQ(cause_of_zeros(32), "rows 16 to 19, columns 32 to 47 of c are zero, as if a tile were dropped");
  EXPECT_EQ(cause_of_zeros(5), "");
}

TEST(LikelyCauseOfOutputs, LeavingTheWrongElementsUncheckedExplainsNothing) {
  const Case subject = parse_case_line("gemm m=2 n=16 k=64");
  const ValueSet values = own_values(subject, {}, false);
  Tensors got{{"c", values.expected.at("c").nominal()}};
  got.at("c").set_value(0, 1e9);
  Workload workload = *subject.workload;
  workload.conventions = [](const Params& /*params*/) {
    return std::vector<Convention>{{"anything", nullptr, [](const Tensors& /*inputs*/, Expectations& outputs) {
                                      Sums sums = *outputs.at("c").sums;
                                      sums.error[0] = HUGE_VALF;
                                      outputs.at("c").sums = std::make_shared<const Sums>(sums);
                                    }}};
  };
  EXPECT_EQ(likely_cause(workload, {subject.params, *values.inputs}, values.expected, got), "");
}

}  // namespace
}  // namespace ulpgate
