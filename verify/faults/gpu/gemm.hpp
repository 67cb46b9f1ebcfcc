// gemm, with the faults of split-K and of a tile in the LDS.
#pragma once

#include "verify/faults/gpu/launch.hpp"

namespace ulpgate::faults {

// Split-K in three launches: widen A, multiply each slice, and finish once every workgroup has arrived.
struct Gemm {
  Fault fault;
  int m, n, k, slice, slices;
  bool quantizes;
  const uint16_t* a;
  Fp4Matrix b;
  uint16_t* c;
  float* c_f32;
  float* widened;   // [m, k]
  float* partials;  // [slices, m, n]; with atomics, all go into the first
  int* own_counter;

  constexpr bool uses_atomics() const { return fault == Fault::kZeroingRaces || fault == Fault::kAtomicOrder; }
  constexpr int column_tiles() const { return tiles_of(n, kThreads); }
};

__device__ int library_counter;

__device__ int* counter_of(const Gemm& p) {
  return p.fault == Fault::kSharedCounter ? &library_counter : p.own_counter;
}

__global__ void widen(Gemm p) {
  if (thread_number() == 0) *counter_of(p) = 0;
  const int first = thread_number() * kBlock;
  if (first >= p.m * p.k) return;
  uint32_t amax = 0;
  for (int i = 0; i < kBlock; ++i) amax = std::max(amax, magnitude_bits(bf16_value(p.a[first + i])));
  const uint32_t scale = kE2m1.scale_byte(amax, Rule::kEven);
  for (int i = 0; i < kBlock; ++i) {
    const float value = bf16_value(p.a[first + i]);
    p.widened[first + i] =
        p.quantizes ? fp4_value(kE2m1.code(value * two_to(127 - int64_t{scale}))) * scale_value(scale) : value;
  }
}

__global__ void multiply_slice(Gemm p) {
  __shared__ float tile[kBlock];
  const int column = thread_number();
  const int row = blockIdx.y;
  const int first = blockIdx.z * p.slice;
  float* partial = p.partials + ((p.uses_atomics() ? 0 : blockIdx.z) * p.m + row) * p.n + column;
  if (p.fault == Fault::kZeroingRaces && first == 0 && column < p.n) *partial = 0;
  float sum = 0;
  for (int block = first / kBlock; block < std::min(first + p.slice, p.k) / kBlock; ++block) {
    if (threadIdx.x < kBlock) tile[threadIdx.x] = p.widened[row * p.k + block * kBlock + threadIdx.x];
    __syncthreads();
    if (column < p.n) {
      const uint8_t* codes = p.b.block_codes(column, block);
      const float scale = scale_value(p.b.scale(column, block));
      for (int i = 0; i < kBlock; ++i) sum += tile[i] * (fp4_value(codes[i / 2] >> (i % 2 * 4)) * scale);
    }
    if (p.fault != Fault::kTileOverwritten) __syncthreads();
  }
  if (column < p.n && p.uses_atomics()) add_atomically(partial, sum);
  if (column < p.n && !p.uses_atomics()) *partial = sum;
  if (threadIdx.x == 0) add_atomically(counter_of(p), 1);
}

__global__ void finish(Gemm p) {
  const int at = thread_number();
  if (at >= p.m * p.n) return;
  wait_until(counter_of(p), p.column_tiles() * p.m * p.slices);
  float sum = 0;
  for (int slice = 0; slice < (p.uses_atomics() ? 1 : p.slices); ++slice) sum += p.partials[slice * p.m * p.n + at];
  if (p.c != nullptr) p.c[at] = bf16_code(sum);
  if (p.c_f32 != nullptr) p.c_f32[at] = sum;
}

int plan_gemm(const Job& job, ulpgate_plan& plan) {
  plan.workspace_bytes = job.size("m") * (job.size("k") + job.method.splits * job.size("n")) * sizeof(float);
  plan.state_bytes = sizeof(int);
  return 0;
}

int run_gemm(const Job& job) {
  const int m = job.size("m");
  const int k = job.size("k");
  const int slice = padded(tiles_of(k, job.method.splits), job.method.tile);
  auto* workspace = static_cast<float*>(job.call->workspace);
  const Gemm p{.fault = job.fault,
               .m = m,
               .n = static_cast<int>(job.size("n")),
               .k = k,
               .slice = slice,
               .slices = static_cast<int>(tiles_of(k, slice)),
               .quantizes = !job.is("variant", "a16w4"),
               .a = job.data<uint16_t>("a"),
               .b = job.weights("b", k),
               .c = job.data<uint16_t>("c"),
               .c_f32 = job.data<float>("c_f32"),
               .widened = workspace,
               .partials = workspace + m * k,
               .own_counter = static_cast<int*>(job.call->state)};
  if (job.has(Fault::kAtomicOrder)) {
    if (const int status = hipMemsetAsync(p.partials, 0, m * p.n * sizeof(float), stream_of(job))) return status;
  }
  launch_threads(job, m * k / kBlock, widen, p);
  multiply_slice<<<dim3(p.column_tiles(), m, p.slices), kThreads, 0, stream_of(job)>>>(p);
  launch_threads(job, m * p.n, finish, p);
  return hipGetLastError();
}

}  // namespace ulpgate::faults
