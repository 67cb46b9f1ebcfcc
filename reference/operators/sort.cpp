// sort: the (token, slot) pairs grouped by expert, each run padded to whole blocks.
#include <tuple>

#include "reference/error.hpp"
#include "reference/moe/assignment.hpp"
#include "reference/operators/operators.hpp"

namespace ulpgate {
namespace {

using Role = TensorSpec::Role;

constexpr int kSlotShift = 24;

// Enough for any routing.
int64_t capacity(const Params& params) {
  return (params.integer("tokens") - 1) * params.integer("topk") +
         params.integer("num_experts") * params.integer("block_m");
}

TensorSpecs sort_tensors(const Params& params) {
  const Shape pairs{params.integer("tokens"), params.integer("topk")};
  const int64_t entries = capacity(params);
  TensorSpecs specs{{"topk_ids", Role::kInput, Format::kI32, pairs},
                    {"topk_weights", Role::kInput, Format::kF32, pairs}};
  if (params.is("mask", "1"))
    specs.push_back({"expert_mask", Role::kInput, Format::kI32, {params.integer("num_experts")}});
  specs.insert(
      specs.end(),
      {{"sorted_ids", Role::kOutput, Format::kI32, {entries}},
       {"sorted_weights", Role::kOutput, Format::kF32, {entries}},
       {"sorted_expert_ids", Role::kOutput, Format::kI32, {formats::ceil_div(entries, params.integer("block_m"))}},
       {"num_valid", Role::kOutput, Format::kI32, {2}}});
  return specs;
}

Params infer_sort(const Params& /*choices*/, const Tensors& inputs) {
  Params shown = moe::infer_table_choices(inputs);
  shown.set("tokens", inputs.at("topk_ids").rows());
  shown.set("topk", inputs.at("topk_ids").columns());
  if (inputs.contains("expert_mask")) shown.set("num_experts", inputs.at("expert_mask").size());
  return shown;
}

void check_sort_params(const Params& params) {
  if (params.integer("topk") > params.integer("num_experts")) {
    throw InputError("topk=" + params.text("topk") + " is more than num_experts=" + params.text("num_experts"));
  }
  if (capacity(params) > kLargestSize) throw InputError("these sizes make sorted_ids pass 2^31 - 1 entries");
}

void check_sort_inputs(const Params& params, const Tensors& inputs) {
  moe::require_declared_skips(params, inputs);
  std::ignore = moe::Assignment(inputs, params.integer("num_experts"));
}

Expectations model_sort(const ModelRequest& request) {
  const int64_t tokens = request.params.integer("tokens");
  const int64_t topk = request.params.integer("topk");
  const int64_t block = request.params.integer("block_m");
  Tensors outputs;
  for (const TensorSpec& spec : sort_tensors(request.params)) {
    if (!spec.is_input()) outputs[spec.name] = spec.zeros();
  }
  Tensor& ids = outputs.at("sorted_ids");
  Tensor& weights = outputs.at("sorted_weights");
  const Tensor& given_weights = request.inputs.at("topk_weights");
  Tensor& block_experts = outputs.at("sorted_expert_ids");
  for (int64_t i = 0; i < ids.size(); ++i) ids.set_integer(i, (topk << kSlotShift) + tokens);
  for (int64_t i = 0; i < block_experts.size(); ++i) block_experts.set_integer(i, -1);

  const moe::Assignment assignment(request.inputs, request.params.integer("num_experts"));
  int64_t next = 0;
  for (int64_t expert = 0; expert < std::ssize(assignment.pairs); ++expert) {
    for (const int64_t pair : assignment.pairs[expert]) {
      ids.set_integer(next, (pair % topk << kSlotShift) + pair / topk);
      weights.set_code(next, given_weights.code(pair));
      block_experts.set_integer(next++ / block, expert);
    }
    next = formats::round_up(next, block);
  }
  outputs.at("num_valid").set_integer(0, next);
  outputs.at("num_valid").set_integer(1, tokens);

  Expectations expected;
  for (auto& [name, tensor] : outputs) expected[name] = Expectation::of_bits(std::move(tensor));
  return expected;
}

}  // namespace

const Contract& sort_contract() {
  static const Contract contract{
      .name = "sort",
      .summary = "tokens grouped by expert, in blocks",
      .params = {ParamSpec::choice("mask", {"0", "1"}), ParamSpec::choice("skips", {"0", "1"}), moe::routing_param(),
                 moe::shared_param(), ParamSpec::size("tokens", 16, 4200), ParamSpec::size("topk", 9, 40),
                 ParamSpec::size("num_experts", 257, 2100), ParamSpec::size("block_m", 32, 256).often_default()},
      .rules = {{"", "topk >= 1 && num_experts >= 1 && block_m >= 1", "there must be at least one"},
                {"", "tokens <= 16777215 && topk <= 127",
                 "an entry of sorted_ids holds the token in 24 bits and the slot in 7"},
                {"", "num_experts <= 1048576", "that is the limit"}},
      .tensors = sort_tensors,
      .infer = infer_sort,
      .model = model_sort,
      .check_params = check_sort_params,
      .check_inputs = check_sort_inputs,
  };
  return contract;
}

}  // namespace ulpgate
