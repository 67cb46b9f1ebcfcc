#include <cuda_runtime.h>

#include "kernels/sm90/device.hpp"

namespace ulpgate::kernels::sm90 {

int count_sms(int& count) {
  int device = 0;
  const cudaError_t status = cudaGetDevice(&device);
  return status != cudaSuccess ? status : cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device);
}

}  // namespace ulpgate::kernels::sm90
