// quant: MX blocks, per-tensor fp8, ggml's block_mxfp4, and the decoding of gpt-oss checkpoints. Bit-exact.
#include <algorithm>
#include <bit>
#include <cmath>

#include "reference/error.hpp"
#include "reference/formats/mx.hpp"
#include "reference/formats/per_tensor.hpp"
#include "reference/operators/mx_params.hpp"
#include "reference/operators/operators.hpp"

namespace ulpgate {
namespace {

using formats::kBlockSize;
using formats::kGgmlBlockBytes;
using formats::kPackedBlockBytes;
using Role = TensorSpec::Role;

formats::Layout scale_layout(const Params& params) {
  return {formats::LayoutKind::kScaleE8m0, params.integer("m"), formats::ceil_div(params.integer("k"), kBlockSize)};
}

TensorSpecs quant_tensors(const Params& params) {
  const int64_t m = params.integer("m");
  const int64_t k = params.integer("k");
  const int64_t blocks = formats::ceil_div(k, kBlockSize);
  if (params.is("scheme", "gptoss")) {
    const int64_t experts = params.integer("experts");
    return {{"blocks", Role::kInput, Format::kE2m1Pair, {experts, m, blocks, kPackedBlockBytes}},
            {"scales", Role::kInput, Format::kBytes, {experts, m, blocks}},
            {"dequant", Role::kOutput, Format::kBf16, {experts, m, k}}};
  }
  const Format x_format = params.is("x_dtype", "f32") ? Format::kF32 : Format::kBf16;
  const TensorSpec x{"x", Role::kInput, x_format, {m, k}, params.integer("x_gap")};
  const TensorSpec dequant{"dequant", Role::kOtherOutput, Format::kF32, {m, k}};
  if (params.is("scheme", "ggml")) {
    return {x, {"blocks", Role::kOutput, Format::kBytes, {m, blocks, kGgmlBlockBytes}}, dequant};
  }
  const Format format = format_named(params.text("format"));
  const TensorSpec q = format == Format::kE2m1 ? TensorSpec{"q", Role::kOutput, Format::kE2m1Pair, {m, k / 2}}
                                               : TensorSpec{"q", Role::kOutput, format, {m, k}};
  if (params.is("scheme", "tensor")) return {x, q, {"scale", Role::kOutput, Format::kF32, {1}}};

  const formats::Layout layout = scale_layout(params);
  TensorSpec plain{"scale", Role::kOutput, Format::kE8m0, {m, blocks}};
  TensorSpec shuffled{"scale_shuffled", Role::kOutput, Format::kE8m0, {layout.padded_rows(), layout.padded_columns()}};
  const bool wants_plain = params.is("scales", "plain");
  TensorSpec& other = wants_plain ? shuffled : plain;
  other.role = Role::kOtherOutput;
  other.stands_for = wants_plain ? plain.name : shuffled.name;
  return {x, q, plain, shuffled, dequant};
}

Params infer_quant(const Params& choices, const Tensors& inputs) {
  if (choices.is("scheme", "gptoss")) {
    const Shape& shape = required_input(inputs, "scales").shape();
    if (shape.size() != 3) throw InputError("the tensor 'scales' must be [E, N, K/32], not " + to_string(shape));
    return {{"experts", std::to_string(shape[0])},
            {"m", std::to_string(shape[1])},
            {"k", std::to_string(shape[2] * kBlockSize)}};
  }
  const Tensor& x = required_input(inputs, "x");
  return {{"m", std::to_string(x.rows())},
          {"k", std::to_string(x.columns())},
          {"x_dtype", x.format() == Format::kF32 ? "f32" : "bf16"}};
}

// A zeroed tensor for each output that the request wants.
Tensors blank_outputs(const ModelRequest& request) {
  Tensors outputs;
  for (const TensorSpec& spec : quant_tensors(request.params)) {
    if (request.wants(spec)) outputs[spec.name] = spec.zeros();
  }
  return outputs;
}

Tensor* optional_output(Tensors& outputs, const std::string& name) {
  return outputs.contains(name) ? &outputs.at(name) : nullptr;
}

void store_block(Tensor& matrix, int64_t row, int64_t block, const std::array<double, kBlockSize>& values) {
  const int64_t count = std::min<int64_t>(kBlockSize, matrix.columns() - block * kBlockSize);
  matrix.set_values(row * matrix.columns() + block * kBlockSize, std::span(values).first(count));
}

Expectations as_expectations(Tensors outputs) {
  Expectations expectations;
  for (auto& output : outputs) expectations[output.first] = Expectation::of_bits(std::move(output.second));
  return expectations;
}

// Marks the items of each block whose scale is NaN. `scales` is [rows, blocks]; a block is `block_items` items.
void excuse_nan_blocks(Expectation& output, const Tensor& scales, int64_t block_items) {
  if (scales.is_finite()) return;
  const int64_t row_items = output.bits.size() / scales.rows();
  output.unspecified.resize(output.bits.size());
  for (int64_t i = 0; i < output.bits.size(); ++i) {
    const int64_t block = i / row_items * scales.columns() + i % row_items / block_items;
    output.unspecified[i] = static_cast<uint8_t>(scales.code(block) == formats::kNanScale);
  }
}

Expectations model_mx(const ModelRequest& request) {
  const Params& params = request.params;
  const Tensor& x = request.inputs.at("x");
  const formats::ElementFormat& format = *info(format_named(params.text("format"))).element;
  const formats::ScaleRule rule = scale_rule_of(params);
  const formats::Ties ties = ties_of(params);
  const formats::Layout layout = scale_layout(params);

  Tensors outputs = blank_outputs(request);
  Tensor& q = outputs.at("q");
  Tensor* dequant = optional_output(outputs, "dequant");
  Tensor scales(Format::kE8m0, {layout.rows, layout.columns});
  const int64_t block_bytes = q.format() == Format::kE2m1Pair ? kPackedBlockBytes : kBlockSize;
  for_each_block(x.rows(), x.columns(), [&](int64_t row, int64_t index) {
    const formats::MxBlock block = quantize_block(x.block_values(row, index), format, rule, ties);
    scales.set_code(row * layout.columns + index, block.scale);
    const int64_t first = index * block_bytes;
    const auto bytes = q.bytes().subspan(row * q.columns() + first, std::min(block_bytes, q.columns() - first));
    if (block_bytes == kPackedBlockBytes) {
      pack_fp4(block, bytes);
    } else {
      std::copy_n(block.codes.begin(), bytes.size(), bytes.begin());
    }
    if (dequant != nullptr) store_block(*dequant, row, index, dequantize_block(block, format));
  });
  if (Tensor* shuffled = optional_output(outputs, "scale_shuffled")) shuffle(layout, scales.bytes(), shuffled->bytes());
  if (Tensor* plain = optional_output(outputs, "scale")) *plain = scales;

  Expectations expectations = as_expectations(std::move(outputs));
  excuse_nan_blocks(expectations.at("q"), scales, block_bytes);
  return expectations;
}

Expectations model_tensor(const ModelRequest& request) {
  const Tensor& x = request.inputs.at("x");
  const auto arithmetic =
      request.params.is("arith", "f32") ? formats::Arithmetic::kInF32 : formats::Arithmetic::kInBf16;
  Tensors outputs = blank_outputs(request);
  Tensor& q = outputs.at("q");
  const formats::ElementFormat& format = *info(q.format()).element;

  uint32_t amax = 0;  // as bits, so that NaN wins
  for (int64_t i = 0, count = x.size(); i < count; ++i)
    amax = std::max(amax, std::bit_cast<uint32_t>(std::abs(x.value(i))));
  const float scale = tensor_scale(format, arithmetic, std::bit_cast<float>(amax));
  outputs.at("scale").set_value(0, scale);
  parallel_for(x.size(), 1 << 17, [&](int64_t begin, int64_t end) {
    std::array<double, 256> storage;
    for (int64_t first = begin; first < end; first += std::ssize(storage)) {
      const std::span run = std::span(storage).first(std::min(std::ssize(storage), end - first));
      x.get_values(first, run);
      encode_scaled(format, arithmetic, run, scale, &q.bytes()[first]);
    }
  });

  Expectations expectations = as_expectations(std::move(outputs));
  if (!std::isfinite(scale) || scale == 0) expectations.at("q").unspecified.assign(x.size(), 1);
  return expectations;
}

Expectations model_ggml(const ModelRequest& request) {
  const Tensor& x = request.inputs.at("x");
  Tensors outputs = blank_outputs(request);
  Tensor& blocks = outputs.at("blocks");
  Tensor* dequant = optional_output(outputs, "dequant");
  Tensor scales(Format::kE8m0, {x.rows(), x.columns() / kBlockSize});
  for_each_block(x.rows(), x.columns(), [&](int64_t row, int64_t index) {
    const auto bytes = formats::quantize_ggml(x.block_values(row, index));
    const int64_t block = row * scales.columns() + index;
    scales.set_code(block, bytes[0]);
    std::ranges::copy(bytes, &blocks.bytes()[block * kGgmlBlockBytes]);
    if (dequant != nullptr) store_block(*dequant, row, index, dequantize_fp4_without_nan(formats::unpack_ggml(bytes)));
  });

  // ggml defines nothing for a block that holds NaN or Inf.
  Expectations expectations = as_expectations(std::move(outputs));
  for (auto& [name, output] : expectations) {
    excuse_nan_blocks(output, scales, name == "blocks" ? kGgmlBlockBytes : kBlockSize);
  }
  return expectations;
}

Expectations model_gptoss(const ModelRequest& request) {
  const Tensor& blocks = request.inputs.at("blocks");
  const Tensor& scales = request.inputs.at("scales");
  Tensors outputs = blank_outputs(request);
  Tensor& dequant = outputs.at("dequant");
  for_each_block(dequant.rows(), dequant.columns(), [&](int64_t row, int64_t index) {
    const int64_t block = row * scales.columns() + index;
    const auto bytes = blocks.bytes().subspan(block * kPackedBlockBytes, kPackedBlockBytes);
    store_block(dequant, row, index, dequantize_fp4_without_nan(formats::unpack_fp4(scales.bytes()[block], bytes)));
  });
  return as_expectations(std::move(outputs));
}

Expectations model_quant(const ModelRequest& request) {
  if (request.params.is("scheme", "mx")) return model_mx(request);
  if (request.params.is("scheme", "tensor")) return model_tensor(request);
  return request.params.is("scheme", "ggml") ? model_ggml(request) : model_gptoss(request);
}

}  // namespace

const Contract& quant_contract() {
  static const Contract contract{
      .name = "quant",
      .summary = "MX blocks, per-tensor fp8, ggml blocks; decoding of gpt-oss checkpoints",
      .params = {ParamSpec::choice("scheme", {"mx", "tensor", "ggml", "gptoss"}),
                 ParamSpec::choice("format", {"e2m1", "e4m3fn", "e5m2", "e4m3fnuz", "e2m3", "e3m2"}, "scheme == mx"),
                 ParamSpec::choice("format", {"e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz"}, "scheme == tensor"),
                 rule_param("scheme == mx"), rounding_param("scheme == mx"),
                 ParamSpec::choice("scales", {"plain", "shuffled"}, "scheme == mx"),
                 ParamSpec::choice("arith", {"bf16", "f32"}, "scheme == tensor"),
                 ParamSpec::choice("x_dtype", {"bf16", "f32"}, "scheme in mx,ggml"),
                 ParamSpec::size("experts", 1, 4, "scheme == gptoss"), ParamSpec::size("m", 256, 600),
                 ParamSpec::size("k", 7168, 8192), ParamSpec::gap("x_gap", "scheme != gptoss")},
      .rules = {{"format == e2m1", "k % 2 == 0", "two fp4 codes share a byte"},
                {"scheme in ggml,gptoss", "k % 32 == 0", "these files hold whole blocks"},
                {"rule == nearest", "format == e2m1", "the rule 'nearest' is defined for e2m1 only"}},
      .tensors = quant_tensors,
      .infer = infer_quant,
      .model = model_quant,
  };
  return contract;
}

}  // namespace ulpgate
