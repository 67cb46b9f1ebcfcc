// Where CUDA and HIP differ for the GPU back end. GPU(Malloc) is cudaMalloc or hipMalloc.
#pragma once

#include <cstdint>
#include <string_view>

#ifdef __HIP__
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#else
#include <cuda.h>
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
inline constexpr double kPeakBytesPerSecond = 8e12;
inline constexpr bool kLocksPages = false;

// HIP has no call that holds back a whole device, and none that pins data in the cache.
inline hipError_t hold_up(hipStream_t /*stream*/) { return hipSuccess; }
inline hipError_t make_all_streams_wait(hipEvent_t event) { return hipEventSynchronize(event); }
inline hipError_t wait_for_all_streams(hipStream_t /*stream*/, hipEvent_t /*spare*/) { return hipDeviceSynchronize(); }
inline hipError_t get_pinnable_bytes(size_t* /*bytes*/) { return hipSuccess; }
inline hipError_t unpin_cache(hipStream_t /*stream*/, size_t /*pinnable_bytes*/) { return hipSuccess; }
#else
using Properties = cudaDeviceProp;
inline constexpr const char* kNoGpu = "found no NVIDIA GPU with a driver for this CUDA";
inline constexpr const char* kWanted = "a Hopper GPU (sm_90)";
// cuBLAS on fp8 at 8192^3, in a burst, on an H100 SXM: the fastest arithmetic that the chip offers.
inline constexpr double kPeakFlopsPerSecond = 1533e12;
inline constexpr uint64_t kColdBytes = 256 << 20;  // five times an H100's L2
inline bool is_wanted(const Properties& gpu) { return gpu.major == 9; }
inline constexpr double kPeakBytesPerSecond = 4.9e12;  // an H200's
inline constexpr bool kLocksPages = true;

static __global__ void spin(int64_t cycles) {
  for (const int64_t start = clock64(); clock64() - start < cycles;) {
  }
}

// For about 25 microseconds, in which the host can queue two short calls that would otherwise never meet.
inline cudaError_t hold_up(cudaStream_t stream) {
  int64_t cycles = 50000;
  void* argument = &cycles;
  return cudaLaunchKernel(spin, 1, 1, &argument, 0, stream);
}

// Calls a function of the driver that takes a context and an event, for the current context.
inline cudaError_t on_context(const char* name, cudaEvent_t event) {
  const auto find = [](const char* wanted) {
    void* function = nullptr;
    return cudaGetDriverEntryPointByVersion(wanted, &function, 12050, cudaEnableDefault) == cudaSuccess ? function
                                                                                                        : nullptr;
  };
  auto* const get_current = reinterpret_cast<CUresult (*)(CUcontext*)>(find("cuCtxGetCurrent"));
  auto* const function = reinterpret_cast<CUresult (*)(CUcontext, CUevent)>(find(name));
  CUcontext context = nullptr;
  if (get_current == nullptr || function == nullptr) return cudaErrorCallRequiresNewerDriver;
  const CUresult result = get_current(&context);
  return static_cast<cudaError_t>(result == CUDA_SUCCESS ? function(context, event) : result);  // their numbers agree
}

inline cudaError_t make_all_streams_wait(cudaEvent_t event) { return on_context("cuCtxWaitEvent", event); }

inline cudaError_t wait_for_all_streams(cudaStream_t stream, cudaEvent_t spare) {
  const cudaError_t error = on_context("cuCtxRecordEvent", spare);
  return error == cudaSuccess ? cudaStreamWaitEvent(stream, spare) : error;
}

inline cudaError_t get_pinnable_bytes(size_t* bytes) {
  return cudaDeviceGetLimit(bytes, cudaLimitPersistingL2CacheSize);
}

inline cudaError_t unpin_cache(cudaStream_t stream, size_t pinnable_bytes) {
  const cudaStreamAttrValue no_window{};
  size_t bytes = 0;
  cudaError_t error = get_pinnable_bytes(&bytes);
  if (error == cudaSuccess && bytes != pinnable_bytes)
    error = cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, pinnable_bytes);
  if (error == cudaSuccess) error = cudaStreamSetAttribute(stream, cudaStreamAttributeAccessPolicyWindow, &no_window);
  return error == cudaSuccess ? cudaCtxResetPersistingL2Cache() : error;
}
#endif

}  // namespace ulpgate::gpu
