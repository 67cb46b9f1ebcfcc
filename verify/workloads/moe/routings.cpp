#include "verify/workloads/moe/routings.hpp"

#include <algorithm>

namespace ulpgate::moe {
namespace {

// How many of the routed experts get any token.
int64_t experts_in_use(const Params& params, int64_t routed, int64_t slots) {
  if (params.is("routing", "same")) return slots;
  return params.is("routing", "few") ? std::min(routed, std::max(slots + 1, routed / 8)) : routed;
}

}  // namespace

void fill_routing(Tensors& inputs, const Params& params, int64_t ids, int64_t kept, Random random) {
  Tensor& table = inputs.at("topk_ids");
  const int64_t topk = table.columns();
  const int64_t shared = params.integer("shared");
  const int64_t slots = topk - shared;
  const int64_t in_use = experts_in_use(params, ids - shared, slots);
  const bool is_skewed = params.is("routing", "skewed");
  const bool has_skips = params.is("skips", "1");
  const std::vector<int64_t> by_popularity = random.at(0).permutation(ids - shared);
  std::vector<int64_t> ranks;
  for (int64_t token = 0; token < table.rows(); ++token) {
    Random of_token = random.at(1).at(token);
    ranks.clear();
    while (std::ssize(ranks) < slots) {
      int64_t rank = in_use - 1;
      for (int narrowing = 0; narrowing < (is_skewed ? 3 : 1); ++narrowing) rank = of_token.between(0, rank);
      while (std::ranges::count(ranks, rank) > 0) rank = (rank + 1) % in_use;
      ranks.push_back(rank);
    }
    const bool is_idle = has_skips && of_token.one_in(8);
    for (int64_t slot = 0; slot < topk; ++slot) {
      const int64_t id = slot < slots ? by_popularity[ranks[slot]] : ids - 1;
      table.set_integer(token * topk + slot, is_idle || (has_skips && of_token.one_in(5)) ? -1 : id);
    }
  }
  if (!inputs.contains("expert_mask")) return;
  const std::vector<int64_t> order = random.at(2).permutation(ids);
  for (int64_t i = 0; i < kept; ++i) inputs.at("expert_mask").set_integer(order[i], 1);
}

void fill_routing_weights(Tensor& weights, const Params& params, Random random) {
  const int64_t topk = weights.columns();
  const bool has_shared = params.is("shared", "1");
  const double unit = has_shared ? 0.016 : 0.5 / static_cast<double>(topk);
  for (int64_t pair = 0; pair < weights.size(); ++pair) {
    const double draw = static_cast<double>(random.at(pair).between(0, 1 << 24)) * 0x1p-24;
    weights.set_value(pair, has_shared && pair % topk == topk - 1 ? 1 : unit * (1 + 2 * draw * draw));
  }
}

}  // namespace ulpgate::moe
