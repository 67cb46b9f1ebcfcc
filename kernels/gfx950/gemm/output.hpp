// From a fragment of sums to C, and the sum over workgroups where K is split among them.
#pragma once

#include "kernels/gfx950/gemm/problem.hpp"
#include "kernels/gfx950/isa/convert.hpp"
#include "kernels/gfx950/isa/memory.hpp"
#include "kernels/gfx950/isa/sync.hpp"

namespace ulpgate::kernels::gfx950 {

ULPGATE_DEVICE void store_fragment(const GemmProblem& p, u32 first_token, u32 first_row, f32x4 sums) {
  const u32 token = first_token + lane_index() % 16;
  const u32 row = first_row + lane_index() / 16 * 4;
  if (token >= p.m || row >= p.n) return;
  u8* to = p.c + token * p.c_stride_bytes + (u64{row} << (p.c_is_f32 != 0 ? 2 : 1));
  if (p.c_takes_quads != 0) {
    if (p.c_is_f32 != 0) {
      *reinterpret_cast<f32x4*>(to) = sums;
    } else {
      *reinterpret_cast<u32x2*>(to) = {to_bf16x2(sums.x, sums.y), to_bf16x2(sums.z, sums.w)};
    }
    return;
  }
#pragma nounroll
  for (u32 i = 0; i < min(p.n - row, 4U); ++i, sums = sums.yzww) {
    if (p.c_is_f32 != 0) {
      reinterpret_cast<float*>(to)[i] = sums.x;
    } else {
      reinterpret_cast<u16*>(to)[i] = static_cast<u16>(to_bf16x2(sums.x, 0));
    }
  }
}

// Each split's wave publishes its sums of the fragment numbered `slot`. The last to arrive adds them all, in the order
// of the splits, and gets true. No wave waits for another, so workgroups need not be resident together.
template <u32 kMostSplits>
ULPGATE_DEVICE bool add_splits(const GemmProblem& p, u64 slot, u32 split, f32x4& sums) {
  const u32 bytes = p.splits * kFragmentBytes;
  const Buffer parts(p.partial_sums + slot * bytes, bytes);
  const u32 of_lane = lane_index() * sizeof(f32x4);
  parts.store<Cache::kDevice>(split * kFragmentBytes + of_lane, sums);
  wait_for_memory();
  if (!arrives_last(p.arrivals + slot, p.splits)) return false;
  sums = {};
  // Those beyond the last split read as zeros.
  ULPGATE_UNROLL for (u32 i = 0; i < kMostSplits; ++i) sums +=
      parts.load<f32x4, Cache::kDevice>(i * kFragmentBytes + of_lane);
  return true;
}

}  // namespace ulpgate::kernels::gfx950
