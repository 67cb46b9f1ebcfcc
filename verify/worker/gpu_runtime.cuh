// Where CUDA and HIP differ for the GPU back end. GPU(Malloc) is cudaMalloc or hipMalloc.
#pragma once

#include <cstdint>
#include <string_view>

#ifdef __HIP__
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#else
#include <cuda_runtime.h>
#define GPU(name) cuda##name
#endif

namespace ulpgate::gpu {

#ifdef __HIP__
using Properties = hipDeviceProp_t;
inline constexpr const char* kNoGpu = "found no AMD GPU with a driver for this HIP";
inline constexpr const char* kWanted = "an MI350X or MI355X (gfx950)";
inline constexpr double kPeakFlopsPerSecond = 10e15;  // AMD's figure for dense fp4
inline constexpr uint64_t kColdBytes = 1 << 30;       // four times the last-level cache
inline bool is_wanted(const Properties& gpu) { return std::string_view(gpu.gcnArchName).starts_with("gfx950"); }
#else
using Properties = cudaDeviceProp;
inline constexpr const char* kNoGpu = "found no NVIDIA GPU with a driver for this CUDA";
inline constexpr const char* kWanted = "a Hopper GPU (sm_90)";
// cuBLAS on fp8 at 8192^3, in a burst, on an H100 SXM: the fastest arithmetic that the chip offers.
inline constexpr double kPeakFlopsPerSecond = 1533e12;
inline constexpr uint64_t kColdBytes = 256 << 20;  // five times an H100's L2
inline bool is_wanted(const Properties& gpu) { return gpu.major == 9; }
#endif

}  // namespace ulpgate::gpu
