// The gfx950 kernels' declarations.
#include "kernels/common/catalogue.hpp"
#include "kernels/common/from_call.hpp"
#include "kernels/common/mla/declare.hpp"
#include "kernels/common/moe/launch.hpp"
#include "kernels/gfx950/gemm/launch.hpp"

namespace ulpgate::kernels::gfx950 {
namespace {

GemmConfig gemm_config(const ulpgate_call& call, const GemmArguments& arguments) {
  return call.config == ULPGATE_AUTO_CONFIG ? choose_gemm_config(arguments) : gemm_configs().at(call.config);
}

int plan_gemm(const ulpgate_call* call, ulpgate_plan* plan) {
  const GemmArguments arguments = gemm_arguments(*call);
  const GemmConfig config = gemm_config(*call, arguments);
  plan->workspace_bytes = config.workspace_bytes(arguments);
  plan->state_bytes = config.state_bytes(arguments);
  return 0;
}

int run_gemm(const ulpgate_call* call) {
  const GemmArguments arguments = gemm_arguments(*call);
  return launch_gemm(arguments, gemm_config(*call, arguments), call->workspace, call->state, call->stream);
}

void add_kernels(Catalogue& catalogue) {
  const auto add_gemm = [&](const char* name, const char* profile, const char* domain) {
    catalogue.add(name, "gemm", profile, domain, run_gemm, declared(gemm_configs())).plan = plan_gemm;
  };
  // Unquantized activations go through the bf16 matrix instructions, which round differently.
  add_gemm("gemm", "cdna4_fp4", "variant != a16w4 && rule any && rounding == rne && out any");
  add_gemm("gemm_a16w4", "cdna4_bf16", "variant == a16w4 && out any");
  mla::add_kernels(catalogue);
  moe::add_routing_kernels(catalogue);
  moe::add_layer_kernel(catalogue, "moe", "gfx950_moe", "act_quant != none && rounding any");
  moe::add_layer_kernel(catalogue, "moe_a16w4", "gfx950_moe_a16w4", "act_quant == none");
}

}  // namespace
}  // namespace ulpgate::kernels::gfx950

const ulpgate_kernel* ulpgate_kernels(size_t index) {
  static const ulpgate::kernels::Catalogue catalogue("gfx950", ulpgate::kernels::gfx950::add_kernels);
  return catalogue.find(index);
}
