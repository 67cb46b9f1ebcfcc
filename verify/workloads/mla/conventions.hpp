// The mix-ups known for mla.
#pragma once

#include "verify/cases/workload.hpp"

namespace ulpgate::mla {

std::vector<Convention> conventions(const Params& params);
Terms tokens_or_splits(const Params& params, const Tensors& inputs);

}  // namespace ulpgate::mla
