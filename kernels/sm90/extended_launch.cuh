// A launch with what <<<>>> cannot say: clusters, blocks that all run at once, or a start beside the launch before.
#pragma once

#include <cuda_runtime.h>

#include <array>
#include <cstdint>

namespace ulpgate::kernels::sm90 {

struct ExtendedLaunch {
  dim3 grid;
  dim3 block;
  size_t shared_bytes = 0;
  cudaStream_t stream = nullptr;
  dim3 cluster = {1, 1, 1};
  bool is_cooperative = false;
  bool overlaps_previous = false;  // the kernel must then wait for that launch before it reads what that one writes

  template <class... Arguments>
  cudaError_t run(void (*kernel)(Arguments...), const Arguments&... arguments) const {
    std::array<cudaLaunchAttribute, 3> attributes{};
    attributes[0].id = cudaLaunchAttributeCooperative;
    attributes[0].val.cooperative = is_cooperative ? 1 : 0;
    attributes[1].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[1].val.programmaticStreamSerializationAllowed = overlaps_previous ? 1 : 0;
    // Last, so that a launch without clusters can leave it out.
    attributes[2].id = cudaLaunchAttributeClusterDimension;
    attributes[2].val.clusterDim = {cluster.x, cluster.y, cluster.z};
    const uint32_t count = cluster.x * cluster.y * cluster.z > 1 ? 3 : 2;
    const cudaLaunchConfig_t config{grid, block, shared_bytes, stream, attributes.data(), count};
    return cudaLaunchKernelEx(&config, kernel, arguments...);
  }
};

}  // namespace ulpgate::kernels::sm90
