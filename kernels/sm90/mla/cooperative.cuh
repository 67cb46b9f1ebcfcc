// The launch of a decode kernel. Blocks that share a sequence wait for one another, so they must all run at once.
#pragma once

#include <cuda_runtime.h>

#include "kernels/common/mla/schedule.hpp"

namespace ulpgate::kernels::sm90::attention {

template <class Problem>
cudaError_t launch_decode(void (*kernel)(Problem), const Problem& p, int threads, int shared_bytes, void* stream,
                          uint32_t cluster_blocks = 1) {
  const cudaError_t status = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
  if (status != cudaSuccess) return status;
  cudaLaunchAttribute attributes[2] = {};
  attributes[0].id = cudaLaunchAttributeCooperative;
  attributes[0].val.cooperative = p.schedule.may_split() ? 1 : 0;
  attributes[1].id = cudaLaunchAttributeClusterDimension;
  attributes[1].val.clusterDim = {cluster_blocks, 1, 1};
  cudaLaunchConfig_t launch{};
  launch.gridDim = static_cast<uint32_t>(p.schedule.blocks());
  launch.blockDim = threads;
  launch.dynamicSmemBytes = shared_bytes;
  launch.stream = static_cast<cudaStream_t>(stream);
  launch.attrs = attributes;
  launch.numAttrs = cluster_blocks > 1 ? 2 : 1;
  return cudaLaunchKernelEx(&launch, kernel, p);
}

}  // namespace ulpgate::kernels::sm90::attention
