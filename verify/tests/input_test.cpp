// Case lines, case files and tolerances, as people write and break them.
#include <cmath>

#include "verify/cases/case_file.hpp"
#include "verify/cases/random.hpp"
#include "verify/io/files.hpp"
#include "verify/judge/golden.hpp"
#include "verify/judge/tolerances.hpp"
#include "verify/tests/support.hpp"
#include "verify/trial.hpp"

namespace ulpgate {
namespace {

using Refusals = std::vector<std::pair<std::string, std::string>>;

TEST(CaseLine, ReadsAsTypedAndPrintsOneWay) {
  EXPECT_EQ(parse_case_line("gemm").line(), "gemm m=16 n=2112 k=7168");
  EXPECT_EQ(parse_case_line("\xEF\xBB\xBF GEMM\tK = 64, Rule= Floor  m =007 seed=1\r\n").line(),
            "gemm m=7 n=2112 k=64 rule=floor");
  EXPECT_EQ(parse_case_line("cast formats=e2m1, bf16 n=4").line(), "cast n=4 formats=e2m1,bf16");
  for (const char* line :
       {"gemm m=7,n=32,k=64", "gemm, m=7; n=32;k=64;", "gemm\u00A0m\u202F=\u00A07\u200B n=32 , k=64"}) {
    EXPECT_EQ(parse_case_line(line).line(), "gemm m=7 n=32 k=64");
  }
  EXPECT_EQ(parse_case_line("cast formats=e2m1,bf16,n=4,Others=3").line(), "cast n=4 formats=e2m1,bf16 others=3");
}

TEST(CaseLine, EverySuiteCaseSurvivesPrinting) {
  for (const Workload* workload : workloads()) {
    for (const std::string& suite : suite_names()) {
      for (const Case& subject : suite_cases(*workload, suite))
        ASSERT_EQ(parse_case_line(subject.line()).params, subject.params);
    }
  }
}

TEST(CaseLine, ErrorsNameTheCause) {
  for (const auto& [line, message] : Refusals{{" ", "it is empty"},
                                              {"gem m=1", "did you mean 'gemm'"},
                                              {"gemm sed=1", "unknown key 'sed'; did you mean 'seed'"},
                                              {"gemm m=1 m=2", "'m' is given twice"},
                                              {"gemm m", "expected key=value, found 'm'"},
                                              {"gemm m= n=16", "'m' has no value"},
                                              {"gemm m=-1", "m must be a whole number"},
                                              {"gemm k=7,168", "'k=7,168' is ambiguous"},
                                              {"mla sm_scale=0,5", "is ambiguous"},
                                              {"gemm others=1025", "from 0 to 1024"},
                                              {"gemm" + std::string(5000, ' '), "longer than 4096 bytes"},
                                              {"gemm m=1e3", "not '1e3'"},
                                              {"gemm k=96", "k=96 breaks k % 64 == 0"},
                                              {"gemm values=nrmal", "did you mean 'normal'"},
                                              {"gemm variant=a4w4 rule=even", "applies only where variant in"},
                                              {"quant format=e5m2 rule=nearest", "defined for e2m1 only"},
                                              {"gemm version=2", "reads only version 1"}}) {
    EXPECT_THAT(error_of([&text = line] { parse_case_line(text); }), HasSubstr(message));
  }
}

TEST(CaseLine, WhatCannotFitIsRefusedBeforeAllocating) {
  for (const char* line :
       {"gemm m=2000000000 n=2000000000 k=2000000000", "gemm m=9000000 n=9000000 k=0", "gemm m=300 a_gap=68719476736",
        "shuffle layout=scale_moe experts=2147483647 rows=2147483616 cols=2147483647"}) {
    EXPECT_THAT(error_of([&] { Trial(parse_case_line(line), {}); }), HasSubstr("is too large"));
  }
}

uint64_t hash_of_families(const std::vector<std::string>& lines, bool takes_later_ones = false) {
  const std::vector<std::string> later{"ends", "sunken", "weights"};
  uint64_t hash = 0;
  for (const std::string& line : lines) {
    Case subject = parse_case_line(line);
    for (const std::string& family : subject.workload->families) {
      if ((std::ranges::count(later, family) > 0) != takes_later_ones) continue;
      subject.values = family;
      for (const auto& [name, tensor] : subject.generate(3)) {
        for (const uint8_t byte : tensor.bytes()) hash = mix(hash + byte + 1);
      }
    }
  }
  return hash;
}

// Stored case lines depend on these bytes. If this fails, the generator changed: add a family instead.
TEST(Values, ALineGivesTheSameBytesInEveryBuild) {
  EXPECT_EQ(hash_of_families({"cast n=70", "quant m=5 k=70 x_dtype=f32 format=e4m3fn", "shuffle rows=3 cols=5",
                              "gemm m=7 n=16 k=320"}),
            9846970162731715499U);
  EXPECT_EQ(
      hash_of_families({"mla batch=3 heads=2 q_len=2 kv_len=9 queries=ragged lengths=skewed order=shared page_size=2",
                        "mla batch=2 heads=1 kv_len=9 q_dtype=e4m3fn kv_dtype=e4m3fn lengths=ragged mode=split",
                        "mla batch=2 heads=1 kv_len=5 kv_dtype=mxfp4", "mla mode=merge heads=2"}),
      3667641233399300034U);
  EXPECT_EQ(hash_of_families({"route mode=grouped tokens=5", "sort tokens=9 routing=skewed mask=1 skips=1",
                              "sort tokens=9 routing=few shared=0",
                              "moe tokens=3 experts=6 topk=2 d_hidden=96 d_expert=32 pad=32 bias=1 mask=1"}),
            894521095124019656U);
  EXPECT_EQ(hash_of_families({"gemm m=7 n=16 k=320", "mla batch=2 heads=2 kv_len=9",
                              "moe tokens=3 experts=3 topk=2 d_hidden=32 d_expert=32 pad=32"},
                             /*takes_later_ones=*/true),
            8204146021650670189U);
}

TEST(Values, NormalHasTheMomentsAndTailOfTheNormal) {
  constexpr int kCount = 1000000;
  Random random(1);
  double sum = 0;
  double squares = 0;
  int beyond_three = 0;
  for (int i = 0; i < kCount; ++i) {
    const double x = random.normal();
    sum += x;
    squares += x * x;
    beyond_three += std::abs(x) > 3 ? 1 : 0;
  }
  EXPECT_NEAR(sum / kCount, 0, 0.004);
  EXPECT_NEAR(squares / kCount, 1, 0.006);
  EXPECT_NEAR(beyond_three, 2700, 210);
}

TEST(Values, ARunOfNormalsIsThoseDrawnOneByOne) {
  for (int count = 0; count < 100; ++count) {
    Random in_a_run(count);
    Random one_by_one(count);
    std::vector<double> values(count);
    in_a_run.fill_normal(values);
    for (const double value : values) ASSERT_EQ(value, one_by_one.normal()) << count;
    EXPECT_EQ(in_a_run.bits(), one_by_one.bits()) << count;
  }
}

using CaseFiles = WithScratchFolder;

TEST_F(CaseFiles, KeepTheCaseAndPassTheirOwnCheck) {
  for (const char* line :
       {"gemm m=3 n=5 k=96 variant=a16w4 a_gap=1 seed=9 config=x others=2", "gemm m=0 n=16 k=0",
        "quant m=3 k=34 values=nonfinite", "quant scheme=gptoss experts=2 m=3 k=64", "shuffle rows=3 cols=5 inverse=1",
        "cast mode=decode n=20", "mla batch=2 heads=2 kv_len=9 page_size=4 lengths=ragged",
        "mla mode=split batch=2 heads=1 kv_len=5", "mla mode=merge heads=1", "route tokens=3 values=nonfinite",
        "sort tokens=3 mask=1",
        "moe tokens=3 experts=3 topk=2 d_hidden=32 d_expert=32 pad=64 skips=1 values=nonfinite"}) {
    write_case_file(path("case"), parse_case_line(line));
    const CaseFile file = read_case_file(path("case"));
    EXPECT_EQ(file.stored.line(), parse_case_line(line).line());
    EXPECT_EQ(*file.stored.stored_inputs, file.stored.generate(file.stored.seed));
    EXPECT_FALSE(check_model(file).failure);
  }
}

TEST_F(CaseFiles, ErrorsNameTheFileAndTheCause) {
  const std::string op = R"({"__metadata__":{"op":"shuffle"},)";
  const std::string x = R"("x":{"dtype":"U8","shape":[2,4],"data_offsets":[0,8]})";
  for (const auto& [header, message] : Refusals{
           {"{", "not valid JSON, at byte"},
           {"[[[[[[1]]]]]]", "nested too deeply"},
           {"{" + x + "}", "has no 'op'"},
           {op + x + R"(,"x":{}})", "the key 'x' twice"},
           {R"({"__metadata__":{"op":"shuffle","layot":"x"}})", "did you mean 'layout'"},
           {R"({"__metadata__":{"op":"shuffle","rows":"3"},)" + x + "}",
            "'x' is U8 [2, 4], but this case needs U8 [3, 4]"},
           {R"({"__metadata__":{"op":"gemm"},)" + x + "}", "the input tensor 'a' is missing"},
           {op + R"("x":{"dtype":"F16","shape":[4],"data_offsets":[0,8]}})", "tensor 'x': the dtype 'F16'"},
           {op + R"("x":{"dtype":"U8","shape":[-8],"data_offsets":[0,8]}})", "'shape' must list"},
           {op + R"("x":{"dtype":"U8","shape":[9],"data_offsets":[0,9]}})", "cut short"},
           {op + R"("x":{"dtype":"U8","shape":[4294967296,4294967296],"data_offsets":[0,0]}})", "its offsets span 0"},
           {op + x + R"(,"y":{"dtype":"U8","shape":[4],"data_offsets":[2,6]}})", "overlap"}}) {
    std::string file{static_cast<char>(header.size()), 0, 0, 0, 0, 0, 0, 0};
    write_text(path("bad"), file.append(header).append("12345678"));
    EXPECT_THAT(error_of([&] { read_case_file(path("bad")); }),
                testing::AllOf(HasSubstr(path("bad")), HasSubstr(message)));
  }
}

TEST_F(CaseFiles, DamageGivesAnInputErrorOrACase) {
  const std::string good = read_text(kGolden + "/gemm_a16wfp4_5x7x96.safetensors", 1 << 20);
  Random random(1);
  int refused = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    std::string bad = good;
    const int64_t place = random.between(0, 520);
    bad[place] = random.pick({'0', '9', '"', '[', '}', '-', 'e', '\xFF'});
    write_text(path("bad"), trial % 10 == 0 ? bad.substr(0, place) : bad);
    refused += error_of([&] { check_model(read_case_file(path("bad"))); }) != "(no error)" ? 1 : 0;
  }
  EXPECT_GT(refused, 500);
}

TEST(Tolerances, AFileIsLaidOverTheBuiltInProfiles) {
  const Tolerances tolerances = Tolerances::parse(
      "\xEF\xBB\xBFversion=1\r\n[defaults]\r\ngemm='a'\r\n[profiles.a]\r\nextends='b'\r\n"
      "[profiles.b]\r\nextends='hopper_bf16'\r\nsplits=3\r\n[profiles.f32]\r\nextends='f32'\r\nexact_bits=20",
      "t");
  EXPECT_EQ(tolerances.profile("", "gemm").splits, 3);
  EXPECT_EQ(tolerances.profile("", "gemm").product_error_u, 8.5);
  EXPECT_EQ(tolerances.profile("f32", "gemm").max_scale_byte, 252);
  EXPECT_EQ(tolerances.profile("f32", "gemm").exact_bits, 20);
  EXPECT_EQ(tolerances.profile("", "quant").name, "exact");
  const Tolerances two_units = Tolerances::parse("version=1\n[profiles.a]\nsecond_unit='hopper_bf16'", "t");
  EXPECT_EQ(two_units.profile("a", "mla").second().step_products, 16);
  EXPECT_EQ(two_units.profile("a", "mla").step_products, 1);
}

TEST(Tolerances, LetterCaseSpacesAndLineEndsDoNotMatter) {
  const Tolerances tolerances = Tolerances::parse(
      "Version\u00A0= 1\r[Defaults]\rGEMM = 'Mine '\r[Profiles.MINE]\rExtends = 'Hopper_BF16'\rReduction = "
      "'BF16_atomic'",
      "t");
  EXPECT_EQ(tolerances.profile("", "gemm").product_error_u, 8.5);
  EXPECT_TRUE(tolerances.profile("mInE", "gemm").bf16_atomic_reduction);
}

// Each profile names the next one twice.
std::string doubling_chain(int length) {
  std::string text = "version = 1\n[profiles.p" + std::to_string(length) + "]\nsplits = 7\n";
  for (int i = 0; i < length; ++i) {
    const std::string next = "'p" + std::to_string(i + 1) + "'\n";
    text.append("[profiles.p")
        .append(std::to_string(i))
        .append("]\nextends = ")
        .append(next)
        .append("second_unit = ")
        .append(next);
  }
  return text;
}

TEST(Tolerances, NestingIsBounded) {
  EXPECT_EQ(Tolerances::parse(doubling_chain(64), "t").profile("p0", "gemm").splits, 7);
  EXPECT_THAT(error_of([] { Tolerances::parse(doubling_chain(65), "t"); }), HasSubstr("more than 64 deep"));
  for (const int dots : {8192, 400000}) {
    std::string key = "a";
    for (int i = 0; i < dots; ++i) key += ".a";
    EXPECT_THAT(error_of([&] { Tolerances::parse(key + " = 1", "t"); }),
                HasSubstr(dots == 8192 ? "unknown key 'a'" : "dots"));
  }
}

TEST(Tolerances, ErrorsNameTheLineAndColumn) {
  const std::string head = "version = 1\n[profiles.a]\n";
  for (const auto& [text, message] : Refusals{{"", "t:1:1: 'version = 1' is missing"},
                                              {"version = 2\nnew = 1", "t:1:11: 'version' must be 1"},
                                              {head + "splits = ", "t:3:"},
                                              {head + "split = 2", "t:3:1: unknown key 'split'; did you mean 'splits'"},
                                              {head + "splits = 2\nSplits = 3", "differ only in letter case"},
                                              {head + "product_error_u = 8,5", "a comma is ambiguous"},
                                              {head + "extends = hopper_bf16", "a name needs quotes"},
                                              {head + "extends = \u201Cf32\u201D", "use straight quotes"},
                                              {"```toml\n" + head, "leave out the code fence"},
                                              {head + "splits = 1.5", "t:3:10: 'splits' must be a whole number"},
                                              {head + "product_error_u = nan", "must be a number from 0"},
                                              {head + "product_error_u = '8'", "without quotes"},
                                              {head + "extends = 'f33'", "did you mean 'f32'"},
                                              {head + "second_unit = 'a'", "in a circle"},
                                              {head + "reduction = 'bf16'", "t:3:13: unknown reduction 'bf16'"},
                                              {head + "query_floor_log2 = 'low'", "from -1000 to 0, without quotes"},
                                              {head + "extends = 'a'", "in a circle"},
                                              {"version = 1\n[defaults]\ngem = 'f32'", "did you mean 'gemm'"}}) {
    EXPECT_THAT(error_of([&toml = text] { Tolerances::parse(toml, "t"); }), HasSubstr(message));
  }
}

}  // namespace
}  // namespace ulpgate
