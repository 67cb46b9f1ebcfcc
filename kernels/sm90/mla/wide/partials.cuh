// The results of splits, on their way through the workspace to the second launch. They keep the order of the value
// warps' fragments, so that a warp writes and reads whole lines with no shuffle.
//
// A piece is 32 dimensions of a row, of which a lane has eight, as f16. Each two pieces of a row have a power of two
// that brings their largest sum to between 1 and 2.
#pragma once

#include "kernels/sm90/mla/planner.hpp"
#include "kernels/sm90/mla/running_row.cuh"

namespace ulpgate::kernels::sm90::attention::wide {

inline constexpr int kRows = kMlaWideRows;
inline constexpr int kPieces = kValueDims / 32;

// One split of one group. Its rows come in eights, in which row g belongs to quad g.
struct Partial {
  uint4 pieces[kRows / 8][kPieces][32];
  float2 factors[kRows / 8][kPieces / 2][8];  // what makes outputs of the f16 values, and the row's log-sum-exp
};

// The workspace has one for each block.
struct alignas(256) Handover {
  Partial partials[2];
  Item last;  // if it is the first of several splits, it asks for their merge
};
static_assert(sizeof(Handover) == kHandoverBytesPerBlock);

ULPGATE_DEVICE Handover& handover_of(const DecodeProblem& p, u32 block) {
  return static_cast<Handover*>(p.workspace)[block];
}

// `first_team` has split 0.
ULPGATE_DEVICE Partial& partial_of(const DecodeProblem& p, int first_team, int split, int group) {
  const u32 slot = partial_slot(p.schedule, first_team, split, group);
  return handover_of(p, slot / 2).partials[slot % 2];
}

// Of lanes l and l + distance, the lower ends with both lanes' `a`, and the upper with both lanes' `b`.
ULPGATE_DEVICE void trade(u32& a, u32& b, int lane, int distance) {
  const bool is_upper = (lane & distance) != 0;
  const u32 got = __shfl_xor_sync(kAllLanes, is_upper ? a : b, distance);
  a = is_upper ? got : a;
  b = is_upper ? b : got;
}

// A quad rounds a piece of the output and trades it, so that each lane has 16 bytes. `value(i)` is the lane's i-th.
template <class Value>
ULPGATE_DEVICE uint4 output_vector(int t, Value value) {
  u32 x[4];
  ULPGATE_UNROLL for (int i = 0; i < 4; ++i) x[i] = to_bf16x2(value(2 * i), value(2 * i + 1));
  ULPGATE_UNROLL for (int i = 0; i < 4; i += 2) trade(x[i], x[i + 1], t, 1);
  ULPGATE_UNROLL for (int i = 0; i < 2; ++i) trade(x[i], x[i + 2], t, 2);
  return {x[0], x[1], x[2], x[3]};
}

}  // namespace ulpgate::kernels::sm90::attention::wide
