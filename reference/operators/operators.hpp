// The operators. docs/operators.md states each contract in words.
#pragma once

#include "reference/contract.hpp"

namespace ulpgate {

const Contract& cast_contract();
const Contract& quant_contract();
const Contract& shuffle_contract();
const Contract& gemm_contract();
const Contract& mla_contract();
const Contract& route_contract();
const Contract& sort_contract();
const Contract& moe_contract();

}  // namespace ulpgate
