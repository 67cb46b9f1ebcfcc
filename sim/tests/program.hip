// An ordinary HIP program, for runtime_test.cpp. With an argument it stores past the end of its output.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <numeric>
#include <vector>

__constant__ int factor;
__device__ int calls = 40;
__managed__ int last_sum;

struct Shift {
  char unused;
  int64_t by;
};

// Reverses each row of a [z, y, x] grid of workgroups through the dynamic LDS.
__global__ void reverse(int* out, const int* in, Shift shift) {
  extern __shared__ int row[];
  const int size = blockDim.x * blockDim.y, own = threadIdx.y * blockDim.x + threadIdx.x;
  const int first = ((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * size;
  row[own] = in[first + own];
  __syncthreads();
  out[first + own + shift.by] = factor * row[size - 1 - own];
  if (first + own == 0) last_sum = ++calls + factor;
}

extern "C" __attribute__((visibility("default"))) int run_program(int has_fault) {
  constexpr int kSize = 10 * 9, kCount = 2 * 3 * 4 * kSize;
  std::vector<int> values(kCount);
  std::iota(values.begin(), values.end(), 0);
  int *in = nullptr, *out = nullptr, three = 3, errors = 0;
  const auto check = [&](hipError_t error) { errors += error == hipSuccess ? 0 : 1; };
  check(hipMalloc(&in, sizeof(int) * kCount));
  check(hipMalloc(&out, sizeof(int) * kCount));
  check(hipMemcpy(in, values.data(), sizeof(int) * kCount, hipMemcpyHostToDevice));
  check(hipMemcpyToSymbol(HIP_SYMBOL(factor), &three, sizeof three));
  reverse<<<dim3(2, 3, 4), dim3(10, 9), kSize * sizeof(int)>>>(out, in, {0, has_fault});
  check(hipMemcpy(values.data(), out, sizeof(int) * kCount, hipMemcpyDeviceToHost));
  int right = 0;
  for (int i = 0; i < kCount; ++i) right += values[i] == 3 * (i / kSize * kSize + kSize - 1 - i % kSize) ? 1 : 0;
  std::printf("%d of %d right, sum %d, %d errors\n", right, kCount, last_sum, errors);
  return 0;
}

int main(int argc, char** /*argv*/) { return run_program(argc - 1); }
