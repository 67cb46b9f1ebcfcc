// Names a likely cause for wrong outputs, where they match another known convention.
#pragma once

#include <string>

#include "verify/cases/case.hpp"

namespace ulpgate {

// `request` is the one that gave `expected`, with the inputs as the kernel saw them. Empty if nothing matches.
std::string likely_cause(const Workload& workload, const ModelRequest& request, const Expectations& expected,
                         const Tensors& got);

}  // namespace ulpgate
