#include "kernels/common/moe/arguments.hpp"

#include <limits>
#include <numbers>

#include "kernels/common/call_reader.hpp"

namespace ulpgate::kernels::moe {
namespace {

int32_t size(const ulpgate_call& call, const char* name) { return static_cast<int32_t>(ulpgate_integer(&call, name)); }

double real(const ulpgate_call& call, const char* name, double otherwise) {
  const ulpgate_param* param = ulpgate_find_param(&call, name);
  return param != nullptr ? param->real : otherwise;
}

template <class Item>
Item* data(const ulpgate_call& call, Names names) {
  return static_cast<Item*>(tensor(call, names).data);
}

Routing routing(const ulpgate_call& call, int32_t experts) {
  const ulpgate_tensor* mask = ulpgate_find_tensor(&call, "expert_mask");
  return {.tokens = size(call, "tokens"),
          .topk = size(call, "topk"),
          .id_count = mask != nullptr ? static_cast<int32_t>(mask->shape[0]) : experts,
          .ids = data<int32_t>(call, {"topk_ids"}),
          .weights = data<float>(call, {"topk_weights"}),
          .mask = data<int32_t>(call, {"expert_mask"})};
}

ExpertWeights weights(const ulpgate_call& call, Names codes_names, Names scales_names, const char* bias_name) {
  const ulpgate_tensor codes = tensor(call, codes_names);
  return {.codes = static_cast<const uint8_t*>(codes.data),
          .scales = data<uint8_t>(call, scales_names),
          .bias = data<float>(call, {bias_name}),
          .rows = static_cast<int32_t>(codes.shape[1]),
          .blocks = static_cast<int32_t>(codes.shape[2] / 16),
          .is_shuffled = is(call, "layout", "shuffled")};
}

Activation activation(const ulpgate_call& call) {
  if (!is(call, "activation", "swiglu"))
    return {-std::numbers::log2e_v<float>, std::numeric_limits<float>::infinity(), 0};
  return {.slope = static_cast<float>(-std::numbers::log2e * real(call, "swiglu_alpha", 1.702)),
          .limit = static_cast<float>(real(call, "swiglu_limit", 7)),
          .up_offset = 1};
}

}  // namespace

RouteArguments route_arguments(const ulpgate_call& call) {
  return {.is_grouped = is(call, "mode", "grouped"),
          .renormalizes = is(call, "renormalize", "1"),
          .tokens = ulpgate_integer(&call, "tokens"),
          .experts = size(call, "experts"),
          .topk = size(call, "topk"),
          .shared = size(call, "shared"),
          .groups = size(call, "n_group"),
          .kept_groups = size(call, "topk_group"),
          .scale = static_cast<float>(real(call, "route_scale", 1)),
          .logits = data<float>(call, {"logits"}),
          .bias = data<float>(call, {"bias"}),
          .ids = data<int32_t>(call, {"topk_ids"}),
          .weights = data<float>(call, {"topk_weights"}),
          .workspace = call.workspace};
}

SortArguments sort_arguments(const ulpgate_call& call) {
  return {.routing = routing(call, size(call, "num_experts")),
          .block_m = size(call, "block_m"),
          .length = tensor(call, {"sorted_ids"}).shape[0],
          .sorted_ids = data<int32_t>(call, {"sorted_ids"}),
          .sorted_weights = data<float>(call, {"sorted_weights"}),
          .sorted_expert_ids = data<int32_t>(call, {"sorted_expert_ids"}),
          .num_valid = data<int32_t>(call, {"num_valid"}),
          .workspace = call.workspace};
}

MoeArguments moe_arguments(const ulpgate_call& call) {
  const ExpertWeights w1 = weights(call, {"w1_shuffled", "w1_q"}, {"w1_scale_shuffled", "w1_scale"}, "w1_bias");
  const auto rule = choice<ScaleRule>(call, "act_quant", {"even", "floor", "rceil", "ceil", "nearest"});
  return {.routing = routing(call, size(call, "experts")),
          .experts = size(call, "experts"),
          .hidden = size(call, "d_hidden"),
          .width = is(call, "expose", "1") ? w1.rows / 2 : size(call, "d_expert"),
          .w1 = w1,
          .w2 = weights(call, {"w2_shuffled", "w2_q"}, {"w2_scale_shuffled", "w2_scale"}, "w2_bias"),
          .activation = activation(call),
          .format = {.is_mxfp4 = !is(call, "act_quant", "none"),
                     .ties = choice<Ties>(call, "rounding", {"rne", "away", "zero"}),
                     .rounding = ScaleRounding(rule, CodeFormat::kE2m1)},
          .x = data<uint16_t>(call, {"x"}),
          .out = data<uint16_t>(call, {"out"}),
          .exposed_h = data<uint8_t>(call, {"h_q", "h"}),
          .exposed_scales = data<uint8_t>(call, {"h_scale"}),
          .workspace = call.workspace};
}

}  // namespace ulpgate::kernels::moe
