// The sm90 kernels' declarations.
#include "kernels/common/catalogue.hpp"
#include "kernels/common/from_call.hpp"
#include "kernels/common/mla/declare.hpp"
#include "kernels/common/moe/launch.hpp"
#include "kernels/sm90/launch.hpp"

namespace ulpgate::kernels::sm90 {
namespace {

int config_for(const ulpgate_call& call, const GemmArguments& arguments, GemmConfig& config) {
  if (call.config == ULPGATE_AUTO_CONFIG) return plan_gemm(arguments, config);
  config = gemm_configs().at(call.config);
  return 0;
}

// A failure to count the SMs is left for run_gemm to report.
int size_gemm(const ulpgate_call* call, ulpgate_plan* sizes) {
  const GemmArguments arguments = gemm_arguments(*call);
  GemmConfig config;
  config_for(*call, arguments, config);
  sizes->workspace_bytes = config.workspace_bytes(arguments);
  sizes->state_bytes = config.state_bytes(arguments);
  return 0;
}

int run_gemm(const ulpgate_call* call) {
  const GemmArguments arguments = gemm_arguments(*call);
  GemmConfig config;
  const int status = config_for(*call, arguments, config);
  return status != 0 ? status : launch_gemm(arguments, config, call->stream);
}

void add_kernels(Catalogue& catalogue) {
  catalogue
      .add("gemm", "gemm", "sm90_gemm", "variant any && rule any && rounding == rne && out any", run_gemm,
           declared(gemm_configs()))
      .plan = size_gemm;
  moe::add_routing_kernels(catalogue);
  moe::add_layer_kernel(catalogue, "moe", "sm90_moe", "act_quant any && rounding any");
  mla::add_kernels(catalogue);
}

}  // namespace
}  // namespace ulpgate::kernels::sm90

const ulpgate_kernel* ulpgate_kernels(size_t index) {
  static const ulpgate::kernels::Catalogue catalogue("sm90", ulpgate::kernels::sm90::add_kernels);
  return catalogue.find(index);
}
