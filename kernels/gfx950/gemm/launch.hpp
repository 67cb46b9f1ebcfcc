// The gfx950 GEMM as a typed function. It neither allocates nor synchronizes, so it can be captured in a graph.
#pragma once

#include "kernels/gfx950/gemm/planner.hpp"

namespace ulpgate::kernels::gfx950 {

// `workspace` and `state` have the config's sizes. The state must be zero, and is left so. `stream` is a hipStream_t,
// and the result a hipError_t: hipErrorInvalidValue if the config cannot take these arguments.
int launch_gemm(const GemmArguments& arguments, const GemmConfig& config, void* workspace, void* state, void* stream);

}  // namespace ulpgate::kernels::gfx950
