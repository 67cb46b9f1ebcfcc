// shuffle: a byte matrix into one of the layouts, or with inverse=1 back out of it. Bit-exact.
#include "reference/operators/mx_params.hpp"
#include "reference/operators/operators.hpp"

namespace ulpgate {
namespace {

using formats::Layout;
using formats::LayoutKind;
using Role = TensorSpec::Role;

ParamSpec layout_param() {
  return ParamSpec::choice("layout", {"scale_e8m0", "weight_16x16", "scale_moe", "weight_moe", "scale_128x4"});
}

Layout layout_of(const Params& params) {
  using enum LayoutKind;
  const std::vector kinds{kScaleE8m0, kWeight16x16, kScaleMoe, kWeightMoe, kScale128x4};
  return {value_named(params.text("layout"), layout_param().choices, kinds), params.integer("rows"),
          params.integer("cols"), params.has("experts") ? params.integer("experts") : 1, params.is("gate_up", "1")};
}

TensorSpecs shuffle_tensors(const Params& params) {
  const Layout layout = layout_of(params);
  Shape plain{layout.plain_rows(), layout.columns};
  Shape shuffled{layout.padded_rows(), layout.padded_columns()};
  if (layout.kind == LayoutKind::kWeightMoe || (layout.kind == LayoutKind::kWeight16x16 && layout.experts != 1)) {
    plain = shuffled = {layout.experts, layout.rows, layout.columns};
  } else if (layout.kind == LayoutKind::kScale128x4) {
    shuffled = {layout.shuffled_bytes()};
  }
  if (params.is("inverse", "1")) {
    return {{"x", Role::kInput, Format::kBytes, shuffled, 0, layout}, {"y", Role::kOutput, Format::kBytes, plain}};
  }
  return {{"x", Role::kInput, Format::kBytes, plain}, {"y", Role::kOutput, Format::kBytes, shuffled}};
}

// The shape of a padded input does not show the plain one, so a file for an inverse states `rows` and `cols`.
Params infer_shuffle(const Params& choices, const Tensors& inputs) {
  const Tensor& x = required_input(inputs, "x");
  int64_t experts = choices.has("experts") ? choices.integer("experts") : 1;
  if (choices.has("experts") && x.shape().size() == 3) experts = x.shape()[0];
  return {{"experts", std::to_string(experts)},
          {"rows", std::to_string(experts == 0 ? 0 : x.rows() / experts)},
          {"cols", std::to_string(x.columns())}};
}

Expectations model_shuffle(const ModelRequest& request) {
  Tensor y = shuffle_tensors(request.params).back().zeros();
  const auto move = request.params.is("inverse", "1") ? formats::unshuffle : formats::shuffle;
  move(layout_of(request.params), request.inputs.at("x").bytes(), y.bytes());
  Expectations outputs;
  outputs["y"] = Expectation::of_bits(std::move(y));
  return outputs;
}

}  // namespace

const Contract& shuffle_contract() {
  static const Contract contract{
      .name = "shuffle",
      .summary = "weights and scales into the layouts that kernels read, and back",
      .params = {layout_param(), ParamSpec::choice("inverse", {"0", "1"}),
                 ParamSpec::choice("gate_up", {"0", "1"}, "layout in scale_moe,weight_moe"),
                 ParamSpec::size("experts", 1, 4, "layout in weight_16x16,scale_moe,weight_moe"),
                 ParamSpec::size("rows", 2112, 1100), ParamSpec::size("cols", 224, 1100)},
      .rules = {{"layout in weight_16x16,weight_moe", "rows % 16 == 0", "a tile has 16 rows"},
                {"layout == weight_16x16", "cols % 32 == 0", "the layout takes tiles in pairs"},
                {"layout == weight_moe", "cols % 64 == 0", "the layout takes tiles in fours"},
                {"layout == scale_moe", "rows % 32 == 0", "a tile has 32 rows of one expert"},
                {"gate_up == 1", "rows % 32 == 0", "16 gate rows alternate with 16 up rows"}},
      .tensors = shuffle_tensors,
      .infer = infer_shuffle,
      .model = model_shuffle,
  };
  return contract;
}

}  // namespace ulpgate
