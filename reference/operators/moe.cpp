// moe: a layer of gated experts with MXFP4 weights, from the tokens and their routing to the weighted sum.
#include <algorithm>
#include <cmath>
#include <memory>

#include "reference/error.hpp"
#include "reference/index_table.hpp"
#include "reference/moe/assignment.hpp"
#include "reference/moe/stage_one.hpp"
#include "reference/moe/stage_two.hpp"
#include "reference/operators/mx_params.hpp"
#include "reference/operators/operators.hpp"
#include "reference/text.hpp"

namespace ulpgate {
namespace {

using formats::kBlockSize;
using Role = TensorSpec::Role;

// The layout weight_16x16 needs rows of whole 32 bytes.
int64_t least_multiple(const Params& params) { return params.is("layout", "shuffled") ? 2 * kBlockSize : kBlockSize; }

int64_t padded(const Params& params, const char* size) {
  return formats::round_up(params.integer(size), std::max(params.integer("pad"), least_multiple(params)));
}

// With a mask, a third of the experts live on other devices.
int64_t global_experts(const Params& params) {
  const int64_t experts = params.integer("experts");
  return params.is("mask", "1") ? experts + experts / 2 + 1 : experts;
}

void add_weights(const Params& params, int stage, TensorSpecs& specs) {
  const moe::WeightLayout layout(params, stage);
  const int64_t experts = params.integer("experts");
  const size_t first = specs.size();
  specs.push_back(
      {layout.codes_name(), Role::kWeight, Format::kE2m1Pair, {experts, layout.expert_rows, layout.codes.columns}});
  specs.push_back({layout.scales_name(), Role::kWeight, Format::kE8m0, {experts, layout.expert_rows, layout.blocks}});
  if (layout.is_shuffled) {
    specs.back().shape = {layout.scales.padded_rows(), layout.scales.padded_columns()};
    specs.back().padded = layout.scales;
  }
  if (params.is("bias", "1"))
    specs.push_back({layout.prefix + "_bias", Role::kWeight, Format::kF32, {experts, layout.expert_rows}});
  for (size_t i = first; i < specs.size(); ++i) specs[i].unread = {moe::unused_experts};
}

TensorSpecs moe_tensors(const Params& params) {
  const int64_t tokens = params.integer("tokens");
  const int64_t topk = params.integer("topk");
  const int64_t hidden = params.integer("d_hidden");
  const int64_t width = params.integer("expert_padded");
  TensorSpecs specs{{"x", Role::kInput, Format::kBf16, {tokens, hidden}},
                    {"topk_ids", Role::kInput, Format::kI32, {tokens, topk}},
                    {"topk_weights", Role::kInput, Format::kF32, {tokens, topk}}};
  if (params.is("mask", "1"))
    specs.push_back({"expert_mask", Role::kInput, Format::kI32, {params.integer("global_experts")}});
  add_weights(params, 1, specs);
  add_weights(params, 2, specs);
  specs.push_back({"out", Role::kOutput, Format::kBf16, {tokens, hidden}});
  specs.push_back({"out_f32", Role::kOtherOutput, Format::kF32, {tokens, hidden}, 0, {}, "out"});
  const Role exposed = params.is("expose", "1") ? Role::kOutput : Role::kOtherOutput;
  const bool is_quantized = !params.is("act_quant", "none");
  specs.push_back({"h", is_quantized ? Role::kOtherOutput : exposed, Format::kBf16, {tokens, topk, width}});
  if (!is_quantized) return specs;
  specs.push_back({"h_q", exposed, Format::kE2m1Pair, {tokens, topk, width / 2}});
  specs.push_back({"h_scale", exposed, Format::kE8m0, {tokens, topk, width / kBlockSize}});
  return specs;
}

Params infer_moe(const Params& /*choices*/, const Tensors& inputs) {
  const bool is_shuffled = inputs.contains("w1_shuffled");
  const std::string w1_name = is_shuffled ? "w1_shuffled" : "w1_q";
  const Shape& w1 = required_input(inputs, w1_name, 3).shape();
  for (const auto& [name, tensor] : inputs) {
    if (name.starts_with('w') && tensor.shape().size() == 3 && tensor.shape()[0] != w1[0]) {
      throw InputError("the tensor " + quote(name) + " has " + std::to_string(tensor.shape()[0]) + " experts, but " +
                       quote(w1_name) + " has " + std::to_string(w1[0]));
    }
  }
  Params shown = moe::infer_table_choices(inputs);
  shown.set("layout", is_shuffled ? "shuffled" : "plain");
  shown.set("bias", inputs.contains("w1_bias") || inputs.contains("w2_bias") ? "1" : "0");
  shown.set("tokens", required_input(inputs, "x").rows());
  shown.set("d_hidden", inputs.at("x").columns());
  shown.set("topk", inputs.at("topk_ids").columns());
  shown.set("experts", w1[0]);
  shown.set("global_experts", inputs.contains("expert_mask") ? inputs.at("expert_mask").size() : w1[0]);
  shown.set("d_expert", w1[1] / 2);
  shown.set("expert_padded", w1[1] / 2);
  shown.set("hidden_padded", w1[2] * 2);
  return shown;
}

void check_moe_params(const Params& params) {
  for (const auto& [size, extent] : {std::pair{"d_hidden", "hidden_padded"}, {"d_expert", "expert_padded"}}) {
    if (params.integer(extent) >= params.integer(size) && params.integer(extent) % least_multiple(params) == 0)
      continue;
    throw InputError("the shape of " + moe::WeightLayout(params, 1).codes_name() + " makes " + extent + " " +
                     params.text(extent) + ", which must be a multiple of " + std::to_string(least_multiple(params)) +
                     " and at least " + size + "=" + params.text(size));
  }
  if (params.integer("topk") > params.integer("global_experts")) {
    throw InputError("topk=" + params.text("topk") + " is more than the " + params.text("global_experts") + " experts");
  }
}

void check_moe_inputs(const Params& params, const Tensors& inputs) {
  moe::require_declared_skips(params, inputs);
  const auto kept = std::ssize(moe::Assignment(inputs, params.integer("global_experts")).pairs);
  if (kept != params.integer("experts")) {
    throw InputError(std::string(params.is("mask", "1") ? "expert_mask keeps " : "global_experts is ") +
                     std::to_string(kept) + ", but the weights have " + params.text("experts") + " experts");
  }
  for (const int stage : {1, 2}) moe::Weights(params, inputs, stage).require_zero_padding();
}

// Stage 1 is computed once, and serves every judgement of the case.
class Outputs {
 public:
  explicit Outputs(const ModelRequest& request)
      : layer_(request), h_(std::make_shared<const Sums>(stage_one(layer_))), specs_(moe_tensors(request.params)) {
    std::erase_if(specs_, [&](const TensorSpec& spec) { return !request.wants(spec); });
  }

