// route, sort and moe as typed functions. None allocates or synchronizes, so each can be captured in a graph.
// `stream` is a cudaStream_t or a hipStream_t, and the result that runtime's status.
#pragma once

#include "kernels/common/catalogue.hpp"
#include "kernels/common/moe/plan.hpp"

namespace ulpgate::kernels::moe {

int launch_route(const RouteArguments& arguments, void* stream);
int launch_sort(const SortArguments& arguments, void* stream);

// Each target defines these four.
const std::vector<MoeConfig>& layer_configs();
MoeConfig choose_layer_config(const MoeArguments& arguments);
size_t layer_workspace_bytes(const MoeArguments& arguments, MoeConfig config);
int launch_layer(const MoeArguments& arguments, MoeConfig config, void* stream);

// Adds TARGET_route and TARGET_sort.
void add_routing_kernels(Catalogue& catalogue);

// Adds a layer under this name. `formats` is the part of its domain that names act_quant and rounding.
void add_layer_kernel(Catalogue& catalogue, const char* name, const char* profile, const std::string& formats);

}  // namespace ulpgate::kernels::moe
