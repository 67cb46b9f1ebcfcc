// The mix-ups known for moe.
#pragma once

#include "verify/cases/workload.hpp"

namespace ulpgate::moe {

std::vector<Convention> conventions(const Params& params);
Terms used_experts(const Params& params, const Tensors& inputs);

}  // namespace ulpgate::moe
