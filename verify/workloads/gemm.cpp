#include <fmt/core.h>

#include <algorithm>

#include "reference/operators/operators.hpp"
#include "reference/text.hpp"
#include "verify/cases/families.hpp"
#include "verify/workloads/workloads.hpp"

namespace ulpgate {
namespace {

using formats::kBlockSize;
using formats::Layout;
using formats::LayoutKind;

Layout code_layout(const Params& params) {
  return {LayoutKind::kWeight16x16, params.integer("n"), params.integer("k") / 2};
}

Layout scale_layout(const Params& params) {
  return {LayoutKind::kScaleE8m0, params.integer("n"), params.integer("k") / kBlockSize};
}

Tensor plain_tensor(Format format, const Layout& layout) { return {format, {layout.rows, layout.columns}}; }

void fill_gemm(Tensors& inputs, const Params& params, const std::string& family_name, uint64_t seed) {
  const Family& family = *find_family(family_name);
  if (params.is("variant", "a4w4")) {
    fill_mxfp4(inputs.at("a_q"), inputs.at("a_scale"), family, seed, Side::kActivations);
  } else {
    fill_values(inputs.at("a"), family, seed, formats::kE2m1);
  }
  if (!params.is("variant", "preshuffled")) {
    fill_mxfp4(inputs.at("b_q"), inputs.at("b_scale"), family, seed, Side::kWeights);
    return;
  }
  Tensor codes = plain_tensor(Format::kE2m1Pair, code_layout(params));
  Tensor scales = plain_tensor(Format::kE8m0, scale_layout(params));
  fill_mxfp4(codes, scales, family, seed, Side::kWeights);
  shuffle(code_layout(params), codes.bytes(), inputs.at("b_shuffled").bytes());
  shuffle(scale_layout(params), scales.bytes(), inputs.at("b_scale_shuffled").bytes());
}

int64_t shuffled_offset(const Layout& layout, int64_t row, int64_t column) { return layout.offset(row, column); }

// What a kernel finds in `stored` if it looks for each byte where `offset` says. Past the end it finds zeros.
Tensor gathered(const Tensor& stored, const Layout& layout, OffsetRule offset) {
  Tensor plain(stored.format(), {layout.rows, layout.columns});
  for (int64_t i = 0; i < plain.size(); ++i) {
    const int64_t at = offset(layout, i / layout.columns, i % layout.columns);
    if (at < stored.size()) plain.set_code(i, stored.code(at));
  }
  return plain;
}

// The same product with plain weights, for a kernel that looks for codes and scales by these rules.
void read_weights(Params& params, Tensors& inputs, OffsetRule of_codes, OffsetRule of_scales) {
  const bool is_shuffled = params.is("variant", "preshuffled");
  inputs["b_q"] = gathered(inputs.at(is_shuffled ? "b_shuffled" : "b_q"), code_layout(params), of_codes);
  inputs["b_scale"] =
      gathered(inputs.at(is_shuffled ? "b_scale_shuffled" : "b_scale"), scale_layout(params), of_scales);
  if (is_shuffled) params.set("variant", "a16wfp4");
}

Convention misread_weights(std::string matches_if, OffsetRule of_codes, OffsetRule of_scales) {
  return {std::move(matches_if),
          [=](Params& params, Tensors& inputs) { read_weights(params, inputs, of_codes, of_scales); }};
}

void skip_quantizing(Params& params, Tensors& inputs) {
  if (params.is("variant", "preshuffled")) read_weights(params, inputs, shuffled_offset, shuffled_offset);
  params.set("variant", "a16w4");
  params.erase("rule");
  params.erase("rounding");
}

Convention without_depths(std::string matches_if, int64_t begin, int64_t end) {
  return {std::move(matches_if), [begin, end](Params& params, Tensors& inputs) {
            const bool is_packed = params.is("variant", "a4w4");
            Tensor& a = inputs.at(is_packed ? "a_q" : "a");
            for (int64_t i = 0; i < a.size(); ++i) {
              const int64_t depth = i % a.columns() * (is_packed ? 2 : 1);
              if (depth >= begin && depth < end) a.set_code(i, 0);
            }
          }};
}

Convention dropped_tail(int64_t k, int64_t multiple) {
  return without_depths(
      fmt::format("the last {} of K are left out, as if K were a multiple of {}", k % multiple, multiple),
      k - k % multiple, k);
}

Terms blocks_of_k(const Params& params, const Tensors& /*inputs*/) {
  return {params.integer("k") / kBlockSize, [](int64_t begin, int64_t end) {
            return without_depths(fmt::format("K from {} to {} is left out, as by a lost tile or split",
                                              begin * kBlockSize, end * kBlockSize - 1),
                                  begin * kBlockSize, end * kBlockSize);
          }};
}

std::vector<Convention> gemm_conventions(const Params& params) {
  std::vector<Convention> all = rounding_conventions(params);
  if (params.is("variant", "preshuffled")) {
    all.push_back(misread_weights(kUnpaddedStride, shuffled_offset, unpadded_stride_offset));
    all.push_back(misread_weights("the shuffled scales are read as plain ones", shuffled_offset, plain_offset));
    all.push_back(misread_weights("the shuffled codes are read as plain ones", plain_offset, shuffled_offset));
    all.push_back(misread_weights("the shuffled weights are read as plain ones", plain_offset, plain_offset));
  } else {
    all.push_back(misread_weights("the plain codes are read as shuffled ones", shuffled_offset, plain_offset));
  }
  if (params.has("rule")) all.push_back({"A is not quantized (variant=a16w4)", skip_quantizing});
  all.push_back(swapped_nibbles("the weights'", {"b_q", "b_shuffled"}));
  const int64_t k = params.integer("k");
  for (int64_t multiple = 64; multiple <= 4096; multiple *= 2) {
    // Of the multiples that drop the same tail, the least speaks for all.
    if (k > multiple && k % multiple != k % (multiple / 2)) all.push_back(dropped_tail(k, multiple));
  }
  return all;
}

}  // namespace

const Workload& gemm_workload() {
  static const Workload workload{
      .contract = gemm_contract(),
      .families = names_of(families()),
      .fill = fill_gemm,
      .suites =
          {{"contest",
            {"m=4 n=2880 k=512", "m=16 n=2112 k=7168", "m=32 n=4096 k=512", "m=32 n=2880 k=512", "m=64 n=7168 k=2048",
             "m=256 n=3072 k=1536"}},
           {"contest_tests", {"m=8 n=2112 k=7168", "m={16,64} n=3072 k=1536", "m=256 n=2880 k=512"}},
           {"edges",
            {"m={0,1,9,65} n={0,16,48,272} k={0,64,320} values=codes",
             "variant={a16wfp4,a4w4,a16w4} m={0,1,17} n={0,1,7,33} k={0,32,160} values=codes",
             "variant={preshuffled,a16wfp4,a4w4,a16w4} m=19 n=80 k={192,1216} values={normal,outliers,coarse,ties,bits,"
             "positive,sparse,zeros,rows,wide,opposed,tiny,huge,nonfinite}",
             "m=18 n=48 k={448,1216} rule={even,floor,rceil,ceil,nearest} values={ties,thresholds,tiny,nonfinite}",
             "m=5 n=48 k=192 rounding={away,zero} values=ties",
             "variant={preshuffled,a4w4,a16w4} m=11 n=48 k=1088 a_gap={0,1,16} c_gap={0,1,2} out={bf16,f32} "
             "values=coarse",
             "m=3 n=32 k={128,2048} a_gap=1073741824 c_gap=1073741824 values=codes",
             "m=2 n=32 k=128 a_gap=4294967296 values=codes", "m=2 n=32 k=128 c_gap=4294967296 values=codes",
             // Long axes: past 16 bits, and many tiles in a number that fills no group.
             "m=65600 n=16 k=64 values=codes", "m=2 n=65616 k=64 values=codes", "m=2 n=16 k=65600 values=coarse",
             "m=2100 n=272 k=64 values=codes",
             // Sums that round, in an output that shows their last bit.
             "variant={preshuffled,a16w4} m=2 n=48 k=4096 out=f32 values=wide", "m=1 n=16 k=1024 others=160",
             "m=3 n=96 k={2880,7168,7680} values={normal,positive}",
             "variant=a16w4 m=32 n=256 k=7168 out={bf16,f32} values={normal,coarse}",
             "m=67 n=208 k={448,3392} values=codes config=all", "m=19 n=144 k={512,1920} values=codes config=all",
             "variant={a16wfp4,a4w4,a16w4} m=18 n=67 k={512,1664} values=sparse config=all",
             "variant={a16wfp4,a4w4,a16w4} m=7 n=35 k={416,1440} values=sparse config=all"}},
           {"large",
            {"m=32800 n=16 k=65536 values=coarse", "m=2 n=65552 k=65536 values=coarse",
             "variant=a4w4 m=2 n=65553 k=65536 values=coarse", "m=32800 n=65536 k=64 values=coarse",
             "variant={preshuffled,a4w4} m=4194400 n=16 k=64 values=coarse"}},
           {"models",
            {"m=4 n=2880 k={2880,4096}", "m=4 n=2112 k=7168", "m=4 n=3072 k=1536", "m=4 n=7168 k={256,2048}",
             // DeepSeek-R1's first attention projection and an expert's last; gpt-oss's two attention projections.
             "m={1,32,128,512,2048} n=2112 k=7168", "m={1,32,128,512,2048} n=7168 k=2048",
             "m={1,32,128,512,2048} n=5120 k=2880", "m={1,32,128,512,2048} n=2880 k=4096"}}},
      .conventions = gemm_conventions,
      .terms = blocks_of_k,
  };
  return workload;
}

}  // namespace ulpgate
