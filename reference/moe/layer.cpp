#include "reference/moe/layer.hpp"

#include <algorithm>

#include "reference/error.hpp"
#include "reference/moe/assignment.hpp"
#include "reference/operators/mx_params.hpp"

namespace ulpgate::moe {
namespace {

using formats::kBlockSize;
using formats::kPackedBlockBytes;
using formats::LayoutKind;

constexpr int64_t kJobPairs = 256;

}  // namespace

WeightLayout::WeightLayout(const Params& params, int stage)
    : prefix(stage == 1 ? "w1" : "w2"),
      is_shuffled(params.is("layout", "shuffled")),
      part_rows(params.integer(stage == 1 ? "expert_padded" : "hidden_padded")),
      unpadded_part_rows(params.integer(stage == 1 ? "d_expert" : "d_hidden")),
      expert_rows(stage == 1 ? 2 * part_rows : part_rows),
      blocks(params.integer(stage == 1 ? "hidden_padded" : "expert_padded") / kBlockSize),
      unpadded_blocks(params.integer(stage == 1 ? "d_hidden" : "d_expert") / kBlockSize),
      codes{LayoutKind::kWeight16x16, params.integer("experts") * expert_rows, blocks * kPackedBlockBytes},
      scales{LayoutKind::kScaleE8m0, codes.rows, blocks} {}

int64_t WeightLayout::codes_offset(int64_t row, int64_t block) const {
  return is_shuffled ? codes.offset(row, block * kPackedBlockBytes) : (row * blocks + block) * kPackedBlockBytes;
}

int64_t WeightLayout::scale_offset(int64_t row, int64_t block) const {
  return is_shuffled ? scales.offset(row, block) : row * blocks + block;
}

std::optional<int64_t> WeightLayout::unpadded_row(int64_t row) const {
  if (row % part_rows >= unpadded_part_rows) return std::nullopt;
  return row % expert_rows / part_rows * unpadded_part_rows + row % part_rows;
}

Weights::Weights(const Params& params, const Tensors& inputs, int stage)
    : layout_(params, stage),
      codes_(&inputs.at(layout_.codes_name())),
      scales_(&inputs.at(layout_.scales_name())),
      bias_(params.is("bias", "1") ? &inputs.at(layout_.prefix + "_bias") : nullptr) {}

OperandBlock Weights::block(int64_t row, int64_t index) const {
  return fp4_block(codes_->bytes().subspan(layout_.codes_offset(row, index), kPackedBlockBytes),
                   scales_->bytes()[layout_.scale_offset(row, index)]);
}

Operand Weights::operand(int64_t expert, int64_t rows) const {
  return {rows, [this, first = expert * layout_.expert_rows](int64_t row, int64_t index) {
            return block(first + row, index);
          }};
}

void Weights::require_zero_padding() const {
  for (int64_t row = 0; row < layout_.codes.rows; ++row) {
    const int64_t expert = row / layout_.expert_rows;
    const bool is_padding = !layout_.unpadded_row(row);
    const auto refuse = [&](const std::string& name) {
      throw InputError(name + " is not zero in its padding, at expert " + std::to_string(expert) + ", row " +
                       std::to_string(row % layout_.expert_rows));
    };
    if (is_padding && bias(expert, row % layout_.expert_rows) != 0) refuse(layout_.prefix + "_bias");
    for (int64_t index = is_padding ? 0 : layout_.unpadded_blocks; index < layout_.blocks; ++index) {
      if (std::ranges::count(block(row, index).values, 0.0) != kBlockSize) refuse(layout_.codes_name());
    }
  }
}

Layer::Layer(const ModelRequest& request)
    : params(request.params),
      profile(request.profile),
      inputs(&request.inputs),
      with_noise(request.zero_mean_inputs),
      noise_is_advice(request.noise_is_advice),
      tokens(params.integer("tokens")),
      topk(params.integer("topk")),
      hidden(params.integer("d_hidden")),
      intermediate(params.integer("expert_padded")),
      w1(params, request.inputs, 1),
      w2(params, request.inputs, 2) {
  if (!params.is("act_quant", "none")) {
    rule = scale_rule_of(params, "act_quant");
    ties = ties_of(params);
  }
  const Assignment assignment(request.inputs, params.integer("global_experts"));
  for (int64_t expert = 0; expert < std::ssize(assignment.pairs); ++expert) {
    for (const int64_t pair : assignment.pairs[expert]) {
      if (jobs.empty() || jobs.back().expert != expert || std::ssize(jobs.back().pairs) == kJobPairs)
        jobs.push_back({expert, {}});
      jobs.back().pairs.push_back(pair);
    }
  }
  std::ranges::stable_sort(jobs, std::greater(), [](const Job& job) { return job.pairs.size(); });
}

std::vector<ItemRange> unused_experts(const Tensors& inputs, const Tensor& weights) {
  const bool is_shuffled = inputs.contains("w1_shuffled");
  const Shape& w1 = inputs.at(is_shuffled ? "w1_shuffled" : "w1_q").shape();
  const Assignment assignment(inputs, inputs.contains("expert_mask") ? inputs.at("expert_mask").size() : w1[0]);
  std::vector<uint8_t> used;
  used.reserve(w1[0]);
  for (const std::vector<int64_t>& pairs : assignment.pairs) used.push_back(pairs.empty() ? 0 : 1);
  // Shuffled scales end in rows of padding, so their shape does not show an expert's share.
  int64_t items = weights.size() / w1[0];
  if (is_shuffled && &weights == &inputs.at("w1_scale_shuffled")) items = w1[1] * weights.columns();
  if (is_shuffled && &weights == &inputs.at("w2_scale_shuffled")) items = 2 * w1[2] * weights.columns();
  return unflagged_ranges(used, items);
}

}  // namespace ulpgate::moe
