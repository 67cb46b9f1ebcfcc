#include "reference/operators/operators.hpp"
#include "reference/text.hpp"
#include "verify/cases/families.hpp"
#include "verify/workloads/workloads.hpp"

namespace ulpgate {
namespace {

void fill_quant(Tensors& inputs, const Params& params, const std::string& family, uint64_t seed) {
  if (params.is("scheme", "gptoss")) {
    fill_mxfp4(inputs.at("blocks"), inputs.at("scales"), *find_family(family), seed, Side::kWeights);
    return;
  }
  const Format target = params.has("format") ? format_named(params.text("format")) : Format::kE2m1;
  fill_values(inputs.at("x"), *find_family(family), seed, *info(target).element);
}

void swap_neighbours(Params& /*params*/, Tensors& inputs) {
  Tensor& x = inputs.at("x");
  for (int64_t i = 0; i + 1 < x.size(); i += 2) {
    const uint32_t even = x.code(i);
    x.set_code(i, x.code(i + 1));
    x.set_code(i + 1, even);
  }
}

std::vector<Convention> quant_conventions(const Params& params) {
  std::vector<Convention> all = rounding_conventions(params);
  if (params.is("format", "e2m1")) all.push_back({"the first element of a pair is the high nibble", swap_neighbours});
  if (params.is("format", "e4m3fn")) all.push_back(other_value("fp8 is the other flavour", "format", "e4m3fnuz"));
  if (params.is("format", "e4m3fnuz")) all.push_back(other_value("fp8 is the other flavour", "format", "e4m3fn"));
  if (params.is("format", "e5m2")) all.push_back(other_value("fp8 is the other flavour", "format", "e5m2fnuz"));
  if (params.is("format", "e5m2fnuz")) all.push_back(other_value("fp8 is the other flavour", "format", "e5m2"));
  if (params.is("scales", "shuffled")) {
    const formats::Layout layout{formats::LayoutKind::kScaleE8m0, params.integer("m"),
                                 formats::ceil_div(params.integer("k"), formats::kBlockSize)};
    all.push_back(misplaced("the scales are written plain, not shuffled", "scale_shuffled", layout, plain_offset));
    all.push_back(misplaced("the scales are padded, but not shuffled", "scale_shuffled", layout, padded_plain_offset));
    all.push_back(misplaced(kUnpaddedStride, "scale_shuffled", layout, unpadded_stride_offset));
  }
  if (params.has("arith")) {
    all.push_back(other_value("quotients are rounded to bf16", "arith", "bf16"));
    all.push_back(other_value("quotients stay f32", "arith", "f32"));
  }
  return all;
}

}  // namespace

const Workload& quant_workload() {
  static const Workload workload{
      .contract = quant_contract(),
      .families = names_of(families()),
      .fill = fill_quant,
      .suites = {{"contest", {"m={256,16384} k=7168"}},
                 {"edges",
                  {"m={0,1,31,33,257} k={0,2,32,100,288} scales={plain,shuffled} values=codes",
                   "m=37 k=320 rule={even,floor,rceil,ceil,nearest} rounding={rne,away,zero} x_dtype={bf16,f32} "
                   "values={ties,thresholds,tiny}",
                   "m=37 k=320 format={e4m3fn,e5m2,e4m3fnuz,e2m3,e3m2} rule={even,floor,rceil,ceil} "
                   "values={ties,thresholds}",
                   "m=70 k=512 format={e2m1,e4m3fn,e5m2} rule={even,floor} "
                   "values={normal,outliers,bits,sparse,zeros,opposed,tiny,huge,nonfinite}",
                   "m=70 k=512 rule={rceil,ceil,nearest} values={bits,huge,nonfinite}",
                   "m=5 k={33,96} format=e4m3fn x_dtype={bf16,f32} x_gap={0,1,8} values=bits",
                   "m=3 k={96,256} x_gap={1,8,1073741824} scales=shuffled values=bits",
                   "m=2 k=96 x_gap=4294967296 values=bits", "m=65600 k=32 scales=shuffled values=codes",
                   "scheme={mx,tensor} m=1 k={4102,65602} values=ends",
                   "m=67 k={1120,1122} scales={plain,shuffled} values=wide config=all",
                   "scheme=tensor format={e4m3fn,e4m3fnuz,e5m2,e5m2fnuz} arith={bf16,f32} m=9 k=576 "
                   "values={normal,ties,zeros,tiny,huge,nonfinite}",
                   "scheme=tensor m={0,1,300} k={1,7,1024} x_gap={0,3}",
                   "scheme={ggml,gptoss} m={0,1,5} k={32,96} values={ties,tiny,nonfinite}"}},
                 {"large",
                  {"m=32800 k=65536 scales={plain,shuffled}", "m=32768 k=65536", "scheme=tensor m=32800 k=65536"}},
                 {"models", {"m=64 k={512,1536,2048,2880,7168}"}}},
      .conventions = quant_conventions,
  };
  return workload;
}

}  // namespace ulpgate
