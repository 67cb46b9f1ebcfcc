// mode=merge, which each target compiles.
#pragma once

#include "kernels/common/mla/arguments.hpp"

namespace ulpgate::kernels::mla {

// `stream` and the result are those of the target's runtime.
int launch_merge(const MergeArguments& arguments, void* stream);

}  // namespace ulpgate::kernels::mla
