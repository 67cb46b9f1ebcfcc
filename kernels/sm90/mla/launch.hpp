// The sm90 MLA kernels as typed functions. None allocates or synchronizes, so each can be captured in a graph.
// `stream` is a cudaStream_t, and the result a cudaError_t.
#pragma once

#include "kernels/sm90/mla/planner.hpp"

namespace ulpgate::kernels::sm90 {

// arguments.state is zero before the first call, and from then on belongs to this plan.
int launch_mla(const mla::DecodeArguments& arguments, const MlaPlan& plan, void* stream);

// Its two kernels.
int launch_mla_narrow(const mla::DecodeArguments& arguments, const MlaPlan& plan, void* stream);
int launch_mla_wide(const mla::DecodeArguments& arguments, const MlaPlan& plan, void* stream);

}  // namespace ulpgate::kernels::sm90
