// The merge of a sequence with many splits, which the value warps of all its blocks share. A task is a piece of eight
// rows.
#pragma once

#include "kernels/sm90/mla/wide/output.cuh"

namespace ulpgate::kernels::sm90::attention::wide {

inline constexpr int kSplitsInFlight = 12;

template <Design kDesign>
ULPGATE_DEVICE MergedPiece merge_piece(const Context<kDesign>& c, const Item& item, u32 eight, u32 piece) {
  const u32 thread = eight / 2 * 32 + c.thread % 32;  // that had it
  MergedPiece merged;
  for (int first = 0; first < item.splits; first += kSplitsInFlight) {
    uint4 values[kSplitsInFlight] = {};
    float4 totals[kSplitsInFlight];
    ULPGATE_UNROLL for (int i = 0; i < kSplitsInFlight; ++i) {
      totals[i] = {kNoScore, 0, 0, 0};
      if (first + i >= item.splits) continue;
      const Half& half = partial_at(c.p, slot_of(c.p, c.seat, item, first + i)).halves[piece / kHalfPieces];
      values[i] = __ldcg(&half.pieces[eight % 2][piece % kHalfPieces][thread]);
      totals[i] = __ldcg(&half.totals[eight % 2][piece % kHalfPieces / 2][thread / 4]);
    }
    float top = merged.reference;
    ULPGATE_UNROLL for (const float4& split : totals) top = fmaxf(top, split.x);
    merged.raise_to(top);
    ULPGATE_UNROLL for (int i = 0; i < kSplitsInFlight; ++i)
        merged.add(values[i], {totals[i].x, totals[i].y, totals[i].z});
  }
  return merged;
}

template <Design kDesign>
ULPGATE_DEVICE void merge_share(const Context<kDesign>& c, const Item& item, int value_warp) {
  const int tasks = ceil_div(item.rows, 8) * 2 * kHalfPieces;
  int task = value_warp * item.splits + item.split;
  if (task >= tasks) return;
  for (int split = c.thread % 32; split < item.splits; split += 32) {
    Counts(c.p).await(slot_of(c.p, c.seat, item, split), c.shared.goal);
  }
  __syncwarp();
  for (; task < tasks; task += kValueWarps * item.splits) {
    const int eight = task / (2 * kHalfPieces);
    const int piece = task % (2 * kHalfPieces);
    const int row = 8 * eight + c.thread % 32 / 4;
    const MergedPiece merged = merge_piece(c, item, eight, piece);
    const Normalizer<kDesign.format> normalize(merged.weight_sum, c.shared.cache_scale);
    store_piece(c, item, row, piece, [&](int i) { return normalize(merged.piece[i]); });
    if (piece == 0) store_lse(c, item, row, merged.reference, merged.weight_sum);
  }
}

// A block has sent all its splits before it waits here for any other block.
template <Design kDesign>
ULPGATE_DEVICE void merge_shares(const Context<kDesign>& c, int half) {
  c.shared.stretch.for_each_end([&](const Item& item) {
    if (is_merged_by_all(item)) merge_share(c, item, 4 * half + c.thread / 32);
  });
}

}  // namespace ulpgate::kernels::sm90::attention::wide
