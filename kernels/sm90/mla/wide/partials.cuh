// The results of splits, on their way through the workspace to another block. They keep the order of the value warps'
// fragments, so that a warp writes and reads whole lines with no shuffle.
//
// A piece is 32 dimensions of a row, of which a lane has eight, as f16. Each two pieces of a row have a power of two
// that brings their largest sum to between 1 and 2.
#pragma once

#include "kernels/sm90/mla/merged_piece.cuh"
#include "kernels/sm90/mla/planner.hpp"
#include "kernels/sm90/mla/running_row.cuh"

namespace ulpgate::kernels::sm90::attention::wide {

inline constexpr int kRows = kMlaWideRows;
inline constexpr int kHalfPieces = kValueDims / 2 / 32;  // of a row, in one value warpgroup
inline constexpr u32 kValueWarps = 8;

// One value warpgroup's part of a split, by each of a thread's two rows.
struct Half {
  uint4 pieces[2][kHalfPieces][128];
  float4 totals[2][kHalfPieces / 2][32];  // SplitTotals, for each quad
};

// The workspace has one for each partial_slot.
struct Partial {
  Half halves[2];
};
static_assert(2 * sizeof(Partial) == kPartialBytesPerBlock);

ULPGATE_DEVICE Partial& partial_at(const DecodeProblem& p, u32 slot) {
  return static_cast<Partial*>(p.workspace)[slot];
}

// Of any split of a block's item.
ULPGATE_DEVICE u32 slot_of(const DecodeProblem& p, Seat seat, const Item& item, int split) {
  return partial_slot(p.schedule, seat.team - item.split, split, seat.group);
}

// With few splits, the first one's block adds the others to its registers. With more, all their blocks share the merge.
inline constexpr int kMostGatheredSplits = 6;

ULPGATE_DEVICE bool is_merged_by_all(const Item& item) { return item.splits > kMostGatheredSplits; }
ULPGATE_DEVICE bool is_sent(const Item& item) { return item.split > 0 || is_merged_by_all(item); }
ULPGATE_DEVICE int gathered_splits(const Item& item) { return is_sent(item) ? 0 : item.splits - 1; }

// The state has a count for each slot, to which each value warp adds one when its part is there. A slot that a call
// does not use gets as much. So between calls all counts are equal, and a block knows from its own what to await.
class Counts {
 public:
  static_assert(2 * sizeof(u32) == kCountBytesPerBlock);

  ULPGATE_DEVICE explicit Counts(const DecodeProblem& p) : counts_(static_cast<u32*>(p.state)) {}

  // Before the block changes its own.
  ULPGATE_DEVICE u32 goal() const { return counts_[2 * blockIdx.x] + kValueWarps; }

  ULPGATE_DEVICE void skip_unused(const Stretch& stretch, u32 goal) const {
    if (stretch.first.split == 0) counts_[2 * blockIdx.x] = goal;
    if (stretch.last.split > 0 || !is_sent(stretch.last)) counts_[2 * blockIdx.x + 1] = goal;
  }

  // By a whole warp.
  ULPGATE_DEVICE void announce(u32 slot) const {
    __syncwarp();
    if (elect()) count_up(counts_ + slot);
  }

  ULPGATE_DEVICE void await(u32 slot, u32 goal) const {
    while (read_counter(counts_ + slot) != goal) {
    }
  }

 private:
  u32* counts_;
};

}  // namespace ulpgate::kernels::sm90::attention::wide
