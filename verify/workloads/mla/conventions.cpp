#include "verify/workloads/mla/conventions.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "reference/mla/work_list.hpp"
#include "verify/workloads/workloads.hpp"

namespace ulpgate::mla {
namespace {

Convention without_scale(const std::string& name) {
  return {name + " is left out", [name](Params& /*params*/, Tensors& inputs) { inputs.at(name).set_value(0, 1); }};
}

// e4m3fnuz has the same codes under a bias that is one higher.
void read_as_fnuz(Params& /*params*/, Tensors& inputs) {
  for (const char* name : {"q_scale", "kv_scale"}) {
    if (inputs.contains(name)) inputs.at(name).set_value(0, inputs.at(name).value(0) / 2);
  }
}

void state_lse_in_base_2(const Tensors& /*inputs*/, Expectations& outputs) {
  for (auto& [name, output] : outputs) {
    if (name.ends_with("lse")) multiply_output(output, std::numbers::log2e);
  }
}

void read_lse_in_base_2(Params& /*params*/, Tensors& inputs) {
  Tensor& lses = inputs.at("partial_lse");
  for (int64_t i = 0; i < lses.size(); ++i) lses.set_value(i, lses.value(i) * std::numbers::ln2);
}

// A merge that mixes two bases may write any LSE.
void leave_lse_open(const Tensors& /*inputs*/, Expectations& outputs) {
  if (!outputs.contains("lse")) return;
  Sums sums = *outputs.at("lse").sums;
  std::ranges::fill(sums.error, HUGE_VALF);
  outputs.at("lse").sums = std::make_shared<const Sums>(std::move(sums));
}

void leave_values_unscaled(const Tensors& inputs, Expectations& outputs) {
  for (auto& [name, output] : outputs) {
    if (!name.ends_with("lse")) multiply_output(output, 1 / double{inputs.at("kv_scale").value(0)});
  }
}

// The same cache in pages of one token, without those of each sequence from `begin` up to `end`.
void remove_tokens(Params& params, Tensors& inputs, int64_t begin, int64_t end) {
  const Batch batch(inputs);
  Tensor offsets = inputs.at("kv_indptr");
  std::vector<int64_t> slots;
  for (int64_t b = 0; b < std::ssize(batch.sequences()); ++b) {
    for (int64_t token = 0; token < batch.sequences()[b].tokens; ++token) {
      if (token < begin || token >= end) slots.push_back(batch.slot(batch.sequences()[b], token));
    }
    offsets.set_integer(b + 1, std::ssize(slots));
    inputs.at("kv_last_page_len").set_integer(b, 1);
  }
  inputs["kv_indptr"] = offsets;
  Tensor& indices = inputs["kv_indices"] = Tensor(Format::kI32, {std::ssize(slots)});
  for (int64_t i = 0; i < indices.size(); ++i) indices.set_integer(i, slots[i]);
  for (auto& [name, tensor] : inputs) {
    if (name.starts_with("kv") && tensor.shape().size() == 3)
      tensor.reinterpret(tensor.format(), {tensor.rows(), 1, tensor.columns()});
  }
  params.set("page_size", 1);
  params.set("kv_gap", int64_t{0});
  params.set("pages", inputs.at("kv").rows());
  params.set("indices", indices.size());
}

// Those of each group from `begin` up to `end` become empty.
void remove_splits(Tensors& inputs, int64_t begin, int64_t end) {
  Tensor& lses = inputs.at("partial_lse");
  const int64_t heads = lses.columns();
  for (const Merge& merge : read_merges(inputs, merged_query_rows(inputs), lses.rows())) {
    for (int64_t i = begin * heads; i < std::min(end, std::ssize(merge.rows)) * heads; ++i)
      lses.set_value(merge.rows[i / heads] * heads + i % heads, -HUGE_VAL);
  }
}

}  // namespace

Terms tokens_or_splits(const Params& params, const Tensors& /*inputs*/) {
  if (params.is("mode", "split")) return {};
  const bool is_merge = params.is("mode", "merge");
  return {params.integer(is_merge ? "splits" : "kv_len"), [is_merge](int64_t begin, int64_t end) {
            return Convention{
                left_out(is_merge ? "split" : "token", begin, end - 1), [=](Params& changed, Tensors& inputs) {
                  is_merge ? remove_splits(inputs, begin, end) : remove_tokens(changed, inputs, begin, end);
                }};
          }};
}

std::vector<Convention> conventions(const Params& params) {
  const Convention base_2{"the LSE is in base 2, not natural", nullptr, state_lse_in_base_2};
  if (params.is("mode", "merge"))
    return {base_2, {"the splits' natural LSEs are taken to be in base 2", read_lse_in_base_2, leave_lse_open}};
  std::vector<Convention> all{base_2,
                              other_value("scores are scaled by 1/sqrt(512)", "sm_scale", "0.044194173824159216"),
                              other_value("scores are scaled by 1/sqrt(192)", "sm_scale", "0.07216878364870323"),
                              other_value("scores are scaled by 1/sqrt(576)", "sm_scale", "0.041666666666666664"),
                              params.is("causal", "1") ? other_value("there is no mask", "causal", "0")
                                                       : other_value("the mask is causal", "causal", "1")};
  if (params.is("q_dtype", "e4m3fn")) all.push_back(without_scale("q_scale"));
  if (params.is("kv_dtype", "e4m3fn")) {
    all.push_back(without_scale("kv_scale"));
    all.push_back({"kv_scale reaches the scores, but not the values", nullptr, leave_values_unscaled});
    all.push_back({"the fp8 codes are read as e4m3fnuz", read_as_fnuz});
  }
  if (params.is("kv_dtype", "mxfp4")) all.push_back(swapped_nibbles("the cache's", {"kv"}));
  return all;
}

}  // namespace ulpgate::mla
