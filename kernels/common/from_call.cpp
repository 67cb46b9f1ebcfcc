#include "kernels/common/from_call.hpp"

#include "kernels/common/call_reader.hpp"

namespace ulpgate::kernels {
namespace {

ScaleRule scale_rule(const ulpgate_call& call) {
  return choice<ScaleRule>(call, "rule", {"even", "floor", "rceil", "ceil", "nearest"});
}

}  // namespace

GemmArguments gemm_arguments(const ulpgate_call& call) {
  const ulpgate_tensor a = tensor(call, {"a", "a_q"});
  const ulpgate_tensor c = tensor(call, {"c", "c_f32"});
  return {.variant = choice<GemmVariant>(call, "variant", {"preshuffled", "a16wfp4", "a4w4", "a16w4"}),
          .rule = scale_rule(call),
          .m = ulpgate_integer(&call, "m"),
          .n = ulpgate_integer(&call, "n"),
          .k = ulpgate_integer(&call, "k"),
          .a = a.data,
          .a_stride = a.strides[0],
          .a_scale = tensor(call, {"a_scale"}).data,
          .b = tensor(call, {"b_shuffled", "b_q"}).data,
          .b_scale = tensor(call, {"b_scale_shuffled", "b_scale"}).data,
          .c = c.data,
          .c_stride = c.strides[0],
          .c_is_f32 = c.format == ULPGATE_F32};
}

QuantArguments quant_arguments(const ulpgate_call& call) {
  const ulpgate_tensor x = tensor(call, {"x"});
  return {
      .format = choice<CodeFormat>(call, "format", {"e2m1", "e2m3", "e3m2", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz"}),
      .m = ulpgate_integer(&call, "m"),
      .k = ulpgate_integer(&call, "k"),
      .x = x.data,
      .x_stride = x.strides[0],
      .q = tensor(call, {"q"}).data,
      .scale = tensor(call, {"scale", "scale_shuffled"}).data,
      .rule = scale_rule(call),
      .ties = choice<Ties>(call, "rounding", {"rne", "away", "zero"}),
      .x_is_f32 = x.format == ULPGATE_F32,
      .shuffles_scales = is(call, "scales", "shuffled"),
      .divides_in_f32 = is(call, "arith", "f32"),
      .workspace = call.workspace};
}

ShuffleArguments shuffle_arguments(const ulpgate_call& call) {
  const bool is_weights = is(call, "layout", "weight_16x16");
  return {.is_weights = is_weights,
          .inverse = is(call, "inverse", "1"),
          .rows = ulpgate_integer(&call, "rows") * (is_weights ? ulpgate_integer(&call, "experts") : 1),
          .columns = ulpgate_integer(&call, "cols"),
          .x = tensor(call, {"x"}).data,
          .y = tensor(call, {"y"}).data};
}

}  // namespace ulpgate::kernels
