// The launcher of one variant. Each is instantiated in a file of its own, so that they compile side by side.
#pragma once

#include "kernels/sm90/gemm/planner.hpp"

namespace ulpgate::kernels::sm90 {

// m and n are above zero, and `config` takes the arguments.
template <GemmVariant kVariant>
int launch_gemm_variant(const GemmArguments& arguments, const GemmConfig& config, void* stream);

}  // namespace ulpgate::kernels::sm90
