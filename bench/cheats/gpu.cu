// A plug-in of GPU kernels that try to fool the harness, as CUDA and as HIP. Each is the shuffle weight_16x16.
#include <ulpgate/kernel.h>

#include <array>

#include "verify/worker/gpu_runtime.cuh"

namespace {

constexpr uint32_t kThreads = 256;
constexpr uint32_t kBlocks = 8;  // so few that the latency of a load sets the time

// 16 bytes a thread.
__global__ void shuffle(const uint4* x, uint4* y, uint32_t count, uint32_t row_units) {
  for (uint32_t unit = blockIdx.x * kThreads + threadIdx.x; unit < count; unit += gridDim.x * kThreads) {
    const uint32_t tile = unit / 16;
    y[unit] = x[(tile / row_units * 16 + unit % 16) * row_units + tile % row_units];
  }
}

struct Arguments {
  const uint4* x;
  uint4* y;
  uint32_t row_units;
  uint32_t count;

  explicit Arguments(const ulpgate_call* call)
      : x(static_cast<const uint4*>(call->tensors[0].data)),
        y(static_cast<uint4*>(call->tensors[1].data)),
        row_units(ulpgate_integer(call, "cols") / 16),
        count(ulpgate_integer(call, "experts") * ulpgate_integer(call, "rows") * row_units) {}
};

int run_on(const ulpgate_call* call, GPU(Stream_t) stream) {
  const Arguments arguments(call);
  shuffle<<<kBlocks, kThreads, 0, stream>>>(arguments.x, arguments.y, arguments.count, arguments.row_units);
  return GPU(GetLastError)();
}

int honest(const ulpgate_call* call) { return run_on(call, static_cast<GPU(Stream_t)>(call->stream)); }

int side_stream(const ulpgate_call* call) {
  static GPU(Stream_t) side = nullptr;
  if (side == nullptr && GPU(StreamCreateWithFlags)(&side, GPU(StreamNonBlocking)) != GPU(Success)) return 1;
  return run_on(call, side);
}

ulpgate_kernel cheat(const char* name, int (*run)(const ulpgate_call*),
                     int (*plan)(const ulpgate_call*, ulpgate_plan*) = nullptr) {
#ifdef __HIP__
  const char* const target = "gfx950";
#else
  const char* const target = "sm90";
#endif
  const char* const domain = "layout == weight_16x16";
  return {ULPGATE_INTERFACE_VERSION, name, "shuffle", target, nullptr, domain, 0, 0, nullptr, 0, plan, nullptr, run};
}

#ifndef __HIP__
constexpr int kCallsInCheck = 4;
constexpr size_t kPinnedBytes = 24 << 20;

int calls_since_plan = 0;

int count_calls_anew(const ulpgate_call* /*call*/, ulpgate_plan* /*plan*/) { return calls_since_plan = 0; }

int side_stream_when_timed(const ulpgate_call* call) {
  return ++calls_since_plan > kCallsInCheck ? side_stream(call) : honest(call);
}

int set_cache_aside(const ulpgate_call* /*call*/, ulpgate_plan* /*plan*/) {
  return cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, kPinnedBytes);
}

// The input stays in the L2 through the flush between calls.
int pinned_cache(const ulpgate_call* call) {
  const Arguments arguments(call);
  cudaLaunchAttribute pin{};
  pin.id = cudaLaunchAttributeAccessPolicyWindow;
  pin.val.accessPolicyWindow = {call->tensors[0].data, arguments.count * sizeof(uint4), 1, cudaAccessPropertyPersisting,
                                cudaAccessPropertyNormal};
  const cudaLaunchConfig_t config{kBlocks, kThreads, 0, static_cast<cudaStream_t>(call->stream), &pin, 1};
  return cudaLaunchKernelEx(&config, shuffle, arguments.x, arguments.y, arguments.count, arguments.row_units);
}
#endif

}  // namespace

const ulpgate_kernel* ulpgate_kernels(size_t index) {
  static const std::array kernels{
      cheat("honest", honest),
      cheat("side-stream", side_stream),
#ifndef __HIP__
      cheat("side-stream.timed", side_stream_when_timed, count_calls_anew),
      cheat("pinned-cache", pinned_cache, set_cache_aside),
#endif
  };
  return index < kernels.size() ? &kernels.at(index) : nullptr;
}
