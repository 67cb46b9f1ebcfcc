#include "kernels/common/mla/declare.hpp"
#include "kernels/common/from_call.hpp"
#include "kernels/gfx950/mla/launch.hpp"
#include "kernels/gfx950/mla/partials.hpp"
#include "kernels/gfx950/mla/planner.hpp"

namespace ulpgate::kernels {
namespace {

mla::Schedule schedule_of(const ulpgate_call& call, const mla::DecodeArguments& arguments) {
  return gfx950::plan_mla(arguments, mla::config_of(call, gfx950::mla_configs()));
}

int plan_decode(const ulpgate_call* call, ulpgate_plan* plan) {
  plan->workspace_bytes = mla::Partials::bytes(schedule_of(*call, mla_decode_arguments(*call)));
  return 0;
}

int run_decode(const ulpgate_call* call) {
  const mla::DecodeArguments arguments = mla_decode_arguments(*call);
  return gfx950::launch_mla(arguments, schedule_of(*call, arguments), call->stream);
}

}  // namespace

void mla::add_kernels(Catalogue& catalogue) {
  const std::string domain = decode_domain("kv_dtype any && q_dtype any");
  catalogue.add("mla", "mla", "gfx950_mla", domain.c_str(), run_decode, declared(gfx950::mla_configs())).plan =
      plan_decode;
  add_merge(catalogue);
}

}  // namespace ulpgate::kernels
