// Writes a warp's fragments, and replaces each result that is not finite by the f64 sum.
// A lane's two rows of a fragment are neighbours, so that its results pack into words with no shuffle.
#pragma once

#include "kernels/sm90/gemm/operands.cuh"
#include "kernels/sm90/gemm/simple.cuh"
#include "kernels/sm90/ptx/memory.cuh"

namespace ulpgate::kernels::sm90 {

// One fragment, element by element, for any output. A call, so that it stays out of the instruction cache.
template <GemmVariant kVariant>
__device__ __noinline__ void write_carefully(const Problem& p, u32 first_token, u32 first_row, float4 sums) {
#pragma unroll 1
  for (u32 i = 0; i < 4; ++i, sums = {sums.y, sums.z, sums.w, 0}) {
    const u32 token = first_token + i % 2;
    const u32 row = first_row + i / 2;
    const bool is_inside = token <= p.last_token && row < p.n;
    float value = sums.x * kResultFactor;
    for (u32 lanes = __ballot_sync(kAllLanes, is_inside && !isfinite(value)); lanes != 0; lanes &= lanes - 1) {
      const int lane = __ffs(static_cast<int>(lanes)) - 1;
      const float sum = exact_sum<kVariant>(p, __shfl_sync(kAllLanes, token, lane), __shfl_sync(kAllLanes, row, lane));
      if (threadIdx.x % 32 == lane) value = sum;
    }
    if (is_inside) store_output(p, token, row, value);
  }
}

// For a fragment whose lanes hold rows `lane / 4` and 8 on. Read back from `to[lane]`, a lane's rows are neighbours.
ULPGATE_DEVICE void store_as_neighbours(float4 (&to)[32], float4 sums) {
  const u32 lane = threadIdx.x % 32;
  float2* halves = reinterpret_cast<float2*>(&to[lane / 8 * 4 + lane % 4]) + lane / 4 % 2;
  halves[0] = {sums.x, sums.y};
  halves[32] = {sums.z, sums.w};
}

struct alignas(16) ParkedOutput {
  u8* first;
  int tokens_left;
  u32 probe;
};

// Where a lane's part of a run of fragments goes; fragment t starts 8 * t tokens on. It is set up while loads are
// in flight, so that little is left to do after the products.
template <GemmVariant kVariant>
class Output {
 public:
  // `row` is the first of the lane's two.
  ULPGATE_DEVICE Output(const Problem& p, u32 first_token, u32 row)
      : p_(p), token_(first_token + threadIdx.x % 4 * 2), row_(row), stride_(static_cast<u32>(p.c_stride_bytes)) {
    first_ = p.c + (u64{token_} * stride_ + u64{row} * 2);
    tokens_left_ = row < p.n && p.stores_pairs != 0 ? static_cast<int>(p.last_token + 1 - token_) : 0;
    probe_ = p.stores_pairs != 0 ? 0 : both_halves(0x7FFF);
  }

  // ptxas would put off the constructor's work until `write`. A trip through shared memory keeps it where it is.
  ULPGATE_DEVICE void park(ParkedOutput& place) const { place = {first_, tokens_left_, probe_}; }
  ULPGATE_DEVICE void restore(ParkedOutput place) {
    first_ = place.first;
    tokens_left_ = place.tokens_left;
    probe_ = place.probe;
  }

  template <int kFragments>
  ULPGATE_DEVICE void write(const float4 (&sums)[kFragments]) const {
    u32 probe = probe_;  // plus zero times each result: NaN unless all are finite
    ULPGATE_UNROLL for (int t = 0; t < kFragments; ++t) {
      const u32 pairs[2] = {to_bf16x2(sums[t].x * kResultFactor, sums[t].z * kResultFactor),
                            to_bf16x2(sums[t].y * kResultFactor, sums[t].w * kResultFactor)};
      ULPGATE_UNROLL for (int i = 0; i < 2; ++i) {
        store4_if(8 * t + i < tokens_left_, first_ + u64{stride_} * (8 * t + i), pairs[i]);
        probe = fma2(pairs[i], 0, probe);
      }
    }
    if (!__any_sync(kAllLanes, probe != 0)) return;
    ULPGATE_UNROLL for (int t = 0; t < kFragments; ++t) write_carefully<kVariant>(p_, token_ + 8 * t, row_, sums[t]);
  }

 private:
  const Problem& p_;
  u32 token_;
  u32 row_;
  u32 stride_;
  u8* first_;
  int tokens_left_;
  u32 probe_;
};

}  // namespace ulpgate::kernels::sm90
