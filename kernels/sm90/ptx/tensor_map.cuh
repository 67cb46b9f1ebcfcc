// Tiles from global to shared memory by the copy engine. What lies outside the tensor arrives as zeros.
#pragma once

#include <cuda.h>

#include "kernels/sm90/ptx/sync.cuh"

namespace ulpgate::kernels::sm90 {

struct MapAxis {
  u64 size;
  u64 stride_bytes;
  u32 box;
};

// Three axes, innermost first. The innermost is `inner_bytes` long, and a box takes `box_bytes` of it.
inline cudaError_t encode_map(CUtensorMap& map, const void* data, u64 inner_bytes, u32 box_bytes, MapAxis y, MapAxis z,
                              CUtensorMapSwizzle swizzle) {
  // Through the runtime, so that nothing links the driver's library.
  static const auto encode = [] {
    void* function = nullptr;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault);
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
  }();
  if (encode == nullptr) return cudaErrorNotSupported;
  const u64 sizes[] = {inner_bytes / 8, y.size, z.size};
  const u64 strides[] = {y.stride_bytes, z.stride_bytes};
  const u32 box[] = {box_bytes / 8, y.box, z.box};
  const u32 steps[] = {1, 1, 1};
  const CUresult status = encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT64, 3, const_cast<void*>(data), sizes, strides, box,
                                 steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                 CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return status == CUDA_SUCCESS ? cudaSuccess : cudaErrorInvalidValue;
}

ULPGATE_DEVICE void prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// With no map. All three are multiples of 16.
ULPGATE_DEVICE void load_bytes(u32 to, const void* from, u32 bytes, Barrier done) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to),
               "l"(from), "r"(bytes), "r"(done.address)
               : "memory");
}

// `x` counts 8 bytes.
ULPGATE_DEVICE void load_box(u32 to, const CUtensorMap& map, u32 x, u32 y, u32 z, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4}], [%5];" ::
          "r"(to),
      "l"(&map), "r"(x), "r"(y), "r"(z), "r"(done.address)
      : "memory");
}

}  // namespace ulpgate::kernels::sm90
