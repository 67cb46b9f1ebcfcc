// route and sort.
#include <numeric>

#include "verify/faults/host/kernels.hpp"

namespace ulpgate::faults {
namespace {

// The `count` best, in order. NaN ranks last.
std::vector<int32_t> best_of(const Job& job, std::span<const float> keys, int64_t count) {
  const auto key = [&](int32_t id) { return is_nan(keys[id]) ? -kInfinity : keys[id]; };
  std::vector<int32_t> ids(keys.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::partial_sort(ids.begin(), ids.begin() + count, ids.end(), [&](int32_t a, int32_t b) {
    return key(a) != key(b) ? key(a) > key(b) : (a < b) != job.method.descends;
  });
  ids.resize(count);
  return ids;
}

void drop_groups(const Job& job, std::vector<float>& keys) {
  std::vector<float> group_keys(job.size("n_group"));
  const size_t size = keys.size() / group_keys.size();
  for (size_t group = 0; group < group_keys.size(); ++group) {
    const std::span<const float> members = std::span(keys).subspan(group * size, size);
    const std::vector<int32_t> two = best_of(job, members, 2);
    group_keys[group] = members[two[0]] + members[two[1]];
  }
  const std::vector<int32_t> order = best_of(job, group_keys, std::ssize(group_keys));
  for (size_t rank = job.size("topk_group"); rank < order.size(); ++rank)
    std::fill_n(&keys[order[rank] * size], size, job.has(Fault::kDroppedKeyIsZero) ? 0 : -kInfinity);
}

std::vector<float> scores_of(const Job& job, std::span<const float> logits, bool is_softmax) {
  const int ulps = job.method.exp_ulps;
  const float top = job.has(Fault::kNoMaximum) ? 0 : std::ranges::max(logits);
  std::vector<float> scores(logits.size());
  std::ranges::transform(logits, scores.begin(), [&](float logit) {
    return is_softmax ? coarse_exp2(logit * kLog2E - top * kLog2E, ulps) : 1 / (1 + coarse_exp2(logit * -kLog2E, ulps));
  });
  const float total = is_softmax ? std::accumulate(scores.begin(), scores.end(), 0.0F) : 1;
  for (float& score : scores) score = job.has(Fault::kBf16Scores) ? in_bf16(score / total) : score / total;
  return scores;
}

void route_token(const Job& job, int64_t token) {
  const int64_t experts = job.size("experts");
  const int64_t topk = job.size("topk");
  const int64_t slots = topk + job.size("shared");
  const float* bias = job.data<float>("bias");
  const std::span<const float> logits(job.data<float>("logits") + token * experts, experts);
  std::vector<float> scores = scores_of(job, logits, bias == nullptr);
  std::vector<float> keys = scores;
  if (bias != nullptr) {
    std::transform(keys.begin(), keys.end(), bias, keys.begin(), std::plus());
    drop_groups(job, keys);
  } else if (job.has(Fault::kPaddedColumnWins)) {
    keys.assign(logits.begin(), logits.end());
    keys.resize(padded(experts, 64), -kInfinity);
    scores.resize(keys.size());
  }
  const std::vector<int32_t> chosen = best_of(job, keys, topk);
  int32_t* ids = job.data<int32_t>("topk_ids") + token * slots;
  float* weights = job.data<float>("topk_weights") + token * slots;
  for (int64_t slot = 0; slot < topk; ++slot) {
    ids[slot] = job.has(Fault::kRepeatsOnNan) && is_nan(keys[chosen[slot]]) ? 0 : chosen[slot];
    weights[slot] = (job.has(Fault::kBiasInWeights) ? keys : scores)[chosen[slot]];
  }
  float total = job.is("renormalize", "1") ? std::accumulate(weights, weights + topk, 0.0F) : 1;
  if (total == 0 && !job.has(Fault::kZeroSumDivided)) total = 1;
  float factor = bias != nullptr ? job.real("route_scale") : 1;
  if (job.has(Fault::kRouteScaleTwice)) factor *= factor;
  for (int64_t slot = 0; slot < topk; ++slot) weights[slot] = weights[slot] / total * factor;
  std::iota(ids + topk, ids + slots, experts);
  std::fill(weights + topk, weights + slots, 1.0F);
}

}  // namespace

int run_route(const Job& job) {
  for (int64_t token = 0; token < job.size("tokens"); ++token) route_token(job, token);
  return 0;
}

std::vector<std::vector<int64_t>> group_pairs(const Job& job, int64_t ids) {
  const int32_t* mask = job.data<int32_t>("expert_mask");
  auto* places = static_cast<int32_t*>(job.call->workspace);  // of each id among the kept ones
  int32_t kept = 0;
  for (int64_t id = 0; id < ids; ++id) {
    if (id < 512 || !job.has(Fault::kExpertScanCapped)) places[id] = kept;
    kept += mask != nullptr ? mask[id] : 1;
  }
  std::vector<std::vector<int64_t>> groups(kept);
  const int32_t* chosen = job.data<int32_t>("topk_ids");
  for (int64_t pair = 0, pairs = job.size("tokens") * job.size("topk"); pair < pairs; ++pair) {
    const int32_t id = chosen[pair];
    if (id < 0 || (mask != nullptr && mask[id] == 0)) continue;
    if (places[id] >= 0 && places[id] < kept) groups[places[id]].push_back(pair);
  }
  return groups;
}

int plan_sort(const Job& job, ulpgate_plan& plan) {
  plan.workspace_bytes = job.size("num_experts") * sizeof(int32_t);
  return 0;
}

int run_sort(const Job& job) {
  const int64_t tokens = job.size("tokens");
  const int64_t topk = job.size("topk");
  const int64_t block = job.size("block_m");
  const int64_t entries = job.tensor("sorted_ids").shape[0];
  const float* given = job.data<float>("topk_weights");
  auto* ids = job.data<int32_t>("sorted_ids");
  auto* weights = job.data<float>("sorted_weights");
  auto* experts = job.data<int32_t>("sorted_expert_ids");
  std::fill_n(ids, entries, (topk << 24) + tokens);
  std::fill_n(weights, entries, 0);
  std::fill_n(experts, tiles_of(entries, block), -1);
  const std::vector<std::vector<int64_t>> groups = group_pairs(job, job.size("num_experts"));
  int64_t next = 0;
  for (size_t expert = 0; expert < groups.size(); ++expert) {
    for (const int64_t pair : groups[expert]) {
      const int64_t token = job.has(Fault::kTokensIn16Bits) ? static_cast<uint16_t>(pair / topk) : pair / topk;
      ids[next] = (pair % topk << 24) + token;
      weights[next] = given[pair];
      experts[next++ / block] = expert;
    }
    next = padded(next, block);
  }
  job.data<int32_t>("num_valid")[0] = next;
  job.data<int32_t>("num_valid")[1] = tokens;
  return 0;
}

}  // namespace ulpgate::faults
