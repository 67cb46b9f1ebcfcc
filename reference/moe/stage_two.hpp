// Stage 2 of an MoE layer: the down projections, and their weighted sum over each token's experts.
#pragma once

#include "reference/moe/intermediate.hpp"

namespace ulpgate::moe {

// [tokens, H]. Beyond the result it holds the terms of about 4096 pairs.
Sums stage_two(const Layer& layer, const Intermediate& h);

}  // namespace ulpgate::moe