  bool has_intermediate() const {
    return std::ranges::any_of(specs_, [](const TensorSpec& spec) { return spec.name.starts_with('h'); });
  }

  Expectations expect(const Tensors& exposed) const {
    const moe::Intermediate operand(layer_, *h_, exposed);
    const auto out = std::make_shared<const Sums>(stage_two(layer_, operand));
    Expectations all;
    for (const TensorSpec& spec : specs_) {
      Expectation& one = all[spec.name];
      if (spec.name.starts_with("out")) {
        one = {.format = spec.format, .shape = spec.shape, .sums = out, .meaning = meaning_of_output(!exposed.empty())};
        continue;
      }
      one = spec.name == "h" ? Expectation{.format = spec.format, .shape = spec.shape, .sums = h_}
                             : Expectation::of_bits(spec.name == "h_q" ? operand.codes : operand.scales);
      const int64_t block_items = spec.shape.back() * kBlockSize / layer_.intermediate;
      for (const uint8_t flag : operand.void_blocks) one.unspecified.insert(one.unspecified.end(), block_items, flag);
      one.meaning = meaning_of_intermediate(spec.shape.back());
    }
    return all;
  }

 private:
  using Meaning = std::function<std::string(int64_t)>;

  Meaning meaning_of_intermediate(int64_t row_items) const {
    return [ids = &layer_.inputs->at("topk_ids"), row_items](int64_t index) {
      const int64_t pair = index / row_items;
      return "stage 1, token " + std::to_string(pair / ids->columns()) + ", expert " +
             std::to_string(ids->integer(pair));
    };
  }

