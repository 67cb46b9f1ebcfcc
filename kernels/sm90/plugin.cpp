// The sm90 kernels' declarations.
#include "kernels/common/catalogue.hpp"
#include "kernels/common/from_call.hpp"
#include "kernels/common/mla/declare.hpp"
#include "kernels/common/moe/launch.hpp"
#include "kernels/sm90/launch.hpp"

namespace ulpgate::kernels::sm90 {
namespace {

int run_gemm(const ulpgate_call* call) {
  std::optional<GemmConfig> config;
  if (call->config != ULPGATE_AUTO_CONFIG) config = gemm_configs().at(call->config);
  return launch_gemm(gemm_arguments(*call), config, call->stream);
}

void add_kernels(Catalogue& catalogue) {
  catalogue.add("gemm", "gemm", "sm90_gemm", "variant any && rule any && rounding == rne && out any", run_gemm,
                declared(gemm_configs()));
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
