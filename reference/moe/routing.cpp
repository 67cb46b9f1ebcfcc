#include "reference/moe/routing.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "reference/unit_error.hpp"

namespace ulpgate::moe {
namespace {

constexpr double kU = kUnitRoundoff;

// After this many more f32 roundings, any of which may flush.
Estimate rounded(const Estimate& estimate, double roundings) {
  return {estimate.value, estimate.least - roundings * kU * std::abs(estimate.least) - kLeastNormal,
          estimate.most + roundings * kU * std::abs(estimate.most) + kLeastNormal};
}

Estimate sum(const Estimate& a, const Estimate& b) { return {a.value + b.value, a.least + b.least, a.most + b.most}; }

// The `count` highest of `candidates`, in ascending order. Ties go to the lower.
template <class Key>
std::vector<int64_t> highest(std::vector<int64_t> candidates, int64_t count, Key key) {
  std::ranges::partial_sort(candidates, candidates.begin() + count, std::greater(),
                            [&](int64_t id) { return std::pair(key(id), -id); });
  candidates.resize(count);
  std::ranges::sort(candidates);
  return candidates;
}

std::vector<int64_t> run_of(int64_t first, int64_t count) {
  std::vector<int64_t> run(count);
  std::iota(run.begin(), run.end(), first);
  return run;
}

}  // namespace

TokenScores::TokenScores(const Params& params, const Profile& profile, const Tensors& inputs, int64_t token)
    : topk_(params.integer("topk")),
      group_size_(params.integer("experts")),
      renormalizes_(params.is("renormalize", "1")) {
  std::vector<double> logits(group_size_);
  inputs.at("logits").get_values(token * group_size_, logits);
  scores_.reserve(logits.size());
  keys_.reserve(logits.size());
  if (params.is("mode", "softmax")) {
    score_by_softmax(logits, profile.exp_error_u);
    return;
  }
  groups_ = params.integer("n_group");
  kept_groups_ = params.integer("topk_group");
  group_size_ /= groups_;
  factor_ = params.real("route_scale");
  score_by_sigmoid(logits, inputs.at("bias"), profile.exp_error_u);
}

void TokenScores::score_by_softmax(std::span<const double> logits, double exp_error) {
  const double top = std::ranges::max(logits);
  divisor_ = {};
  for (const double logit : logits) {
    const double gap = logit - top;
    has_answer_ &= !std::isnan(gap);
    // The logit and the maximum may each be turned to base 2 before they meet.
    const double delta = std::isinf(gap) ? 0 : (exp_error + 2 * (std::abs(logit) + std::abs(top) - gap)) * kU;
    const Estimate& score =
        scores_.emplace_back(rounded({std::exp(gap), std::exp(gap - delta), std::exp(gap + delta)}, 1));
    divisor_ = sum(divisor_, score);
  }
  divisor_ = rounded(divisor_, static_cast<double>(logits.size()));
  for (size_t i = 0; i < logits.size(); ++i) {
    // A kernel may rank the normalized scores, which flush sooner.
    scores_[i] = rounded(scores_[i], 4);
    scores_[i].least -= kLeastNormal * divisor_.most;
    scores_[i].most += kLeastNormal * divisor_.most;
    keys_.push_back({logits[i], scores_[i].least, scores_[i].most});
  }
}

void TokenScores::score_by_sigmoid(std::span<const double> logits, const Tensor& bias, double exp_error) {
  for (int64_t i = 0; i < std::ssize(logits); ++i) {
    const double logit = logits[i];
    const double offset = bias.value(i);
    has_answer_ &= !std::isnan(logit) && std::abs(offset) < 0x1p126;
    const double delta = std::isinf(logit) ? 0 : (exp_error + 2 * std::abs(logit)) * kU;
    is_masked_.push_back(logit == -HUGE_VAL ? 1 : 0);
    const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
    // The sum with 1, and a reciprocal that may be approximate.
    const Estimate& score =
        scores_.emplace_back(rounded({sigmoid(logit), sigmoid(logit - delta), sigmoid(logit + delta)}, 5));
    keys_.push_back(rounded(sum(score, {offset, offset, offset}), 1));
  }
}

Estimate TokenScores::group_key(int64_t group) const {
  if (groups_ == 1) return {};
  const auto top_two = [&](double Estimate::* member) {
    double first = -HUGE_VAL;
    double second = -HUGE_VAL;
    for (int64_t i = group * group_size_; i < (group + 1) * group_size_; ++i) {
      second = std::max(second, std::min(first, keys_[i].*member));
      first = std::max(first, keys_[i].*member);
    }
    return first + second;
  };
  return rounded({top_two(&Estimate::value), top_two(&Estimate::least), top_two(&Estimate::most)}, 1);
}

std::vector<int64_t> TokenScores::best_choice() const {
  if (!has_answer_) return run_of(0, topk_);
  std::vector<double> group_keys(groups_);
  for (int64_t group = 0; group < groups_; ++group) group_keys[group] = group_key(group).value;
  std::vector<int64_t> candidates;
  for (const int64_t group : highest(run_of(0, groups_), kept_groups_, [&](int64_t i) { return group_keys[i]; })) {
    std::ranges::copy(run_of(group * group_size_, group_size_), std::back_inserter(candidates));
  }
  return highest(std::move(candidates), topk_, [&](int64_t id) { return keys_[id].value; });
}

bool TokenScores::allows(std::span<const int64_t> ids) const {
  std::vector<uint8_t> is_chosen(keys_.size());
  double weakest = HUGE_VAL;
  for (const int64_t id : ids) {
    if (id < 0 || id >= std::ssize(keys_) || is_chosen[id] != 0) return false;
    is_chosen[id] = 1;
    weakest = std::min(weakest, keys_[id].most);
  }
  if (!has_answer_) return true;

  struct Group {
    Estimate key;
    bool is_used = false;
    bool has_better = false;  // an expert that must have been chosen, had this group been kept
  };
  std::vector<Group> groups(groups_);
  for (int64_t group = 0; group < groups_; ++group) groups[group].key = group_key(group);
  for (int64_t id = 0; id < std::ssize(keys_); ++id) {
    groups[id / group_size_].is_used |= is_chosen[id] != 0;
    groups[id / group_size_].has_better |= is_chosen[id] == 0 && keys_[id].least > weakest;
  }
  // Some cut must have every kept group at or above it, and every other at or below.
  return std::ranges::any_of(groups, [&](const Group& at_cut) {
    int64_t needed = 0;
    int64_t possible = 0;
    for (const Group& group : groups) {
      const bool must = group.is_used || group.key.least > at_cut.key.most;
      const bool may = !group.has_better && group.key.most >= at_cut.key.most;
      if (must && !may) return false;
      needed += must ? 1 : 0;
      possible += may ? 1 : 0;
    }
    return needed <= kept_groups_ && kept_groups_ <= possible;
  });
}

std::vector<Estimate> TokenScores::weights(std::span<const int64_t> ids) const {
  Estimate divisor = divisor_;
  if (renormalizes_) {
    divisor = {};
    for (const int64_t id : ids) divisor = sum(divisor, scores_[id]);
    divisor = rounded(divisor, static_cast<double>(ids.size()));
  }
  // A divisor that may flush makes the weights 0 / 0.
  const bool is_sound = has_answer_ && divisor.least > 0x1p-120 && divisor.most < 2 * divisor.least;
  const bool is_defined =
      has_answer_ && std::ranges::any_of(ids, [&](int64_t id) { return !is_masked_.empty() && is_masked_[id] == 0; });
  std::vector<Estimate> all;
  all.reserve(ids.size());
  for (const int64_t id : ids) {
    const Estimate& score = scores_[id];
    const Estimate quotient = rounded(
        {score.value / divisor.value, std::max(score.least, 0.0) / divisor.most, score.most / divisor.least}, 4);
    all.push_back(rounded({factor_ * quotient.value, factor_ * quotient.least, factor_ * quotient.most}, 2));
    if (is_sound) continue;
    // Scores that only underflow have a quotient, which a kernel may lose; but it must not divide by zero.
    const double value = divisor.value > 0 ? all.back().value : 0;
    all.back() = is_defined ? rounded({value, 0, factor_}, 6) : Estimate{all.back().value, 0, HUGE_VAL};
  }
  return all;
}

}  // namespace ulpgate::moe
