// What the planted gfx950 kernels share.
#pragma once

#include <hip/hip_runtime.h>

#include "verify/faults/plugin.hpp"

namespace ulpgate::faults {

constexpr int kLanes = 64;
constexpr int kThreads = 2 * kLanes;

hipStream_t stream_of(const Job& job) { return static_cast<hipStream_t>(job.call->stream); }

template <class... Arguments>
void launch_threads(const Job& job, int64_t count, void (*kernel)(Arguments...), Arguments... arguments) {
  kernel<<<std::max<int64_t>(tiles_of(count, kThreads), 1), kThreads, 0, stream_of(job)>>>(arguments...);
}

__device__ int thread_number() { return blockIdx.x * kThreads + threadIdx.x; }

template <class Item>
__device__ Item add_atomically(Item* to, Item value) {
  return __hip_atomic_fetch_add(to, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

__device__ void wait_until(const int* counter, int value) {
  while (__hip_atomic_load(counter, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT) != value) __builtin_amdgcn_s_sleep(1);
}

}  // namespace ulpgate::faults