  Meaning meaning_of_output(bool is_exposed) const {
    return [ids = &layer_.inputs->at("topk_ids"), hidden = layer_.hidden, is_exposed](int64_t index) {
      std::vector<std::string> experts(ids->columns());
      for (int64_t slot = 0; slot < ids->columns(); ++slot)
        experts[slot] = std::to_string(ids->integer(index / hidden * ids->columns() + slot));
      return (is_exposed ? "stage 2, token " : "token ") + std::to_string(index / hidden) + ", experts " +
             join(experts, " ");
    };
  }

  moe::Layer layer_;
  std::shared_ptr<const Sums> h_;
  TensorSpecs specs_;
};

Expectations model_moe(const ModelRequest& request) {
  const auto outputs = std::make_shared<const Outputs>(request);
  Expectations expected = outputs->expect({});
  if (!outputs->has_intermediate()) return expected;
  // Stage 2 is then held against the kernel's own intermediate, which leaves no code in doubt.
  expected.at("out").in_light_of = [outputs](const Tensors& got) {
    return got.contains("h") || got.contains("h_q") ? outputs->expect(got) : Expectations{};
  };
  return expected;
}

double moe_flops(const Params& params) {
  return 6 * item_count({params.integer("tokens"), params.integer("topk"), params.integer("d_hidden"),
                         params.integer("d_expert")});
}

double moe_model_bytes(const Params& params) {
  constexpr double kIntermediateBytes = 24;  // stage 1's sums, and the operand of stage 2 with its radii
  constexpr double kOutputBytes = 60;        // the reduction, the sums, and the codes of x
  constexpr double kTermBytes = 12;
  const int64_t pairs = params.integer("tokens") * params.integer("topk");
  const int64_t hidden = params.integer("d_hidden");
  return kIntermediateBytes * item_count({pairs, params.integer("expert_padded")}) +
         kOutputBytes * item_count({params.integer("tokens"), hidden}) +
         kTermBytes * item_count({std::min<int64_t>(pairs, 4352), hidden});
}

ParamSpec act_quant_param() {
  ParamSpec spec = rule_param();
  spec.name = "act_quant";
  spec.choices.emplace_back("none");
  return spec;
}

}  // namespace

const Contract& moe_contract() {
  constexpr const char* kSwiglu = "activation == swiglu";
  static const Contract contract{
      .name = "moe",
      .summary = "a layer of gated experts with MXFP4 weights",
      .params = {ParamSpec::choice("layout", {"shuffled", "plain"}),
                 ParamSpec::choice("activation", {"silu", "swiglu"}),
                 ParamSpec::real("swiglu_alpha", {"1.702", "1"}, kSwiglu),
                 ParamSpec::real("swiglu_limit", {"7", "1.5", "10"}, kSwiglu),
                 ParamSpec::choice("bias", {"0", "1"}),
                 act_quant_param(),
                 rounding_param("act_quant != none"),
                 ParamSpec::choice("h_dtype", {"bf16", "f32"}, "act_quant != none"),
                 ParamSpec::choice("mask", {"0", "1"}),
                 ParamSpec::choice("skips", {"0", "1"}),
                 ParamSpec::choice("expose", {"0", "1"}),
                 moe::routing_param(),
                 moe::shared_param(),
                 ParamSpec::trait("pad", {"256", "128", "64", "32"}),
                 ParamSpec::size("tokens", 16, 600),
                 ParamSpec::size("experts", 257, 600),
                 ParamSpec::size("topk", 9, 16),
                 ParamSpec::size("d_hidden", 7168, 4096),
                 ParamSpec::size("d_expert", 256, 1024),
                 ParamSpec::extent("global_experts", global_experts),
                 ParamSpec::extent("hidden_padded", [](const Params& params) { return padded(params, "d_hidden"); }),
                 ParamSpec::extent("expert_padded", [](const Params& params) { return padded(params, "d_expert"); })},
      .rules = {{"", "experts >= 1 && topk >= 1", "there must be at least one"},
                {"", "d_hidden % 32 == 0 && d_expert % 32 == 0 && d_hidden >= 32 && d_expert >= 32",
                 "weights come in whole MX blocks"},
                {"", "topk <= 32 && experts <= 1048576 && global_experts <= 2097152 && tokens <= 16777215",
                 "that is the limit"}},
      .tensors = moe_tensors,
      .infer = infer_moe,
      .model = model_moe,
      .flops = moe_flops,
      .model_bytes = moe_model_bytes,
      .check_params = check_moe_params,
      .check_inputs = check_moe_inputs,
  };
  return contract;
}

}  // namespace ulpgate
