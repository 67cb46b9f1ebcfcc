#include <cuda_runtime.h>

#include "kernels/sm90/mla/launch.hpp"

namespace ulpgate::kernels::sm90 {

int launch_mla(const mla::DecodeArguments& arguments, const MlaPlan& plan, void* stream) {
  if (arguments.batch == 0) return cudaSuccess;
  if (!is_aligned(arguments)) return cudaErrorInvalidValue;
  return (plan.schedule.group_rows == kMlaWideRows ? launch_mla_wide : launch_mla_narrow)(arguments, plan, stream);
}

}  // namespace ulpgate::kernels::sm90
