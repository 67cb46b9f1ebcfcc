#include <algorithm>

#include "reference/operators/operators.hpp"
#include "verify/workloads/moe/conventions.hpp"
#include "verify/workloads/moe/routings.hpp"
#include "verify/workloads/moe/values.hpp"
#include "verify/workloads/workloads.hpp"

namespace ulpgate {
namespace {

void fill_moe_tables(Tensors& inputs, const Params& params, uint64_t seed) {
  moe::fill_routing(inputs, params, params.integer("global_experts"), params.integer("experts"), Random(seed).at(-1));
}

void make_moe_legal(Params& params) { params.set("topk", std::min(params.integer("topk"), params.integer("experts"))); }

std::vector<std::string> moe_edges() {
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
      "tokens=40 skips=1 values=nonfinite" + small,
      "tokens=24 shared=0 values=weights" + small,
      "tokens=1 experts=3 topk=2 d_hidden={4096,7168} d_expert=64 pad=64",
      "tokens=2100 experts=2 topk=1 d_hidden=64 d_expert=64 pad=64",
      "tokens=200 experts=2100 d_hidden=64 d_expert=64 pad=64 mask=1",
      "tokens=64 experts=120 d_hidden=1024 d_expert=512 values={normal,sparse}",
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
                 {"edges", moe_edges()},
                 {"large", {"tokens=128 experts=300 d_expert=2048 routing=few"}},
                 {"outliers",
                  {"tokens={16,128,512} experts=257 d_expert=256 values=outliers",
                   "tokens={16,128,512} experts=33 d_expert=512 values=outliers",
                   "tokens=512 experts=33 d_expert=2048 values=outliers"}},
                 {"serving",
                  {"tokens=64 experts=32 topk=4 d_hidden=2880 d_expert=2880 activation=swiglu bias=1 shared=0 pad=64 "
                   "act_quant={even,none} values=coarse"}},
                 {"models",
                  {"tokens=16 experts=3 topk=2 d_hidden=7168 d_expert=256",
                   "tokens=16 experts=2 topk=2 d_hidden=2880 d_expert=2880",
                   "tokens={1,64,2048} experts={32,128} topk=4 d_hidden=2880 d_expert=2880 activation=swiglu bias=1 "
                   "shared=0 pad=64"}}},
      .conventions = moe::conventions,
      .terms = moe::used_experts,
      .fill_tables = fill_moe_tables,
      .make_legal = make_moe_legal,
      .fuzz_budget = 3,
  };
  return workload;
}

}  // namespace ulpgate
