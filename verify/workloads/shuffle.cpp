#include "reference/operators/operators.hpp"
#include "verify/cases/families.hpp"
#include "verify/workloads/workloads.hpp"

namespace ulpgate {
namespace {

void fill_shuffle(Tensors& inputs, const Params& /*params*/, const std::string& /*family*/, uint64_t seed) {
  fill_bytes(inputs.at("x"), Random(seed));
}

std::vector<Convention> shuffle_conventions(const Params& params) {
  std::vector<Convention> all;
  if (params.has("gate_up")) {
    all = {other_value("gate and up rows are not interleaved", "gate_up", "0"),
           other_value("gate and up rows are interleaved", "gate_up", "1")};
  }
  Params inverse = params;
  inverse.set("inverse", "1");
  const formats::Layout layout = *shuffle_contract().tensors(inverse).front().padded;
  if (params.is("inverse", "0"))
    all.push_back(misplaced("the bytes are not shuffled", "y", layout, padded_plain_offset));
  if (params.text("layout").starts_with("weight"))
    all.push_back(other_value("it shuffles the other way", "inverse", params.is("inverse", "0") ? "1" : "0"));
  return all;
}

}  // namespace

const Workload& shuffle_workload() {
  static const Workload workload{
      .contract = shuffle_contract(),
      .families = {"bytes"},
      .fill = fill_shuffle,
      .suites = {{"contest",
                  {"layout=scale_e8m0 rows=7168 cols=64 inverse={0,1}",
                   "layout=weight_16x16 rows=7168 cols=1024 inverse={0,1}"}},
                 {"edges",
                  {"layout={scale_e8m0,scale_128x4} inverse={0,1} rows={0,1,17,33,256,257} cols={0,1,7,8,90}",
                   "layout=weight_16x16 inverse={0,1} experts={1,3} rows={0,16,144} cols={0,32,160,1440}",
                   "inverse={0,1} rows=65600 cols=3",
                   "layout=scale_moe inverse={0,1} gate_up={0,1} experts={1,3} rows={32,96} cols={1,10}",
                   "layout=weight_moe inverse={0,1} gate_up={0,1} experts={1,3} rows={32,96} cols={64,192}"}},
                 {"large", {"layout={scale_e8m0,weight_16x16} inverse={0,1} rows=65552 cols=32768"}},
                 {"models", {"rows=2880 cols=90", "layout=weight_16x16 rows=2880 cols=1440"}}},
      .conventions = shuffle_conventions,
  };
  return workload;
}

}  // namespace ulpgate
