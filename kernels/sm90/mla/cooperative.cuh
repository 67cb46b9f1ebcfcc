// The launch of a decode kernel. Blocks that share a sequence wait for one another, so they must all run at once.
#pragma once

#include <cuda_runtime.h>

#include "kernels/common/mla/schedule.hpp"
#include "kernels/sm90/extended_launch.cuh"

namespace ulpgate::kernels::sm90::attention {

template <class Problem>
cudaError_t launch_decode(void (*kernel)(Problem), const Problem& p, int threads, int shared_bytes, void* stream,
                          uint32_t cluster_blocks = 1) {
  const cudaError_t status = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
  if (status != cudaSuccess) return status;
  const ExtendedLaunch launch{.grid = static_cast<uint32_t>(p.schedule.blocks()),
                              .block = static_cast<uint32_t>(threads),
                              .shared_bytes = static_cast<size_t>(shared_bytes),
                              .stream = static_cast<cudaStream_t>(stream),
                              .cluster = cluster_blocks,
                              .is_cooperative = p.schedule.may_split()};
  return launch.run(kernel, p);
}

}  // namespace ulpgate::kernels::sm90::attention
