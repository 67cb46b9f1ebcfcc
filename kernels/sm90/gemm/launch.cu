#include <cuda_runtime.h>

#include "kernels/sm90/device.hpp"
#include "kernels/sm90/gemm/variant.hpp"
#include "kernels/sm90/launch.hpp"

namespace ulpgate::kernels::sm90 {

int launch_gemm(const GemmArguments& arguments, std::optional<GemmConfig> config, void* stream) {
  using enum GemmVariant;
  if (arguments.m == 0 || arguments.n == 0) return cudaSuccess;
  if (!config) {
    int sm_count = 0;
    if (const int status = count_sms(sm_count); status != cudaSuccess) return status;
    config = choose_gemm_config(arguments, sm_count);
  }
  if (!config->takes(arguments)) return cudaErrorInvalidValue;
  constexpr std::array kLaunchers{launch_gemm_variant<kPreshuffled>, launch_gemm_variant<kA16wfp4>,
                                  launch_gemm_variant<kA4w4>, launch_gemm_variant<kA16w4>};
  return kLaunchers.at(static_cast<size_t>(arguments.variant))(arguments, *config, stream);
}

}  // namespace ulpgate::kernels::sm90
