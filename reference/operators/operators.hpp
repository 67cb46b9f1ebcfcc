// The operators. docs/operators.md states each contract in words.
#pragma once

#include "reference/contract.hpp"

namespace ulpgate {

const Contract& cast_contract();
const Contract& quant_contract();
const Contract& shuffle_contract();
const Contract& gemm_contract();
const Contract& mla_contract();

}  // namespace ulpgate
