// Each operator's workload, and what they share.
#pragma once

#include "verify/cases/workload.hpp"

namespace ulpgate {

const Workload& cast_workload();
const Workload& quant_workload();
const Workload& shuffle_workload();
const Workload& gemm_workload();
const Workload& mla_workload();
const Workload& route_workload();
const Workload& sort_workload();
const Workload& moe_workload();

// The other tie rules and scale rules, for a case that has those parameters.
std::vector<Convention> rounding_conventions(const Params& params);

// fp4 pairs read in the other order, in those of the tensors that the case has.
Convention swapped_nibbles(const std::string& whose, std::vector<std::string> tensors);

// The convention that differs by one parameter.
Convention other_value(std::string matches_if, const std::string& name, const std::string& value);

}  // namespace ulpgate
