#include <algorithm>
#include <array>

#include "kernels/sm90/mla/launch.hpp"
#include "kernels/sm90/mla/narrow/kernel.cuh"

namespace ulpgate::kernels::sm90 {

int launch_mla_narrow(const mla::DecodeArguments& arguments, const MlaPlan& plan, void* stream) {
  using namespace attention::narrow;
  using enum mla::KvFormat;
  struct Variant {
    void (*kernel)(Arguments);
    int bytes;
  };
  const std::array<Variant, 3> variants{{{narrow_decode<kBf16>, Layout<kBf16>::kBytes},
                                         {narrow_decode<kFp8>, Layout<kFp8>::kBytes},
                                         {narrow_decode<kMxfp4>, Layout<kMxfp4>::kBytes}}};
  const auto [kernel, bytes] = variants.at(static_cast<size_t>(arguments.format));
  const cudaError_t status = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  if (status != cudaSuccess) return status;

  const int64_t likely_pages = std::min<int64_t>(
      arguments.index_count, arguments.batch * ceil_div<int64_t>(arguments.kv_len, arguments.page_size));
  const Arguments p{{arguments, plan.schedule},
                    static_cast<u32>(256 * likely_pages * arguments.page_size / plan.schedule.teams),
                    static_cast<u32>(ceil_div<int64_t>(int64_t{arguments.batch} << 16, plan.schedule.teams)),
                    plan.in_flight};
  cudaLaunchAttribute cooperative{};
  cooperative.id = cudaLaunchAttributeCooperative;
  cooperative.val.cooperative = plan.schedule.may_split() ? 1 : 0;
  const cudaLaunchConfig_t launch{static_cast<u32>(plan.schedule.blocks()), kThreads,     static_cast<size_t>(bytes),
                                  static_cast<cudaStream_t>(stream),        &cooperative, 1};
  return cudaLaunchKernelEx(&launch, kernel, p);
}

int count_sms(int& count) {
  int device = 0;
  const cudaError_t status = cudaGetDevice(&device);
  return status != cudaSuccess ? status : cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device);
}

int launch_mla(const mla::DecodeArguments& arguments, const MlaPlan& plan, void* stream) {
  if (arguments.batch == 0) return cudaSuccess;
  if (!is_aligned(arguments)) return cudaErrorInvalidValue;
  return (plan.schedule.group_rows == kMlaWideRows ? launch_mla_wide : launch_mla_narrow)(arguments, plan, stream);
}

}  // namespace ulpgate::kernels::sm90
