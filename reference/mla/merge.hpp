// The model of merging splits by their log-sum-exps.
#pragma once

#include "reference/mla/results.hpp"

namespace ulpgate::mla {

Results merge_splits(const ModelRequest& request);

}  // namespace ulpgate::mla
