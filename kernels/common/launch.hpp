// The kernels that have one source for both targets. None allocates or synchronizes, so each can be captured in a
// graph. `stream` is a cudaStream_t or a hipStream_t, and the result that runtime's status.
#pragma once

#include <cstddef>

#include "kernels/common/arguments.hpp"

namespace ulpgate::kernels {

// `config` indexes kQuantShapes; a negative one chooses by size.
int launch_quant_mx(const QuantArguments& arguments, int config, void* stream);

inline constexpr size_t kQuantTensorWorkspaceBytes = 4096;
int launch_quant_tensor(const QuantArguments& arguments, void* stream);

int launch_shuffle(const ShuffleArguments& arguments, void* stream);

}  // namespace ulpgate::kernels
