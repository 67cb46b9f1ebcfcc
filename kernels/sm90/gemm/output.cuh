// Writes a warp's fragments, and replaces each result that is not finite by the f64 sum.
#pragma once

#include "kernels/sm90/gemm/operands.cuh"
#include "kernels/sm90/gemm/simple.cuh"

namespace ulpgate::kernels::sm90 {

// Where a lane's part of a run of fragments goes. Fragment t starts 8 * t tokens on.
struct Corner {
  u32 token;
  u32 row;

  ULPGATE_DEVICE Corner(u32 first_token, u32 first_row, u32 lane)
      : token(first_token + lane % 4 * 2), row(first_row + lane / 4 * 2) {}

  // Of element 0 to 3 of a fragment.
  ULPGATE_DEVICE u32 token_of(u32 fragment, u32 element) const { return token + 8 * fragment + element % 2; }
  ULPGATE_DEVICE u32 row_of(u32 element) const { return row + element / 2; }
};

// Each lane reads back what it stored itself, so no fence is needed.
template <GemmVariant kVariant>
ULPGATE_DEVICE void repair(const Problem& p, Corner corner, u32 fragments) {
#pragma unroll 1
  for (u32 index = 0; fragments >> index / 4 != 0; ++index) {
    const u32 token = corner.token_of(index / 4, index % 4);
    const u32 row = corner.row_of(index % 4);
    bool is_lost = false;
    if ((fragments >> index / 4 & 1) != 0 && token < p.m && row < p.n) {
      const u32 top_half = *reinterpret_cast<const u16*>(output_at(p, token, row) + (p.c_is_f32 != 0 ? 2 : 0));
      is_lost = (top_half & 0x7F80) == 0x7F80;
    }
    for (u32 lanes = __ballot_sync(kAllLanes, is_lost); lanes != 0; lanes &= lanes - 1) {
      const int lane = __ffs(static_cast<int>(lanes)) - 1;
      const float sum = exact_sum<kVariant>(p, __shfl_sync(kAllLanes, token, lane), __shfl_sync(kAllLanes, row, lane));
      if (threadIdx.x % 32 == lane) store_output(p, token, row, sum);
    }
  }
}

// Writes the fragments whose bits are set in `fragments`, which is the same in all lanes.
template <GemmVariant kVariant, int kFragments>
ULPGATE_DEVICE void write_results(const Problem& p, Corner corner, const float4 (&sums)[kFragments], u32 fragments) {
  u32 probe = 0;  // zero times each result: NaN unless all are finite
  if (p.stores_pairs != 0) {
    u8* const first = p.c + corner.token * p.c_stride_bytes + u64{corner.row} * 2;
    const int tokens_left = corner.row < p.n ? static_cast<int>(p.m - corner.token) : 0;
    ULPGATE_UNROLL for (int t = 0; t < kFragments; ++t) {
      if ((fragments >> t & 1) == 0) continue;
      const u32 pairs[2] = {to_bf16x2(sums[t].x * kResultFactor, sums[t].z * kResultFactor),
                            to_bf16x2(sums[t].y * kResultFactor, sums[t].w * kResultFactor)};
      ULPGATE_UNROLL for (int i = 0; i < 2; ++i) {
        if (8 * t + i < tokens_left) *reinterpret_cast<u32*>(first + (8 * t + i) * p.c_stride_bytes) = pairs[i];
        probe = fma2(pairs[i], 0, probe);
      }
    }
  } else {
    ULPGATE_UNROLL for (int t = 0; t < kFragments; ++t) {
      if ((fragments >> t & 1) == 0) continue;
      const float values[4] = {sums[t].x, sums[t].y, sums[t].z, sums[t].w};
      ULPGATE_UNROLL for (int i = 0; i < 4; ++i) {
        const u32 token = corner.token_of(t, i);
        if (token < p.m && corner.row_of(i) < p.n) store_output(p, token, corner.row_of(i), values[i] * kResultFactor);
        probe = fma2(to_bf16x2(values[i] * kResultFactor, 0), 0, probe);
      }
    }
  }
  if (__builtin_expect(__any_sync(kAllLanes, probe != 0), 0)) repair<kVariant>(p, corner, fragments);
}

}  // namespace ulpgate::kernels::sm90
