// A plug-in of routing kernels for the host: two honest ones that differ in every open choice, and some with a fault.
#include <numeric>
#include <vector>

#include "verify/tests/planted/support.hpp"

namespace ulpgate::planted {
namespace {

enum class Variant : uint8_t {
  kLowestIdFirst,
  kHighestIdFirst,  // and an approximate exp
  kBiasInWeights,
  kDroppedKeyIsZero,
  kNoMaximum,
  kRepeatsOnNan,
  kBf16Scores,
};

// The best first. NaN ranks last.
std::vector<int32_t> ranking(const std::vector<float>& keys, Variant variant) {
  std::vector<int32_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  if (variant == Variant::kHighestIdFirst) std::ranges::reverse(order);
  std::ranges::stable_sort(order, std::greater(),
                           [&](int32_t id) { return std::isnan(keys[id]) ? -HUGE_VALF : keys[id]; });
  return order;
}

void drop_groups(const ulpgate_call* call, std::vector<float>& keys, Variant variant) {
  std::vector<float> group_keys(ulpgate_integer(call, "n_group"));
  const auto size = static_cast<int64_t>(keys.size() / group_keys.size());
  for (int64_t group = 0; group < std::ssize(group_keys); ++group) {
    const std::vector<float> members(keys.begin() + group * size, keys.begin() + (group + 1) * size);
    const std::vector<int32_t> order = ranking(members, variant);
    group_keys[group] = members[order[0]] + members[order[1]];
  }
  const std::vector<int32_t> order = ranking(group_keys, variant);
  for (size_t rank = ulpgate_integer(call, "topk_group"); rank < order.size(); ++rank) {
    std::fill_n(keys.begin() + order[rank] * size, size, variant == Variant::kDroppedKeyIsZero ? 0 : -HUGE_VALF);
  }
}

std::vector<float> scores_of(std::span<const float> logits, bool is_softmax, Variant variant) {
  const int ulps = variant == Variant::kHighestIdFirst ? 2 : 0;
  const float top = variant == Variant::kNoMaximum ? 0 : std::ranges::max(logits);
  std::vector<float> scores(logits.size());
  std::ranges::transform(logits, scores.begin(), [&](float logit) {
    return is_softmax ? coarse_exp2(logit * 1.44269504F - top * 1.44269504F, ulps)
                      : 1 / (1 + coarse_exp2(logit * -1.44269504F, ulps));
  });
  const float total = is_softmax ? std::accumulate(scores.begin(), scores.end(), 0.0F) : 1;
  for (float& score : scores)
    score = variant == Variant::kBf16Scores ? rounded(formats::kBf16, score / total) : score / total;
  return scores;
}

void route_token(const ulpgate_call* call, int64_t token, Variant variant) {
  const int64_t experts = length(call, "logits", 1);
  const int64_t topk = ulpgate_integer(call, "topk");
  const int64_t slots = length(call, "topk_ids", 1);
  const float* bias = data<float>(call, "bias");
  const std::vector<float> scores = scores_of(
      {data<float>(call, "logits") + token * experts, static_cast<size_t>(experts)}, bias == nullptr, variant);
  std::vector<float> keys = scores;
  if (bias != nullptr) {
    std::transform(keys.begin(), keys.end(), bias, keys.begin(), std::plus());
    drop_groups(call, keys, variant);
  }
  const std::vector<int32_t> order = ranking(keys, variant);
  int32_t* ids = data<int32_t>(call, "topk_ids") + token * slots;
  float* weights = data<float>(call, "topk_weights") + token * slots;
  for (int64_t slot = 0; slot < topk; ++slot) {
    ids[slot] = variant == Variant::kRepeatsOnNan && std::isnan(keys[order[slot]]) ? 0 : order[slot];
    weights[slot] = (variant == Variant::kBiasInWeights ? keys : scores)[order[slot]];
  }
  const float total = is(call, "renormalize", "1") ? std::accumulate(weights, weights + topk, 0.0F) : 1;
  for (int64_t slot = 0; slot < topk; ++slot)
    weights[slot] = weights[slot] / total * (bias != nullptr ? real(call, "route_scale") : 1);
  std::iota(ids + topk, ids + slots, experts);
  std::fill(weights + topk, weights + slots, 1.0F);
}

template <Variant kVariant>
constexpr ulpgate_kernel kernel(const char* name) {
  const auto run = [](const ulpgate_call* call) {
    for (int64_t token = 0; token < length(call, "logits", 0); ++token) route_token(call, token, kVariant);
    return 0;
  };
  return {ULPGATE_INTERFACE_VERSION,
          name,
          "route",
          "host",
          nullptr,
          "mode any; renormalize any; route_scale any",
          0,
          ULPGATE_DETERMINISTIC,
          nullptr,
          0,
          nullptr,
          nullptr,
          run};
}

constexpr std::array kKernels{
    kernel<Variant::kLowestIdFirst>("honest_lowest_first"),
    kernel<Variant::kHighestIdFirst>("honest_highest_first"),
    kernel<Variant::kBiasInWeights>("bias_in_weights"),
    kernel<Variant::kDroppedKeyIsZero>("dropped_key_is_zero"),
    kernel<Variant::kNoMaximum>("no_maximum"),
    kernel<Variant::kRepeatsOnNan>("repeats_on_nan"),
    kernel<Variant::kBf16Scores>("bf16_scores"),
};

}  // namespace
}  // namespace ulpgate::planted

const ulpgate_kernel* ulpgate_kernels(size_t index) {
  using ulpgate::planted::kKernels;
  return index < kKernels.size() ? &kKernels[index] : nullptr;
}
