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
          .c_is_f32 = c.format == ULPGATE_F32,
          .workspace = call.workspace,
          .state = call.state};
}

mla::DecodeArguments mla_decode_arguments(const ulpgate_call& call) {
  const auto size = [&](const char* name) { return static_cast<int32_t>(ulpgate_integer(&call, name)); };
  const auto table = [&](const char* name) { return static_cast<const int32_t*>(tensor(call, {name}).data); };
  const ulpgate_tensor kv = tensor(call, {"kv"});
  const ulpgate_param* sm_scale = ulpgate_find_param(&call, "sm_scale");
  return {.kv_indptr = table("kv_indptr"),
          .kv_last_page_len = table("kv_last_page_len"),
          .qo_indptr = table("qo_indptr"),
          .kv_indices = table("kv_indices"),
          .batch = size("batch"),
          .heads = size("heads"),
          .q_len = size("q_len"),
          .kv_len = size("kv_len"),
          .page_size = size("page_size"),
          .index_count = static_cast<int32_t>(tensor(call, {"kv_indices"}).shape[0]),
          .query_rows = static_cast<int32_t>(tensor(call, {"q"}).shape[0] * size("heads")),
          .cache_rows = static_cast<uint32_t>(kv.shape[0] * kv.shape[1]),
          .format = choice<mla::KvFormat>(call, "kv_dtype", {"bf16", "e4m3fn", "mxfp4"}),
          .q_is_fp8 = is(call, "q_dtype", "e4m3fn"),
          .causal = is(call, "causal", "1"),
          .log2_scale = static_cast<float>(mla::kLog2E * (sm_scale != nullptr ? sm_scale->real : 1.0 / 24)),
          .q = static_cast<const uint8_t*>(tensor(call, {"q"}).data),
          .kv = static_cast<const uint8_t*>(kv.data),
          .q_scale = static_cast<const float*>(tensor(call, {"q_scale"}).data),
          .kv_scale = tensor(call, {"kv_scale"}).data,
          .out = static_cast<uint16_t*>(tensor(call, {"out"}).data),
          .lse = static_cast<float*>(tensor(call, {"lse"}).data),
          .workspace = call.workspace,
          .state = call.state};
}

mla::MergeArguments mla_merge_arguments(const ulpgate_call& call) {
  const auto table = [&](const char* name) { return static_cast<const int32_t*>(tensor(call, {name}).data); };
  return {.groups = static_cast<int32_t>(tensor(call, {"reduce_final_map"}).shape[0]),
          .heads = static_cast<int32_t>(ulpgate_integer(&call, "heads")),
          .partial_out = static_cast<const float*>(tensor(call, {"partial_out"}).data),
          .partial_lse = static_cast<const float*>(tensor(call, {"partial_lse"}).data),
          .reduce_indptr = table("reduce_indptr"),
          .reduce_final_map = table("reduce_final_map"),
          .reduce_partial_map = table("reduce_partial_map"),
          .out = static_cast<uint16_t*>(tensor(call, {"out"}).data),
          .lse = static_cast<float*>(tensor(call, {"lse"}).data)};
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
