// Stores a group's output, from the order of the value warps' fragments.
#pragma once

#include "kernels/sm90/mla/wide/layout.cuh"

namespace ulpgate::kernels::sm90::attention::wide {

// Of lanes l and l + distance, the lower ends with both lanes' `a`, and the upper with both lanes' `b`.
ULPGATE_DEVICE void trade(u32& a, u32& b, int lane, int distance) {
  const bool is_upper = (lane & distance) != 0;
  const u32 got = __shfl_xor_sync(kAllLanes, is_upper ? a : b, distance);
  a = is_upper ? got : a;
  b = is_upper ? b : got;
}

// A quad rounds one of a row's 16 pieces and trades it, so that each lane has 16 bytes. `value(i)` is the lane's i-th.
template <Design kDesign, class Value>
ULPGATE_DEVICE void store_piece(const Context<kDesign>& c, const Item& item, int row, int piece, Value value) {
  u32 x[4];
  ULPGATE_UNROLL for (int i = 0; i < 4; ++i) x[i] = to_bf16x2(value(2 * i), value(2 * i + 1));
  ULPGATE_UNROLL for (int i = 0; i < 4; i += 2) trade(x[i], x[i + 1], c.t(), 1);
  ULPGATE_UNROLL for (int i = 0; i < 2; ++i) trade(x[i], x[i + 2], c.t(), 2);
  u16* out = c.p.out + u64{static_cast<u32>(item.first_row + row)} * kValueDims + 8 * c.t();
  if (row < item.rows) stream_out(out + 32 * piece, uint4{x[0], x[1], x[2], x[3]});
}

template <Design kDesign>
ULPGATE_DEVICE void store_lse(const Context<kDesign>& c, const Item& item, int row, float reference, float weight_sum) {
  if (row < item.rows && c.t() == 0 && c.p.lse != nullptr) {
    c.p.lse[item.first_row + row] = log_sum_exp(reference, weight_sum);
  }
}

}  // namespace ulpgate::kernels::sm90::attention::wide
