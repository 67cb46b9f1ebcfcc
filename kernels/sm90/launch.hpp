// The sm90 kernels as typed functions. None allocates or synchronizes, so each can be captured in a graph.
// `stream` is a cudaStream_t, and the result a cudaError_t.
#pragma once

#include <optional>

#include "kernels/common/arguments.hpp"
#include "kernels/sm90/gemm/planner.hpp"

namespace ulpgate::kernels::sm90 {

// Without a config, the planner chooses. One that cannot take these arguments gives cudaErrorInvalidValue.
int launch_gemm(const GemmArguments& arguments, std::optional<GemmConfig> config, void* stream);

}  // namespace ulpgate::kernels::sm90
