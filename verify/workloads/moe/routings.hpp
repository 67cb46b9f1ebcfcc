// Generated routings, for sort and moe.
#pragma once

#include <cstdint>

#include "reference/contract.hpp"
#include "verify/cases/random.hpp"

namespace ulpgate::moe {

// Fills topk_ids with ids below `ids`, as the traits say; and expert_mask, if there is one, with `kept` ones.
void fill_routing(Tensors& inputs, const Params& params, int64_t ids, int64_t kept, Random random);

// A shared expert has weight 1, and the others beside it about 0.025, as a softmax over 256 gives.
void fill_routing_weights(Tensor& weights, const Params& params, Random random);

}  // namespace ulpgate::moe
