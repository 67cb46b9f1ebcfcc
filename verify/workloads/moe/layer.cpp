#include "reference/moe/layer.hpp"

#include <algorithm>

#include "reference/operators/mx_params.hpp"
#include "reference/operators/operators.hpp"
#include "verify/workloads/moe/routings.hpp"
#include "verify/workloads/moe/values.hpp"
#include "verify/workloads/workloads.hpp"

namespace ulpgate {
namespace {

void fill_tables(Tensors& inputs, const Params& params, uint64_t seed) {
  moe::fill_routing(inputs, params, params.integer("global_experts"), params.integer("experts"), Random(seed).at(-1));
}

void make_legal(Params& params) { params.set("topk", std::min(params.integer("topk"), params.integer("experts"))); }

// Each half is whole tiles of 32 rows, so in both layouts it is one run of bytes.
void swap_gate_and_up(Params& params, Tensors& inputs) {
  const moe::WeightLayout layout(params, 1);
  for (auto& [name, tensor] : inputs) {
    if (!name.starts_with("w1")) continue;
    const int64_t half = layout.part_rows * (name == "w1_bias" ? int64_t{sizeof(float)} : tensor.columns());
    for (int64_t expert = 0; expert < params.integer("experts"); ++expert) {
      const auto gate = tensor.bytes().subspan(2 * expert * half, half);
      std::ranges::swap_ranges(gate, tensor.bytes().subspan((2 * expert + 1) * half, half));
    }
  }
}

template <class Change>
Convention with_routing_weights(std::string matches_if, Change change) {
  return {std::move(matches_if), [change](Params& /*params*/, Tensors& inputs) {
            Tensor& weights = inputs.at("topk_weights");
            for (int64_t i = 0; i < weights.size(); ++i)
              weights.set_value(i, change(weights.value(i), i % weights.columns()));
          }};
}

void skip_quantizing(Params& params, Tensors& /*inputs*/) {
  params.set("act_quant", "none");
  params.erase("rounding");
  params.erase("h_dtype");
}

std::vector<Convention> conventions(const Params& params) {
  std::vector<Convention> all = rounding_conventions(params);
  for (const std::string& rule : rule_param().choices)
    all.push_back(other_value("activations are scaled by another rule", "act_quant", rule));
  all.push_back({"the activations are not quantized (act_quant=none)", skip_quantizing});
  all.push_back(other_value("h is quantized without a rounding to bf16", "h_dtype", "f32"));
  all.push_back({"gate and up are swapped", swap_gate_and_up});
  all.push_back(with_routing_weights("the routing weight is applied twice",
                                     [](double weight, int64_t) { return weight * weight; }));
  all.push_back(with_routing_weights("the routing weight is left out", [](double, int64_t) { return 1.0; }));
  const int64_t last = params.integer("topk") - 1;
  all.push_back(with_routing_weights("each token's last expert is left out",
                                     [last](double weight, int64_t slot) { return slot == last ? 0 : weight; }));
  all.push_back(swapped_nibbles("the weights'", {"w1_q", "w2_q", "w1_shuffled", "w2_shuffled"}));
  return all;
}

std::vector<std::string> edges() {
  const std::string small = " experts=5 topk=3 d_hidden=192 d_expert=96 pad=32";
  return {
      "tokens={0,1,33} experts={1,3} topk=1 d_hidden=32 d_expert=32 pad=32 layout={shuffled,plain} shared=0",
      "tokens=1 experts=2 topk=1 d_hidden=32 d_expert=32 pad=32 others=160",
      "tokens=11 experts=4 topk=3 d_hidden=256 d_expert=256 act_quant={even,none} "
      "values={normal,outliers,one_slot,coarse,codes,"
      "sparse,spread,saturated,rows,scaled,tiny,nonfinite}",
      "tokens=9 act_quant={even,floor,rceil,ceil,nearest} expose={0,1} values=thresholds" + small,
      "tokens=40 h_dtype=f32 expose={0,1}" + small,
      "tokens=9 rounding={rne,away,zero} values=ties" + small,
      "tokens=7 activation=swiglu bias=1 act_quant={even,none} layout={shuffled,plain} shared=0 "
      "values={coarse,saturated}" +
          small,
      "tokens=7 activation=swiglu swiglu_alpha=1 swiglu_limit=1.5 act_quant=none expose=1" + small,
      "tokens=18 mask={0,1} skips={0,1} bias=1 expose={0,1}" + small,
      "tokens=5 experts=3 topk=2 d_hidden=288 d_expert=160 pad={256,128} layout={shuffled,plain}",
      "tokens={70,300} experts=9 topk=2 d_hidden=64 d_expert=64 pad=64 routing={uniform,skewed,same,few}",
      "tokens=200 experts=2100 d_hidden=64 d_expert=64 pad=64 mask=1",
      "tokens=40 experts=70 topk=4 d_hidden=512 d_expert=160 expose=1",
      "tokens=3 experts=2 topk=2 d_hidden=8448 d_expert=96 pad=32 layout=plain",
      "tokens=16 experts={257,600} d_hidden=64 d_expert=64 pad=64 values={normal,one_slot}",
      "tokens={5,150} experts=3 topk=2 d_hidden=1024 d_expert=256 config=all",
      "tokens=20 experts=3 topk=2 d_hidden=576 d_expert=320 pad=64 act_quant={even,none} bias=1 skips=1 expose=1 "
      "values=coarse config=all",
  };
}

}  // namespace

const Workload& moe_workload() {
  static const Workload workload{
      .contract = moe_contract(),
      .families = moe::family_names(),
      .fill = moe::fill_layer,
      .suites = {{"contest",
                  {"tokens={16,128,512} experts=257 d_expert=256", "tokens={16,128,512} experts=33 d_expert=512",
                   "tokens=512 experts=33 d_expert=2048"}},
                 {"contest_tests",
                  {"tokens=8 experts=257 d_hidden=4096 d_expert=1024", "tokens=32 experts=33 d_expert=2048",
                   "tokens=128 experts=65 topk=7 d_hidden=4096 d_expert=1536"}},
                 {"edges", edges()},
                 {"outliers",
                  {"tokens={16,128,512} experts=257 d_expert=256 values=outliers",
                   "tokens={16,128,512} experts=33 d_expert=512 values=outliers",
                   "tokens=512 experts=33 d_expert=2048 values=outliers"}},
                 {"serving",
                  {"tokens=64 experts=32 topk=4 d_hidden=2880 d_expert=2880 activation=swiglu bias=1 shared=0 pad=64 "
                   "act_quant={even,none} values=coarse"}},
                 {"models",
                  {"tokens=16 experts=3 topk=2 d_hidden=7168 d_expert=256",
                   "tokens=16 experts=2 topk=2 d_hidden=2880 d_expert=2880"}}},
      .conventions = conventions,
      .fill_tables = fill_tables,
      .make_legal = make_legal,
      .fuzz_budget = 3,
  };
  return workload;
}

}  // namespace ulpgate
