// Which (token, slot) pairs each expert gets, from topk_ids and expert_mask.
#pragma once

#include <cstdint>
#include <vector>

#include "reference/contract.hpp"

namespace ulpgate::moe {

struct Assignment {
  // `ids` counts every expert, the masked ones too. Throws InputError, with the position, for an id that is out of
  // range or twice in a row, and for a mask entry that is neither 0 nor 1.
  Assignment(const Tensors& inputs, int64_t ids);

  // For each kept expert, its places in topk_ids, ascending.
  std::vector<std::vector<int64_t>> pairs;
};

// The traits that steer generated routings. With `shared`, the last slot of each token is the last expert.
inline ParamSpec routing_param() { return ParamSpec::trait("routing", {"uniform", "skewed", "same", "few"}); }
inline ParamSpec shared_param() { return ParamSpec::trait("shared", {"1", "0"}); }

// Throws InputError if an id is -1 and the case does not say so.
void require_declared_skips(const Params& params, const Tensors& inputs);

// What the tables show: `mask` and `skips`.
Params infer_table_choices(const Tensors& inputs);

}  // namespace ulpgate::moe
