// An MoE case as its stages see it: sizes, each expert's tokens, and weights that are decoded block by block.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "reference/contract.hpp"
#include "reference/dot_product.hpp"

namespace ulpgate::moe {

// Where the blocks of w1 or w2 lie, in either layout. Rows count on through the experts.
struct WeightLayout {
  // `stage` is 1 or 2.
  WeightLayout(const Params& params, int stage);

  std::string codes_name() const { return prefix + (is_shuffled ? "_shuffled" : "_q"); }
  std::string scales_name() const { return prefix + (is_shuffled ? "_scale_shuffled" : "_scale"); }
  int64_t codes_offset(int64_t row, int64_t block) const;
  int64_t scale_offset(int64_t row, int64_t block) const;
  // The row within its expert, as if nothing were padded; nothing for a row of padding.
  std::optional<int64_t> unpadded_row(int64_t row) const;

  std::string prefix;
  bool is_shuffled;
  int64_t part_rows;  // of the gate, of the up projection, or of w2
  int64_t unpadded_part_rows;
  int64_t expert_rows;
  int64_t blocks;
  int64_t unpadded_blocks;
  formats::Layout codes;
  formats::Layout scales;
};

// It refers to the inputs.
class Weights {
 public:
  Weights(const Params& params, const Tensors& inputs, int stage);

  const WeightLayout& layout() const { return layout_; }
  OperandBlock block(int64_t row, int64_t index) const;
  // The first `rows` of one expert. It refers to this object.
  Operand operand(int64_t expert, int64_t rows) const;
  double bias(int64_t expert, int64_t row) const {
    return bias_ != nullptr ? bias_->value(expert * layout_.expert_rows + row) : 0;
  }
  // Throws InputError, with the position, unless all padding is zero.
  void require_zero_padding() const;

 private:
  WeightLayout layout_;
  const Tensor* codes_;
  const Tensor* scales_;
  const Tensor* bias_;
};

// Some of the (token, slot) pairs of one expert, as places in topk_ids.
struct Job {
  int64_t expert;
  std::vector<int64_t> pairs;
};

// It refers to the inputs.
struct Layer {
  explicit Layer(const ModelRequest& request);

  int64_t pairs() const { return tokens * topk; }

  Params params;
  Profile profile;
  const Tensors* inputs;
  bool with_noise;
  bool noise_is_advice;
  int64_t tokens;
  int64_t topk;
  int64_t hidden;        // H
  int64_t intermediate;  // Ip
  Weights w1;
  Weights w2;
  std::optional<formats::ScaleRule> rule;  // nothing with act_quant=none
  formats::Ties ties = formats::Ties::kEven;
  std::vector<Job> jobs;  // the largest first
};

// For UnreadItems: the part of a tensor of weights that belongs to experts with no token.
std::vector<ItemRange> unused_experts(const Tensors& inputs, const Tensor& weights);

}  // namespace ulpgate::moe
