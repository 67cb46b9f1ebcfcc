// Each operator's workload, and what they share.
#pragma once

#include "verify/cases/workload.hpp"

namespace ulpgate {

const Workload& cast_workload();
const Workload& quant_workload();
const Workload& shuffle_workload();
const Workload& gemm_workload();

// The other tie rules and scale rules, for a case that has those parameters.
std::vector<Convention> rounding_conventions(const Params& params);

// The convention that differs by one parameter.
Convention other_value(std::string matches_if, const std::string& name, const std::string& value);

}  // namespace ulpgate
