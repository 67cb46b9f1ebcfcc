// cast: codes to values, and values to codes. Bit-exact.
#include <cmath>

#include "reference/formats/scale.hpp"
#include "reference/operators/mx_params.hpp"
#include "reference/operators/operators.hpp"
#include "reference/text.hpp"

namespace ulpgate {
namespace {

using Role = TensorSpec::Role;

TensorSpecs cast_tensors(const Params& params) {
  const Shape shape{params.integer("n")};
  if (params.is("mode", "decode")) {
    return {{"codes", Role::kInput, format_named(params.text("format")), shape},
            {"values", Role::kOutput, Format::kF32, shape}};
  }
  TensorSpecs specs{{"x", Role::kInput, format_named(params.text("x_dtype")), shape}};
  for (const std::string& name : split(params.text("formats"), ",")) {
    specs.push_back({name, Role::kOutput, format_named(name), shape});
  }
  return specs;
}

Params infer_cast(const Params& choices, const Tensors& inputs) {
  const Tensor& input = required_input(inputs, choices.is("mode", "decode") ? "codes" : "x");
  return {{"n", std::to_string(input.size())}, {"x_dtype", input.format() == Format::kF32 ? "f32" : "bf16"}};
}

Expectation decoded(const Tensor& codes) {
  const formats::ElementFormat* element = info(codes.format()).element;
  Tensor values(Format::kF32, codes.shape());
  for (int64_t i = 0; i < codes.size(); ++i) {
    values.set_value(i, element != nullptr ? decode(*element, codes.code(i)) : formats::decode_scale(codes.bytes()[i]));
  }
  return Expectation::of_bits(std::move(values));
}

Expectation encoded(const Tensor& x, Format format, formats::Ties ties, bool saturate) {
  const formats::ElementFormat& element = *info(format).element;
  Tensor codes(format, x.shape());
  std::vector<uint8_t> unspecified(x.size());
  for (int64_t i = 0; i < x.size(); ++i) {
    codes.set_code(i, encode(element, x.value(i), ties, saturate));
    unspecified[i] = static_cast<uint8_t>(element.specials == formats::Specials::kNone && std::isnan(x.value(i)));
  }
  return Expectation::of_bits(std::move(codes), std::move(unspecified));
}

Expectations model_cast(const ModelRequest& request) {
  const Params& params = request.params;
  Expectations outputs;
  for (const TensorSpec& spec : cast_tensors(params)) {
    if (spec.is_input()) continue;
    outputs[spec.name] = params.is("mode", "decode") ? decoded(request.inputs.at("codes"))
                                                     : encoded(request.inputs.at("x"), spec.format, ties_of(params),
                                                               params.is("saturate", "1"));
  }
  return outputs;
}

std::vector<std::string> byte_formats_and(const std::string& last) {
  std::vector<std::string> names;
  names.reserve(formats::kByteFormats.size() + 1);
  for (const formats::ElementFormat* format : formats::kByteFormats) names.emplace_back(format->name);
  names.push_back(last);
  return names;
}

}  // namespace

const Contract& cast_contract() {
  static const Contract contract{
      .name = "cast",
      .summary = "values to codes of any element format, and back",
      .params = {ParamSpec::choice("mode", {"encode", "decode"}),
                 ParamSpec::choice("format", byte_formats_and("e8m0"), "mode == decode"),
                 {"formats", ParamSpec::Kind::kList, "e2m1", byte_formats_and("bf16"), "mode == encode"},
                 ParamSpec::choice("saturate", {"0", "1"}, "mode == encode"),
                 rounding_param("mode == encode"),
                 ParamSpec::choice("x_dtype", {"bf16", "f32"}, "mode == encode"),
                 ParamSpec::size("n", 65536, 8192)},
      .rules = {},
      .tensors = cast_tensors,
      .infer = infer_cast,
      .model = model_cast,
  };
  return contract;
}

}  // namespace ulpgate
