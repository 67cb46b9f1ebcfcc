// route: the top-k experts of each token and their weights, by softmax or by DeepSeek's grouped sigmoid.
#include <algorithm>
#include <cmath>
#include <memory>

#include "reference/error.hpp"
#include "reference/index_table.hpp"
#include "reference/moe/routing.hpp"
#include "reference/operators/operators.hpp"

namespace ulpgate {
namespace {

using Role = TensorSpec::Role;

Shape output_shape(const Params& params) {
  return {params.integer("tokens"), params.integer("topk") + params.integer("shared")};
}

TensorSpecs route_tensors(const Params& params) {
  TensorSpecs specs{{"logits", Role::kInput, Format::kF32, {params.integer("tokens"), params.integer("experts")}}};
  if (params.is("mode", "grouped")) specs.push_back({"bias", Role::kWeight, Format::kF32, {params.integer("experts")}});
  specs.push_back({"topk_ids", Role::kOutput, Format::kI32, output_shape(params)});
  specs.push_back({"topk_weights", Role::kOutput, Format::kF32, output_shape(params)});
  return specs;
}

Params infer_route(const Params& /*choices*/, const Tensors& inputs) {
  const Tensor& logits = required_input(inputs, "logits");
  return {{"tokens", std::to_string(logits.rows())}, {"experts", std::to_string(logits.columns())}};
}

void check_route_params(const Params& params) {
  const int64_t experts = params.integer("experts");
  int64_t candidates = experts;
  if (params.is("mode", "grouped")) {
    const int64_t groups = params.integer("n_group");
    if (experts % groups != 0 || experts / groups < 2) {
      throw InputError("n_group=" + params.text("n_group") + " must cut experts=" + params.text("experts") +
                       " into equal groups of 2 or more");
    }
    if (params.integer("topk_group") > groups) {
      throw InputError("topk_group=" + params.text("topk_group") + " is more than n_group=" + params.text("n_group"));
    }
    candidates = experts / groups * params.integer("topk_group");
  }
  if (params.integer("topk") > candidates) {
    throw InputError("topk=" + params.text("topk") + " is more than the " + std::to_string(candidates) +
                     " experts to choose from");
  }
}

// Each row has the ids of `chosen` where those are a valid choice, in their order, and else the best.
Expectations routed(const Params& params, const Profile& profile, const Tensors& inputs, const Tensor* chosen) {
  const Shape shape = output_shape(params);
  const int64_t topk = params.integer("topk");
  const int64_t experts = params.integer("experts");
  Tensor ids(Format::kI32, shape);
  Sums weights{std::vector<double>(ids.size(), 1), std::vector<float>(ids.size()), {}};
  parallel_for(shape[0], 16, [&](int64_t begin, int64_t end) {
    for (int64_t token = begin; token < end; ++token) {
      const moe::TokenScores scores(params, profile, inputs, token);
      const int64_t first = token * shape[1];
      std::vector<int64_t> row(topk);
      for (int64_t slot = 0; chosen != nullptr && slot < topk; ++slot) row[slot] = chosen->integer(first + slot);
      if (chosen == nullptr || !scores.allows(row)) row = scores.best_choice();
      for (int64_t slot = 0; slot < shape[1]; ++slot)
        ids.set_integer(first + slot, slot < topk ? row[slot] : experts + slot - topk);
      int64_t at = first;
      for (const moe::Estimate& weight : scores.weights(row)) {
        weights.value[at] = weight.value;
        weights.error[at++] = std::isinf(weight.most)
                                  ? HUGE_VALF
                                  : rounded_up_error(std::max(weight.most - weight.value, weight.value - weight.least));
      }
    }
  });
  return {{"topk_ids", Expectation::of_bits(std::move(ids))},
          {"topk_weights",
           {.format = Format::kF32, .shape = shape, .sums = std::make_shared<const Sums>(std::move(weights))}}};
}

Expectations model_route(const ModelRequest& request) {
  Expectations outputs = routed(request.params, request.profile, request.inputs, nullptr);
  outputs.at("topk_ids").in_light_of = [params = request.params, profile = request.profile,
                                        &inputs = request.inputs](const Tensors& got) {
    return got.contains("topk_ids") ? routed(params, profile, inputs, &got.at("topk_ids")) : Expectations{};
  };
  return outputs;
}

}  // namespace

const Contract& route_contract() {
  constexpr const char* kGrouped = "mode == grouped";
  static const Contract contract{
      .name = "route",
      .summary = "the top-k experts of each token, and their weights",
      .params = {ParamSpec::choice("mode", {"softmax", "grouped"}), ParamSpec::choice("renormalize", {"0", "1"}),
                 ParamSpec::real("route_scale", {"1", "2.5"}, kGrouped), ParamSpec::size("tokens", 16, 300),
                 ParamSpec::size("experts", 256, 2100), ParamSpec::size("topk", 8, 32),
                 ParamSpec::size("shared", 0, 2).often_default(), ParamSpec::size("n_group", 8, 70, kGrouped),
                 ParamSpec::size("topk_group", 4, 16, kGrouped)},
      .rules = {{"", "experts >= 1 && topk >= 1 && n_group >= 1 && topk_group >= 1", "there must be at least one"},
                {"", "topk <= 32 && shared <= 32 && experts <= 1048576", "that is the limit"}},
      .tensors = route_tensors,
      .infer = infer_route,
      .model = model_route,
      .check_params = check_route_params,
  };
  return contract;
}

}  // namespace ulpgate
