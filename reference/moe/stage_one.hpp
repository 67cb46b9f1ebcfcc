// Stage 1 of an MoE layer: both projections and the activation, before the rounding to bf16.
#pragma once

#include "reference/moe/layer.hpp"

namespace ulpgate::moe {

// [tokens * topk, Ip]. A pair with no expert is 0, and unchecked.
Sums stage_one(const Layer& layer);

}  // namespace ulpgate::moe
