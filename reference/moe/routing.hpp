// The model of top-k routing for one token: which choices of experts are valid, and their weights.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "reference/contract.hpp"

namespace ulpgate::moe {

// An exact value, and the range that a kernel's own can lie in.
struct Estimate {
  double value = 0;
  double least = 0;
  double most = 0;
};

class TokenScores {
 public:
  TokenScores(const Params& params, const Profile& profile, const Tensors& inputs, int64_t token);

  // Ascending; a tie goes to the lower id.
  std::vector<int64_t> best_choice() const;
  // True if they are distinct and in range, and the best for some keys within their errors.
  bool allows(std::span<const int64_t> ids) const;
  // Where the row has no answer, `most` is Inf.
  std::vector<Estimate> weights(std::span<const int64_t> ids) const;

 private:
  void score_by_softmax(std::span<const double> logits, double exp_error);
  void score_by_sigmoid(std::span<const double> logits, const Tensor& bias, double exp_error);
  Estimate group_key(int64_t group) const;

  int64_t topk_;
  int64_t groups_ = 1;
  int64_t kept_groups_ = 1;
  int64_t group_size_;
  bool renormalizes_;
  double factor_ = 1;
  Estimate divisor_{1, 1, 1};  // of scores that are not renormalized
  bool has_answer_ = true;     // false where a score is NaN
  std::vector<Estimate> scores_;
  std::vector<Estimate> keys_;      // their `value` only ranks them
  std::vector<uint8_t> is_masked_;  // of sigmoid scores: the logit is -Inf
};

}  // namespace ulpgate::moe
