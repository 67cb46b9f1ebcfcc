#include "verify/workloads/moe/conventions.hpp"

#include <algorithm>
#include <set>

#include "reference/moe/layer.hpp"
#include "reference/operators/mx_params.hpp"
#include "verify/workloads/workloads.hpp"

namespace ulpgate::moe {
namespace {

// Row `to` of `inputs` gets what `reader` finds as row `from` of `given`. Past the end it finds zeros.
void copy_row(const Tensors& given, const WeightLayout& layout, const WeightLayout& reader, int64_t from,
              Tensors& inputs, int64_t to) {
  const std::span<const uint8_t> codes = given.at(layout.codes_name()).bytes();
  const std::span<const uint8_t> scales = given.at(layout.scales_name()).bytes();
  const std::span<uint8_t> new_codes = inputs.at(layout.codes_name()).bytes();
  const std::span<uint8_t> new_scales = inputs.at(layout.scales_name()).bytes();
  for (int64_t block = 0; block < layout.blocks; ++block) {
    std::copy_n(&codes[reader.codes_offset(from, block)], formats::kPackedBlockBytes,
                &new_codes[layout.codes_offset(to, block)]);
    const int64_t at = reader.scale_offset(from, block);
    new_scales[layout.scale_offset(to, block)] = at < std::ssize(scales) ? scales[at] : 0;
  }
}

// The rows of w1 that a kernel takes for the gate and then for the up projection. `half` is the rows of each.
using RowRule = int64_t (*)(int64_t row, int64_t half);

Convention misread_rows(std::string matches_if, RowRule source) {
  return {std::move(matches_if), [source](Params& params, Tensors& inputs) {
            const WeightLayout layout(params, 1);
            const Tensors given = inputs;
            for (int64_t row = 0; row < layout.codes.rows; ++row) {
              const int64_t within = row % layout.expert_rows;
              const int64_t from = row - within + source(within, layout.part_rows);
              copy_row(given, layout, layout, from, inputs, row);
              if (given.contains("w1_bias")) inputs.at("w1_bias").set_code(row, given.at("w1_bias").code(from));
            }
          }};
}

// A kernel looks for the codes, or the scales too, where the other layout has them.
Convention misread_layout(std::string matches_if, bool scales_too) {
  return {std::move(matches_if), [scales_too](Params& params, Tensors& inputs) {
            const Tensors given = inputs;
            for (const int stage : {1, 2}) {
              const WeightLayout layout(params, stage);
              WeightLayout other = layout;
              other.is_shuffled = !layout.is_shuffled;
              for (int64_t row = 0; row < layout.codes.rows; ++row) copy_row(given, layout, other, row, inputs, row);
              if (!scales_too) inputs.at(layout.scales_name()) = given.at(layout.scales_name());
            }
          }};
}

template <class Change>
Convention with_routing_weights(std::string matches_if, Change change) {
  return {std::move(matches_if), [change](Params& /*params*/, Tensors& inputs) {
            Tensor& weights = inputs.at("topk_weights");
            for (int64_t i = 0; i < weights.size(); ++i)
              weights.set_value(i, change(weights.value(i), i % weights.columns()));
          }};
}

void skip_quantizing(Params& params, Tensors& /*inputs*/) {
  params.set("act_quant", "none");
  params.erase("rounding");
  params.erase("h_dtype");
}

}  // namespace

Terms used_experts(const Params& /*params*/, const Tensors& inputs) {
  std::set<int64_t> used;
  for (int64_t i = 0; i < inputs.at("topk_ids").size(); ++i) used.insert(inputs.at("topk_ids").integer(i));
  used.erase(-1);
  return {std::ssize(used), [ids = std::vector(used.begin(), used.end())](int64_t begin, int64_t end) {
            return Convention{left_out("expert", ids[begin], ids[end - 1]),
                              [first = ids[begin], last = ids[end - 1]](Params& /*params*/, Tensors& changed) {
                                const Tensor& chosen = changed.at("topk_ids");
                                for (int64_t i = 0; i < chosen.size(); ++i) {
                                  if (chosen.integer(i) >= first && chosen.integer(i) <= last)
                                    changed.at("topk_weights").set_value(i, 0);
                                }
                              }};
          }};
}

std::vector<Convention> conventions(const Params& params) {
  std::vector<Convention> all = rounding_conventions(params);
  for (const std::string& rule : rule_param().choices)
    all.push_back(other_value("activations are scaled by another rule", "act_quant", rule));
  all.push_back({"the activations are not quantized (act_quant=none)", skip_quantizing});
  all.push_back(other_value("h is quantized without a rounding to bf16", "h_dtype", "f32"));
  all.push_back(
      misread_rows("gate and up are swapped", [](int64_t row, int64_t half) { return (row + half) % (2 * half); }));
  all.push_back(misread_rows("gate and up are taken to alternate row by row",
                             [](int64_t row, int64_t half) { return row % half * 2 + row / half; }));
  all.push_back(misread_rows("gate and up are taken to alternate in groups of 16 rows", [](int64_t row, int64_t half) {
    return row % half / 16 * 32 + row / half * 16 + row % 16;
  }));
  const bool is_shuffled = params.is("layout", "shuffled");
  all.push_back(misread_layout(
      is_shuffled ? "the shuffled codes are read as plain ones" : "the plain codes are read as shuffled ones", false));
  all.push_back(misread_layout(
      is_shuffled ? "the shuffled weights are read as plain ones" : "the plain weights are read as shuffled ones",
      true));
  all.push_back(with_routing_weights("the routing weight is applied twice",
                                     [](double weight, int64_t) { return weight * weight; }));
  all.push_back(with_routing_weights("the routing weight is left out", [](double, int64_t) { return 1.0; }));
  const int64_t last = params.integer("topk") - 1;
  if (last > 0) {
    all.push_back(with_routing_weights("each token's last expert is left out",
                                       [last](double weight, int64_t slot) { return slot == last ? 0 : weight; }));
  }
  all.push_back(swapped_nibbles("the weights'", {"w1_q", "w2_q", "w1_shuffled", "w2_shuffled"}));
  return all;
}

}  // namespace ulpgate::moe
