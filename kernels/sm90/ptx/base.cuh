// What every device file starts from.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#define ULPGATE_DEVICE __device__ __forceinline__
#define ULPGATE_UNROLL _Pragma("unroll")

namespace ulpgate::kernels::sm90 {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;

inline constexpr u32 kAllLanes = 0xFFFFFFFF;

}  // namespace ulpgate::kernels::sm90
