// Reads a ulpgate_call into typed arguments.
#pragma once

#include <ulpgate/kernel.h>

#include "kernels/common/arguments.hpp"

namespace ulpgate::kernels {

GemmArguments gemm_arguments(const ulpgate_call& call);
QuantArguments quant_arguments(const ulpgate_call& call);
ShuffleArguments shuffle_arguments(const ulpgate_call& call);

}  // namespace ulpgate::kernels
