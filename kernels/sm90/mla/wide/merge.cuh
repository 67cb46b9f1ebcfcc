// The second launch, which merges splits by their log-sum-exps. A warp takes a piece of eight rows at a time.
#pragma once

#include "kernels/common/mla/merge_row.cuh"
#include "kernels/sm90/mla/wide/partials.cuh"

namespace ulpgate::kernels::sm90::attention::wide {

inline constexpr int kMergeWarps = 4;
inline constexpr int kMergeTasks = kRows / 8 * kPieces;  // of a group

struct MergedPiece {
  float top = kNoScore;
  float weight_sum = 0;
  float sums[8] = {};

  template <int kSplits>
  ULPGATE_DEVICE void add(const uint4 (&pieces)[kSplits], const float2 (&factors)[kSplits]) {
    const float old_top = top;
    ULPGATE_UNROLL for (const float2& factor : factors) top = fmaxf(top, factor.y);
    const float keep = weight_of(old_top, top);
    weight_sum *= keep;
    ULPGATE_UNROLL for (float& sum : sums) sum *= keep;
    ULPGATE_UNROLL for (int i = 0; i < kSplits; ++i) {
      const float weight = weight_of(factors[i].y, top);
      const float factor = weight * factors[i].x;
      weight_sum += weight;
      if (weight == 0) continue;  // an empty split's values are not trusted to be finite
      ULPGATE_UNROLL for (int j = 0; j < 4; ++j) {
        const float2 pair = from_f16x2(word(pieces[i], j));
        sums[2 * j] = fmaf(factor, pair.x, sums[2 * j]);
        sums[2 * j + 1] = fmaf(factor, pair.y, sums[2 * j + 1]);
      }
    }
  }
};

// The grid's x is the decode's, and its y shares a group's tasks.
template <int kSplitsInFlight>
__global__ __launch_bounds__(32 * kMergeWarps) void merge_splits(const __grid_constant__ DecodeProblem p) {
  const Seat seat(p.schedule, blockIdx.x);
  const auto lane = static_cast<int>(threadIdx.x);
  const Item item = handover_of(p, blockIdx.x).last;
  if (item.split > 0 || item.splits == 1) return;
  const u32 tasks = ceil_div(item.rows, 8) * kPieces;
  for (u32 task = blockIdx.y * kMergeWarps + threadIdx.y; task < tasks; task += gridDim.y * kMergeWarps) {
    const u32 eight = task / kPieces;
    const u32 piece = task % kPieces;
    MergedPiece merged;
    for (int first = 0; first < item.splits; first += kSplitsInFlight) {
      uint4 pieces[kSplitsInFlight] = {};
      float2 factors[kSplitsInFlight];
      ULPGATE_UNROLL for (int i = 0; i < kSplitsInFlight; ++i) {
        factors[i] = {0, -INFINITY};
        if (first + i >= item.splits) continue;
        const Partial& partial = partial_of(p, seat.team, first + i, seat.group);
        pieces[i] = __ldcg(&partial.pieces[eight][piece][lane]);
        factors[i] = __ldcg(&partial.factors[eight][piece / 2][lane / 4]);
      }
      merged.add(pieces, factors);
    }
    const float inverse = merged.weight_sum == 0 ? 0 : 1 / merged.weight_sum;
    const uint4 vector = output_vector(lane % 4, [&](int i) { return merged.sums[i] * inverse; });
    const auto row = static_cast<int>(8 * eight + lane / 4);
    if (row >= item.rows) continue;
    const u64 at = item.first_row + row;
    stream_out(p.out + at * kValueDims + 32 * piece + 8 * (lane % 4), vector);
    if (p.lse != nullptr && piece == 0 && lane % 4 == 0) p.lse[at] = merged.top + log2f(merged.weight_sum) * kLn2;
  }
}

}  // namespace ulpgate::kernels::sm90::attention::wide
