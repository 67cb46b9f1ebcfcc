#include <algorithm>

#include "reference/operators/operators.hpp"
#include "verify/workloads/moe/routings.hpp"
#include "verify/workloads/workloads.hpp"

namespace ulpgate {
namespace {

void fill_sort_tables(Tensors& inputs, const Params& params, uint64_t seed) {
  const int64_t experts = params.integer("num_experts");
  Random random = Random(seed).at(0);
  const int64_t kept = random.pick({experts / 2, experts / 2, (experts + 7) / 8, experts, int64_t{0}});
  moe::fill_routing(inputs, params, experts, kept, random);
}

void fill_sort(Tensors& inputs, const Params& params, const std::string& family, uint64_t seed) {
  Tensor& weights = inputs.at("topk_weights");
  moe::fill_routing_weights(weights, params, Random(seed).at(1));
  // A weight of zero does not make a pair padding.
  Random random = Random(seed).at(2);
  for (int64_t i = 0; family == "sparse" && i < weights.size(); ++i) {
    if (random.one_in(2)) weights.set_value(i, random.pick({0.0, -0.0, 0x1p-140}));
  }
}

void make_sort_legal(Params& params) {
  params.set("topk", std::min(params.integer("topk"), params.integer("num_experts")));
}

}  // namespace

const Workload& sort_workload() {
  static const Workload workload{
      .contract = sort_contract(),
      .families = {"normal", "sparse"},
      .fill = fill_sort,
      .suites = {{"edges",
                  {"tokens={0,1,33} topk=1 num_experts={1,8} block_m={1,16}",
                   "tokens={32,65} num_experts={33,257} routing={uniform,skewed,same,few} shared=0",
                   "tokens=37 topk=3 num_experts={8,600} block_m={7,64} mask={0,1} skips={0,1} values=sparse",
                   "tokens=65600 topk=1 num_experts=3 shared=0", "tokens=3000 num_experts=3000 mask=1 skips=1",
                   "tokens=1100 topk=2 num_experts={5,1030} block_m=128 config=all",
                   "tokens=3 topk=127 num_experts=130 block_m=2"}},
                 {"serving", {"tokens={16,512} num_experts={33,257}"}},
                 {"models", {"tokens=128 num_experts={33,257}", "tokens=128 topk=4 num_experts=128 block_m=64"}}},
      .fill_tables = fill_sort_tables,
      .make_legal = make_sort_legal,
      .fuzz_budget = 0.5,
  };
  return workload;
}

}  // namespace ulpgate
