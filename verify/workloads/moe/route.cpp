#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "reference/operators/operators.hpp"
#include "verify/cases/random.hpp"
#include "verify/workloads/workloads.hpp"

namespace ulpgate {
namespace {

double draw_logit(std::string_view family, Random of_token, Random random, int64_t experts) {
  const double normal = random.normal();
  if (family == "ties") return static_cast<double>(random.between(-2, 2)) / 2;
  if (family == "close")
    return 1 + static_cast<double>(random.between(0, 4 * experts)) * of_token.pick({0x1p-23, 0x1p-17});
  if (family == "offset") return normal + of_token.pick({-200.0, -60.0, 100.0, 5000.0});
  if (family == "underflow") return normal * of_token.pick({30.0, 100.0, 1000.0});
  if (family == "masked") return random.one_in(of_token.pick({2, 8, 64})) ? normal : -HUGE_VAL;
  if (family == "nonfinite" && of_token.one_in(3) && random.one_in(of_token.pick<int64_t>({1, 2, experts}))) {
    return random.pick<double>({NAN, NAN, HUGE_VAL});
  }
  return normal;
}

void fill_route(Tensors& inputs, const Params& params, const std::string& family, uint64_t seed) {
  const int64_t experts = params.integer("experts");
  Tensor& logits = inputs.at("logits");
  std::vector<double> row(experts);
  for (int64_t token = 0; token < logits.rows(); ++token) {
    const Random of_token = Random(seed).at(0).at(token);
    for (int64_t i = 0; i < experts; ++i) row[i] = draw_logit(family, of_token, of_token.at(i), experts);
    logits.set_values(token * experts, row);
  }
  if (!inputs.contains("bias")) return;
  Random random = Random(seed).at(1);
  // With every key below 0, a dropped group must still lose.
  const double offset = family == "negative" ? -2 : 0;
  const double spread = family == "ties" || family == "close" ? 0 : 0.1;
  for (int64_t i = 0; i < experts; ++i) inputs.at("bias").set_value(i, offset + spread * random.normal());
}

void make_route_legal(Params& params) {
  int64_t candidates = params.integer("experts");
  if (params.has("n_group")) {
    const int64_t groups = std::clamp<int64_t>(params.integer("n_group"), 1, std::max<int64_t>(candidates / 2, 1));
    const int64_t size = std::max<int64_t>(candidates / groups, 2);
    params.set("n_group", groups);
    params.set("experts", groups * size);
    params.set("topk_group", std::min(params.integer("topk_group"), groups));
    candidates = params.integer("topk_group") * size;
  }
  params.set("topk", std::min(params.integer("topk"), candidates));
}

std::vector<Convention> route_conventions(const Params& params) {
  std::vector<Convention> all{params.is("renormalize", "1")
                                  ? other_value("the weights are not renormalized", "renormalize", "0")
                                  : other_value("the weights are renormalized", "renormalize", "1")};
  if (params.is("mode", "softmax")) return all;
  all.push_back(other_value("route_scale is left out", "route_scale", "1"));
  all.push_back({"route_scale is applied twice", [](Params& changed, Tensors& /*inputs*/) {
                   changed.set("route_scale",
                               fmt::format("{}", changed.real("route_scale") * changed.real("route_scale")));
                 }});
  all.push_back(other_value("no group is dropped", "topk_group", params.text("n_group")));
  all.push_back({"the bias is left out",
                 [](Params& /*params*/, Tensors& inputs) { std::ranges::fill(inputs.at("bias").bytes(), 0); }});
  return all;
}

}  // namespace

const Workload& route_workload() {
  static const Workload workload{
      .contract = route_contract(),
      .families = {"normal", "ties", "close", "offset", "underflow", "masked", "negative", "nonfinite"},
      .fill = fill_route,
      .suites =
          {{"edges",
            {"tokens={0,1,9} experts={1,33,513} topk=1 shared={0,1}", "mode={softmax,grouped} tokens=3 experts=4096",
             "tokens=7 experts={32,257,1030} topk={8,32} renormalize={0,1}",
             "mode={softmax,grouped} tokens=19 renormalize={0,1} "
             "values={normal,ties,close,offset,underflow,masked,negative,nonfinite}",
             "tokens=19 experts={33,100} values={masked,nonfinite}",
             "mode=grouped tokens=5 experts={96,768} n_group={1,3,48} topk_group=1 topk=2 route_scale=2.5 "
             "values={normal,ties}",
             "mode=grouped tokens=5 experts=160 n_group=8 topk_group={3,8} topk=6 shared=2 renormalize=1 config=all"}},
           {"serving",
            {"tokens={16,512} shared=1", "mode=grouped tokens={16,512} renormalize=1 route_scale=2.5 shared=1"}},
           {"models",
            {"tokens=64 experts={32,128} topk=4", "mode=grouped tokens=64 experts=256",
             "mode=grouped tokens=64 experts=384 n_group=1 topk_group=1"}}},
      .conventions = route_conventions,
      .make_legal = make_route_legal,
      .fuzz_budget = 0.25,
  };
  return workload;
}

}  // namespace ulpgate
