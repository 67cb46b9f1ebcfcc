// The sm90 kernels as typed functions. None allocates or synchronizes, so each can be captured in a graph.
// `stream` is a cudaStream_t, and the result a cudaError_t.
#pragma once

#include "kernels/common/arguments.hpp"
#include "kernels/sm90/gemm/planner.hpp"

namespace ulpgate::kernels::sm90 {

// The planner's choice for the current device. It looks at the tensors' addresses only for their alignment.
int plan_gemm(const GemmArguments& arguments, GemmConfig& config);

// The config must take these arguments, and have the workspace and state that it asks for, aligned to 16 bytes.
// If not, the result is cudaErrorInvalidValue.
int launch_gemm(const GemmArguments& arguments, const GemmConfig& config, void* stream);

}  // namespace ulpgate::kernels::sm90
