// The declarations of route, sort and moe, which differ between the targets only in their profiles.
#include <cstdio>

#include "kernels/common/moe/launch.hpp"

namespace ulpgate::kernels::moe {
namespace {

// Places in the sorted order, and workgroups, are numbered in 32 bits.
int refuse_oversize(int64_t count, ulpgate_plan& plan) {
  if (count <= INT32_MAX) return 0;
  std::snprintf(plan.refusal, sizeof plan.refusal, "it takes fewer than 2^31 tokens or pairs, padding included");
  return 1;
}

int plan_route(const ulpgate_call* call, ulpgate_plan* plan) {
  const RouteArguments arguments = route_arguments(*call);
  if (arguments.experts > kMostSharedIds) plan->workspace_bytes = arguments.tokens * route_table_bytes(arguments);
  return refuse_oversize(arguments.tokens, *plan);
}

int run_route(const ulpgate_call* call) { return launch_route(route_arguments(*call), call->stream); }

int plan_sorting(const ulpgate_call* call, ulpgate_plan* plan) {
  const SortArguments arguments = sort_arguments(*call);
  plan->workspace_bytes = plan_sort(arguments).workspace_bytes;
  return refuse_oversize(arguments.length, *plan);
}

int run_sort(const ulpgate_call* call) { return launch_sort(sort_arguments(*call), call->stream); }

MoeConfig config_of(const ulpgate_call& call, const MoeArguments& arguments) {
  return call.config == ULPGATE_AUTO_CONFIG ? choose_layer_config(arguments) : layer_configs().at(call.config);
}

int plan_layer(const ulpgate_call* call, ulpgate_plan* plan) {
  const MoeArguments arguments = moe_arguments(*call);
  plan->workspace_bytes = layer_workspace_bytes(arguments, config_of(*call, arguments));
  return 0;
}

int run_layer(const ulpgate_call* call) {
  const MoeArguments arguments = moe_arguments(*call);
  return arguments.routing.tokens == 0 ? 0 : launch_layer(arguments, config_of(*call, arguments), call->stream);
}

}  // namespace

void add_routing_kernels(Catalogue& catalogue) {
  catalogue.add("route", "route", "route_f32", "mode any && renormalize any && route_scale any", run_route).plan =
      plan_route;
  catalogue.add("sort", "sort", "exact", "mask any && skips any", run_sort).plan = plan_sorting;
}

void add_layer_kernel(Catalogue& catalogue, const char* name, const char* profile, const std::string& formats) {
  std::vector<Catalogue::Config> configs;
  for (const MoeConfig& config : layer_configs()) configs.push_back({config.name()});
  const std::string domain = formats +
                             " && layout any && activation any && swiglu_alpha any && swiglu_limit any && bias any"
                             " && skips any && mask any && expose any";
  ulpgate_kernel& kernel = catalogue.add(name, "moe", profile, domain.c_str(), run_layer, configs);
  kernel.plan = plan_layer;
  kernel.flags = ULPGATE_CAPTURABLE;  // the form `atomic` adds in the order of arrival
}

}  // namespace ulpgate::kernels::moe
