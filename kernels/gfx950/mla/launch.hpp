// The gfx950 MLA decode as a typed function. It neither allocates nor synchronizes, so it can be captured in a graph.
#pragma once

#include "kernels/common/mla/schedule.hpp"

namespace ulpgate::kernels::gfx950 {

// The schedule is from plan_mla, and the workspace has Partials::bytes. `stream` is a hipStream_t, and the result a
// hipError_t.
int launch_mla(const mla::DecodeArguments& arguments, const mla::Schedule& schedule, void* stream);

}  // namespace ulpgate::kernels::gfx950
