// The sm90 kernels as typed functions. None allocates or synchronizes, so each can be captured in a graph.
// `stream` is a cudaStream_t, and the result a cudaError_t.
#pragma once

#include <cstddef>
#include <optional>

#include "kernels/common/arguments.hpp"
#include "kernels/sm90/gemm/planner.hpp"

namespace ulpgate::kernels::sm90 {

// Without a config, the planner chooses. One that cannot take these arguments gives cudaErrorInvalidValue.
int launch_gemm(const GemmArguments& arguments, std::optional<GemmConfig> config, void* stream);

// `config` indexes kQuantShapes; a negative one chooses by size.
int launch_quant_mx(const QuantArguments& arguments, int config, void* stream);

inline constexpr size_t kQuantTensorWorkspaceBytes = 4096;
int launch_quant_tensor(const QuantArguments& arguments, void* stream);

int launch_shuffle(const ShuffleArguments& arguments, void* stream);

}  // namespace ulpgate::kernels::sm90
