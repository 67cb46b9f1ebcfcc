// Reads a ulpgate_call into typed arguments.
#pragma once

#include <ulpgate/kernel.h>

#include "kernels/common/arguments.hpp"
#include "kernels/common/mla/arguments.hpp"

namespace ulpgate::kernels {

GemmArguments gemm_arguments(const ulpgate_call& call);
mla::DecodeArguments mla_decode_arguments(const ulpgate_call& call);
mla::MergeArguments mla_merge_arguments(const ulpgate_call& call);
QuantArguments quant_arguments(const ulpgate_call& call);
ShuffleArguments shuffle_arguments(const ulpgate_call& call);

}  // namespace ulpgate::kernels
