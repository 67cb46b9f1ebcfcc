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

void fill(Tensors& inputs, const Params& params, const std::string& family_name, uint64_t seed) {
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

// The same product with plain weights. `scale_offset` says where the kernel finds each shuffled scale.
template <class Offset>
void read_as_plain(Params& params, Tensors& inputs, Offset scale_offset) {
  if (!params.is("variant", "preshuffled")) return;
  const Layout layout = scale_layout(params);
  Tensor& codes = inputs["b_q"] = plain_tensor(Format::kE2m1Pair, code_layout(params));
  Tensor& scales = inputs["b_scale"] = plain_tensor(Format::kE8m0, layout);
  unshuffle(code_layout(params), inputs.at("b_shuffled").bytes(), codes.bytes());
  const Tensor& shuffled = inputs.at("b_scale_shuffled");
  for (int64_t i = 0; i < scales.size(); ++i) {
    scales.set_code(i, shuffled.code(scale_offset(layout, i / layout.columns, i % layout.columns)));
  }
  params.set("variant", "a16wfp4");
}

void stride_scales_by_k(Params& params, Tensors& inputs) {
  read_as_plain(params, inputs, [](const Layout& layout, int64_t row, int64_t block) {
    return row / 32 * 32 * layout.columns + layout.offset(row % 32, block);
  });
}

void take_scales_as_plain(Params& params, Tensors& inputs) {
  read_as_plain(params, inputs,
                [](const Layout& layout, int64_t row, int64_t block) { return row * layout.columns + block; });
}

void skip_quantizing(Params& params, Tensors& inputs) {
  read_as_plain(params, inputs, std::mem_fn(&Layout::offset));
  params.set("variant", "a16w4");
  params.erase("rule");
  params.erase("rounding");
}

Convention dropped_tail(int64_t k, int64_t multiple) {
  const int64_t kept = k / multiple * multiple;
  return {"the last " + std::to_string(k - kept) + " of K are left out, as if K were a multiple of " +
              std::to_string(multiple),
          [k, kept](Params& params, Tensors& inputs) {
            Tensor& a = inputs.at(params.is("variant", "a4w4") ? "a_q" : "a");
            for (int64_t i = 0; i < a.size(); ++i) {
              if (i % a.columns() * k >= kept * a.columns()) a.set_code(i, 0);
            }
          }};
}

std::vector<Convention> conventions(const Params& params) {
  std::vector<Convention> all = rounding_conventions(params);
  if (params.is("variant", "preshuffled")) {
    all.push_back({"each 32 rows of shuffled scales are K bytes apart, not 32 * up(K/32, 8)", stride_scales_by_k});
    all.push_back({"the shuffled scales are read as plain ones", take_scales_as_plain});
  }
  if (params.has("rule")) all.push_back({"A is not quantized (variant=a16w4)", skip_quantizing});
  all.push_back(swapped_nibbles("the weights'", {"b_q", "b_shuffled"}));
  const int64_t k = params.integer("k");
  for (int64_t multiple = 64; multiple <= 4096; multiple *= 2) {
    // Of the multiples that drop the same tail, the least speaks for all.
    if (k % multiple != k % (multiple / 2)) all.push_back(dropped_tail(k, multiple));
  }
  return all;
}

}  // namespace

const Workload& gemm_workload() {
  static const Workload workload{
      .contract = gemm_contract(),
      .families = names_of(families()),
      .fill = fill,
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
             "m=3 n=32 k={128,2048} a_gap=1073741824 c_gap=1073741824 values=codes", "m=1 n=16 k=1024 others=160",
             "m=3 n=96 k={2880,7168,7680} values={normal,positive}",
             "variant=a16w4 m=32 n=256 k=7168 out={bf16,f32} values={normal,coarse}",
             "m=67 n=208 k={448,3392} values=codes config=all",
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
      .conventions = conventions,
  };
  return workload;
}

}  // namespace ulpgate
