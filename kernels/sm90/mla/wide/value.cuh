// The value warps: O += P V. Each of two warpgroups owns 256 dimensions.
#pragma once

#include "kernels/sm90/mla/wide/layout.cuh"

namespace ulpgate::kernels::sm90::attention::wide {

// Row h of the thread's two, to the output or for the second launch.
template <KvFormat kFormat>
ULPGATE_DEVICE void store_row(const Context<kFormat>& c, const Item& item, int half, int h, const float4 (&sums)[32],
                              uint4 totals) {
  constexpr int kOwnPieces = kPieces / 2;
  const int row = c.row() + 8 * h;
  if (!any_lane(row < item.rows)) return;
  const float weight_sum = real(word(totals, 2 + h));
  const float lse = log_sum_exp(real(word(totals, h)), weight_sum);
  const Normalizer<kFormat> normalize(weight_sum, c.shared.cache_scale);
  const auto sum = [&](int piece, int i) {
    if (kFormat == KvFormat::kMxfp4) return element(sums[4 * piece + i / 4 * 2 + i % 2], 2 * h + i / 2 % 2);
    return element(sums[4 * piece + i / 2], 2 * h + i % 2);
  };
  if (item.splits == 1) {
    const u64 at = item.first_row + row;
    ULPGATE_UNROLL for (int piece = 0; piece < kOwnPieces; ++piece) {
      const uint4 vector = output_vector(c.t(), [&](int i) { return normalize(sum(piece, i)); });
      if (row < item.rows) stream_out(c.p.out + at * kValueDims + 256 * half + 32 * piece + 8 * c.t(), vector);
    }
    if (row < item.rows && half == 0 && c.t() == 0 && c.p.lse != nullptr) c.p.lse[at] = lse;
    return;
  }
  Partial& partial = partial_of(c.p, c.seat.team - item.split, item.split, c.seat.group);
  uint4* const pieces = &partial.pieces[row / 8][half * kOwnPieces][c.thread % 32];
  float2* const factors = &partial.factors[row / 8][half * kOwnPieces / 2][row % 8];
  ULPGATE_UNROLL for (int first = 0; first < kOwnPieces; first += 2) {
    if (!any_lane(row < item.rows)) return;  // never so, but without a branch ptxas works ahead until it spills
    const u32 unit = unit_for_f16([&](int i) { return sum(first + i / 8, i % 8); });
    ULPGATE_UNROLL for (int piece = first; piece < first + 2; ++piece) {
      pieces[32 * piece] = in_f16_units(unit, [&](int i) { return sum(piece, i); });
    }
    if (c.t() == 0) factors[8 * first / 2] = {normalize(real(unit)), lse};
  }
}

template <KvFormat kFormat>
ULPGATE_DEVICE void run_values(const Context<kFormat>& c, int half) {
  typename Context<kFormat>::Position ring;
  c.for_each_item([&](const Item& item) {
    ULPGATE_UNROLL for (int i = 0; i < kQueryTiles && item.begin < item.end; ++i, ring.advance()) {
      c.weighted()[ring.slot].wait(ring.parity);
      release(c.emptied()[ring.slot]);
    }
    float4 sums[32] = {};
    uint4 totals = totals_of({}, {});
    for (int token = item.begin; token < item.end; token += kTileTokens, ring.advance()) {
      const u32 slot = ring.slot;
      const u32 values = c.stage(slot) + half * 4 * kTileSlab;
      c.weighted()[ring.slot].wait(ring.parity);
      const uint4 now = c.shared.totals[slot][c.thread >> 2];
      publish_to_matrix_units();  // the score warps' stores
      follow_references(sums, totals, now, token == item.begin);
      totals = now;
      pin(sums);
      wgmma_fence();
      ULPGATE_UNROLL for (int i = 0; i < 4; ++i) {
        add_values<kFormat>(sums + i % 2 * 16, shared_address(c.shared.weights[slot][i / 2 * 2]),
                            values + i % 2 * 2 * kTileSlab + i / 2 * 16 * 128);
      }
      wgmma_commit();
      wgmma_wait<0>();
      pin(sums);
      release(c.emptied()[ring.slot]);
    }
    ULPGATE_UNROLL for (int h = 0; h < 2; ++h) store_row<kFormat>(c.afresh(), item, half, h, sums, totals);
  });
}

}  // namespace ulpgate::kernels::sm90::attention::wide
