// What the MoE code of both targets needs of a wave and a workgroup. On sm90 those are a warp and a block.
#pragma once

#include "kernels/common/target.cuh"

namespace ulpgate::kernels::moe {

inline constexpr int kLanes = kWaveLanes;

#ifdef __HIP__
ULPGATE_DEVICE int shuffle(int value, int lane) { return __builtin_amdgcn_ds_bpermute(lane * 4, value); }
ULPGATE_DEVICE float fast_exp2(float x) { return __builtin_amdgcn_exp2f(x); }
ULPGATE_DEVICE float fast_reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
ULPGATE_DEVICE int count_bits(u32 bits) { return __builtin_popcount(bits); }
ULPGATE_DEVICE void await_previous_kernel() {}
#else
ULPGATE_DEVICE int shuffle(int value, int lane) { return __shfl_sync(0xFFFFFFFF, value, lane); }
ULPGATE_DEVICE int count_bits(u32 bits) { return __popc(bits); }
// A kernel that was launched to overlap the one before it touches no memory until this returns.
ULPGATE_DEVICE void await_previous_kernel() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
#endif

ULPGATE_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
ULPGATE_DEVICE int block_index() { return static_cast<int>(blockIdx.x); }
ULPGATE_DEVICE int own_lane() { return static_cast<int>(threadIdx.x % kLanes); }

template <class Value>
ULPGATE_DEVICE Value read_lane(Value value, int lane) {
  return __builtin_bit_cast(Value, shuffle(__builtin_bit_cast(int, value), lane));
}

template <class Value>
ULPGATE_DEVICE Value larger(Value a, Value b) {
  return a > b ? a : b;
}
template <class Value>
ULPGATE_DEVICE Value smaller(Value a, Value b) {
  return a < b ? a : b;
}

ULPGATE_DEVICE int* shared_table() {
  extern __shared__ int dynamic_table[];
  return dynamic_table;
}

// Calls body(table) on the workgroup's dynamic shared memory, or on `spilled` if that is not null.
// Each call is compiled apart, so that it knows which memory it has.
template <class Body>
ULPGATE_DEVICE void with_table(int* spilled, Body body) {
  if (spilled == nullptr) {
    body(shared_table());
  } else {
    body(spilled);
  }
}

// Every lane gets the result.
template <class Value, class Join>
ULPGATE_DEVICE Value over_lanes(Value value, Join join) {
  ULPGATE_UNROLL for (int step = 1; step < kLanes; step *= 2) value = join(value, read_lane(value, own_lane() ^ step));
  return value;
}
template <class Value>
ULPGATE_DEVICE Value lanes_sum(Value value) {
  return over_lanes(value, [](Value a, Value b) { return a + b; });
}
template <class Value>
ULPGATE_DEVICE Value lanes_max(Value value) {
  return over_lanes(value, [](Value a, Value b) { return larger(a, b); });
}

// Replaces each of a thread's values by its sum over the lower threads of the block. A kernel may call it once.
template <int kThreads, int kCount>
ULPGATE_DEVICE void sum_lower_threads(int (&values)[kCount]) {
  __shared__ int of_wave[kCount][kThreads / kLanes];
  const int wave = thread_index() / kLanes;
  ULPGATE_UNROLL for (int i = 0; i < kCount; ++i) {
    int sum = values[i];
    ULPGATE_UNROLL for (int step = 1; step < kLanes; step *= 2) {
      const int lower = shuffle(sum, (own_lane() - step) & (kLanes - 1));
      sum += own_lane() >= step ? lower : 0;
    }
    if (own_lane() == kLanes - 1) of_wave[i][wave] = sum;
    values[i] = sum - values[i];
  }
  __syncthreads();
#pragma unroll 1
  for (int other = 0; other < wave; ++other) {
    ULPGATE_UNROLL for (int i = 0; i < kCount; ++i) values[i] += of_wave[i][other];
  }
}

}  // namespace ulpgate::kernels::moe
