// The value warps: O += P V. Each of two warpgroups owns 256 dimensions.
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

// Row h of the thread's two. A quad first trades fragments, so that each lane stores 16 bytes.
template <KvFormat kFormat>
ULPGATE_DEVICE void store_row(const Context& c, const Item& item, int half, int h, const float4 (&sums)[32],
                              uint4 totals) {
  const bool is_real = c.row() + 8 * h < item.rows;
  if (!any_lane(is_real)) return;
  const Destination to = Destination::of(c.p, c.seat, item, c.row() + 8 * h);
  const float weight_sum = real(word(totals, 2 + h));
  const Normalizer<kFormat> normalize(weight_sum, tensor_scale<kFormat>(c.p));
  const auto value = [&](int j, int i) { return normalize(element(sums[j], 2 * h + i)); };
  if (item.splits == 1) {
    ULPGATE_UNROLL for (int j = 0; j < 32; j += 4) {
      u32 x[4];
      ULPGATE_UNROLL for (int i = 0; i < 4; ++i) x[i] = to_bf16x2(value(j + i, 0), value(j + i, 1));
      ULPGATE_UNROLL for (int i = 0; i < 4; i += 2) trade(x[i], x[i + 1], c.t(), 1);
      ULPGATE_UNROLL for (int i = 0; i < 2; ++i) trade(x[i], x[i + 2], c.t(), 2);
      if (is_real) *reinterpret_cast<uint4*>(to.out + 256 * half + 8 * (j + c.t())) = {x[0], x[1], x[2], x[3]};
    }
  } else {
    float* first = to.partial_out + 256 * half + c.t() % 2 * 8 + c.t() / 2 * 4;
    ULPGATE_UNROLL for (int j = 0; j < 32; j += 2) {
      uint4 x = bits(float4{value(j, 0), value(j, 1), value(j + 1, 0), value(j + 1, 1)});
      trade(x.x, x.z, c.t(), 1);
      trade(x.y, x.w, c.t(), 1);
      if (is_real) *reinterpret_cast<uint4*>(first + 8 * j) = x;
    }
  }
  if (is_real && half == 0 && c.t() == 0 && to.lse != nullptr) *to.lse = log_sum_exp(real(word(totals, h)), weight_sum);
}

template <KvFormat kFormat>
ULPGATE_DEVICE void run_values(const Context& c, int half) {
  RingPosition<kStages> ring;
  c.shared.stretch.for_each_item(c.p, c.seat.group, [&](const Item& item) {
    float4 sums[32] = {};
    uint4 totals = totals_of({}, {});
    for (int token = item.begin; token < item.end; token += kTileTokens, ring.advance()) {
      const u32 slot = ring.slot % kSlots;
      const u64 values = descriptor(c.stage(ring.slot) + half * 4 * kTileSlab);
      c.weighted()[ring.slot].wait(ring.parity);
      const uint4 now = c.shared.totals[slot][c.thread >> 2];
      uint4 weights[2] = {c.shared.weights[slot][0][c.thread], c.shared.weights[slot][1][c.thread]};
      follow_references(sums, totals, now, token == item.begin);
      totals = now;
      pin(sums);
      ULPGATE_UNROLL for (uint4& w : weights) pin(w);
      wgmma_fence();
      ULPGATE_UNROLL for (int i = 0; i < 8; ++i) {
        add_values<kFormat>(sums + i % 4 * 8, weights[i / 4], values + (i % 4 * kTileSlab + i / 4 * 16 * 128) / 16);
      }
      wgmma_commit();
      wgmma_wait<0>();
      pin(sums);
      release(c.emptied()[ring.slot]);
    }
    ULPGATE_UNROLL for (int h = 0; h < 2; ++h) store_row<kFormat>(c, item, half, h, sums, totals);
  });
}

}  // namespace ulpgate::kernels::sm90::attention::wide
