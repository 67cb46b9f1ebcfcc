// gemm: c_f32[m, n] = sum over k of A[m, k] * B[n, k], and c = bf16(c_f32). B is MXFP4; `variant` says what A is.
#include <algorithm>
#include <memory>

#include "reference/dot_product.hpp"
#include "reference/operators/mx_params.hpp"
#include "reference/operators/operators.hpp"

namespace ulpgate {
namespace {

using formats::kBlockSize;
using formats::kPackedBlockBytes;
using formats::Layout;
using formats::LayoutKind;
using Role = TensorSpec::Role;

TensorSpecs gemm_tensors(const Params& params) {
  const int64_t m = params.integer("m");
  const int64_t n = params.integer("n");
  const int64_t k = params.integer("k");
  const int64_t a_gap = params.integer("a_gap");
  TensorSpecs specs;
  if (params.is("variant", "a4w4")) {
    specs.push_back({"a_q", Role::kInput, Format::kE2m1Pair, {m, k / 2}, a_gap});
    specs.push_back({"a_scale", Role::kInput, Format::kE8m0, {m, k / kBlockSize}});
  } else {
    specs.push_back({"a", Role::kInput, Format::kBf16, {m, k}, a_gap});
  }
  if (params.is("variant", "preshuffled")) {
    const Layout scales{LayoutKind::kScaleE8m0, n, k / kBlockSize};
    const Shape padded{scales.padded_rows(), scales.padded_columns()};
    specs.push_back({"b_shuffled", Role::kWeight, Format::kE2m1Pair, {n, k / 2}});
    specs.push_back({"b_scale_shuffled", Role::kWeight, Format::kE8m0, padded, 0, scales});
  } else {
    specs.push_back({"b_q", Role::kWeight, Format::kE2m1Pair, {n, k / 2}});
    specs.push_back({"b_scale", Role::kWeight, Format::kE8m0, {n, k / kBlockSize}});
  }
  TensorSpec wanted{"c", Role::kOutput, Format::kBf16, {m, n}, params.integer("c_gap")};
  TensorSpec other{"c_f32", Role::kOutput, Format::kF32, {m, n}, params.integer("c_gap")};
  if (params.is("out", "f32")) std::swap(wanted, other);
  other.role = Role::kOtherOutput;
  other.stands_for = wanted.name;
  specs.insert(specs.end(), {wanted, other});
  return specs;
}

Params infer_gemm(const Params& choices, const Tensors& inputs) {
  const Tensor& a = required_input(inputs, choices.is("variant", "a4w4") ? "a_q" : "a");
  const Tensor& b = required_input(inputs, choices.is("variant", "preshuffled") ? "b_shuffled" : "b_q");
  return {{"m", std::to_string(a.rows())}, {"n", std::to_string(b.rows())}, {"k", std::to_string(b.columns() * 2)}};
}

Operand plain_fp4(const Tensor& codes, const Tensor& scales) {
  return {codes.rows(), [&codes, &scales](int64_t row, int64_t index) {
            const int64_t block = row * scales.columns() + index;
            return fp4_block(codes.bytes().subspan(block * kPackedBlockBytes), scales.bytes()[block]);
          }};
}

Operand shuffled_fp4(const Tensor& codes, const Tensor& scales) {
  const Layout code_layout{LayoutKind::kWeight16x16, codes.rows(), codes.columns()};
  const Layout scale_layout{LayoutKind::kScaleE8m0, codes.rows(), codes.columns() / kPackedBlockBytes};
  return {codes.rows(), [=, &codes, &scales](int64_t row, int64_t index) {
            return fp4_block(codes.bytes().subspan(code_layout.offset(row, index * kPackedBlockBytes)),
                             scales.bytes()[scale_layout.offset(row, index)]);
          }};
}

Operand unquantized(const Tensor& values) {
  return {values.rows(), [&values](int64_t row, int64_t index) {
            OperandBlock block;
            std::ranges::copy(values.block_values(row, index), block.values.begin());
            return block;
          }};
}

Expectations quantize_activations(const Params& params, const Tensor& a) {
  Params quant_params;
  for (const char* name : {"m", "k", "rule", "rounding"}) quant_params.set(name, params.text(name));
  return quant_contract().model({quant_contract().complete(quant_params), {{"x", a}}});
}

Expectations model_gemm(const ModelRequest& request) {
  const Params& params = request.params;
  const Tensors& inputs = request.inputs;

  Expectations quantized;
  Operand a;
  if (params.is("variant", "a4w4")) {
    a = plain_fp4(inputs.at("a_q"), inputs.at("a_scale"));
  } else if (params.is("variant", "a16w4")) {
    a = unquantized(inputs.at("a"));
  } else {
    quantized = quantize_activations(params, inputs.at("a"));
    a = plain_fp4(quantized.at("q").bits, quantized.at("scale").bits);
  }
  const Operand b = params.is("variant", "preshuffled")
                        ? shuffled_fp4(inputs.at("b_shuffled"), inputs.at("b_scale_shuffled"))
                        : plain_fp4(inputs.at("b_q"), inputs.at("b_scale"));

  const auto sums = std::make_shared<const Sums>(
      dot_products(a, b, params.integer("k") / kBlockSize, request.profile, request.zero_mean_inputs));
  Expectations outputs;
  for (const TensorSpec& spec : gemm_tensors(params)) {
    if (request.wants(spec)) outputs[spec.name] = {.format = spec.format, .shape = spec.shape, .sums = sums};
  }
  return outputs;
}

double gemm_flops(const Params& params) {
  return 2 * item_count({params.integer("m"), params.integer("n"), params.integer("k")});
}

double gemm_model_bytes(const Params& params) {
  constexpr double kSumBytes = sizeof(double) + 2 * sizeof(float);
  constexpr double kActivationBytes = 3;  // a copy, and its codes
  return kSumBytes * item_count({params.integer("m"), params.integer("n")}) +
         kActivationBytes * item_count({params.integer("m"), params.integer("k")});
}

}  // namespace

const Contract& gemm_contract() {
  static const Contract contract{
      .name = "gemm",
      .summary = "A times MXFP4 weights, summed in f32",
      .params = {ParamSpec::choice("variant", {"preshuffled", "a16wfp4", "a4w4", "a16w4"}),
                 rule_param("variant in preshuffled,a16wfp4"), rounding_param("variant in preshuffled,a16wfp4"),
                 ParamSpec::choice("out", {"bf16", "f32"}), ParamSpec::size("m", 16, 300),
                 ParamSpec::size("n", 2112, 800), ParamSpec::size("k", 7168, 8192), ParamSpec::gap("a_gap"),
                 ParamSpec::gap("c_gap")},
      .rules = {{"variant == preshuffled", "n % 16 == 0 && k % 64 == 0", "the layout weight_16x16 needs it"},
                {"", "k % 32 == 0", "weights come in whole MX blocks"}},
      .tensors = gemm_tensors,
      .infer = infer_gemm,
      .model = model_gemm,
      .flops = gemm_flops,
      .model_bytes = gemm_model_bytes,
  };
  return contract;
}

}  // namespace ulpgate
