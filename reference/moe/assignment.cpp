#include "reference/moe/assignment.hpp"

#include <optional>

#include "reference/index_table.hpp"

namespace ulpgate::moe {
namespace {

std::optional<int64_t> first_skip(const IndexTable& ids) {
  for (int64_t i = 0; i < ids.size(); ++i) {
    if (ids[i] == -1) return i;
  }
  return std::nullopt;
}

}  // namespace

Assignment::Assignment(const Tensors& inputs, int64_t ids) {
  std::vector<int64_t> ranks(ids);  // among the kept; -1 for the others
  for (int64_t id = 0; id < ids; ++id) {
    const bool is_kept =
        !inputs.contains("expert_mask") || IndexTable(inputs, "expert_mask").within(id, 0, 1, "a flag's values") == 1;
    ranks[id] = is_kept ? std::ssize(pairs) : -1;
    if (is_kept) pairs.emplace_back();
  }
  const IndexTable table(inputs, "topk_ids");
  const int64_t topk = inputs.at("topk_ids").columns();
  std::vector<int64_t> last_token(ids, -1);
  for (int64_t pair = 0; pair < table.size(); ++pair) {
    if (table[pair] == -1) continue;
    const int64_t id = table.within(pair, 0, ids - 1, "the experts");
    if (last_token[id] == pair / topk) table.refuse(pair, "which this token has chosen already");
    last_token[id] = pair / topk;
    if (ranks[id] >= 0) pairs[ranks[id]].push_back(pair);
  }
}

void require_declared_skips(const Params& params, const Tensors& inputs) {
  const IndexTable ids(inputs, "topk_ids");
  if (const auto skip = first_skip(ids); skip && params.is("skips", "0")) ids.refuse(*skip, "which needs skips=1");
}

Params infer_table_choices(const Tensors& inputs) {
  return {{"mask", inputs.contains("expert_mask") ? "1" : "0"},
          {"skips", first_skip(IndexTable(inputs, "topk_ids")) ? "1" : "0"}};
}

}  // namespace ulpgate::moe
