#include <cuda_runtime.h>

#include "kernels/sm90/device.hpp"
#include "kernels/sm90/gemm/variant.hpp"
#include "kernels/sm90/launch.hpp"

namespace ulpgate::kernels::sm90 {

int plan_gemm(const GemmArguments& arguments, GemmConfig& config) {
  int sm_count = 0;
  const int status = count_sms(sm_count);
  if (status == cudaSuccess) config = choose_gemm_config(arguments, sm_count);
  return status;
}

int launch_gemm(const GemmArguments& arguments, const GemmConfig& config, void* stream) {
  using enum GemmVariant;
  if (arguments.m == 0 || arguments.n == 0) return cudaSuccess;
  const auto suits = [](const void* memory, size_t bytes) {
    return bytes == 0 || (memory != nullptr && is_aligned(memory, 16));
  };
  if (!config.takes(arguments) || !suits(arguments.workspace, config.workspace_bytes(arguments)) ||
      !suits(arguments.state, config.state_bytes(arguments))) {
    return cudaErrorInvalidValue;
  }
  constexpr std::array kLaunchers{launch_gemm_variant<kPreshuffled>, launch_gemm_variant<kA16wfp4>,
                                  launch_gemm_variant<kA4w4>, launch_gemm_variant<kA16w4>};
  return kLaunchers.at(static_cast<size_t>(arguments.variant))(arguments, config, stream);
}

}  // namespace ulpgate::kernels::sm90
