// The score warps: S = Q K^T with both operands in shared memory, and then the softmax.
#pragma once

#include "kernels/sm90/mla/wide/layout.cuh"

namespace ulpgate::kernels::sm90::attention::wide {

template <KvFormat kFormat>
class Scorer {
 public:
  ULPGATE_DEVICE explicit Scorer(const Context& c) : c_(c) {}

  ULPGATE_DEVICE void run() {
    c_.shared.stretch.for_each_item(c_.p, c_.seat.group, [&](const Item& item) {
      if (item.begin == item.end) return;
      const float2 scales = take_query(item);
      const auto running = [&](int row) {
        return RunningRow{visible_end(c_.p.schedule, item, c_.seat.group, row) - item.begin};
      };
      RunningRow rows[2] = {running(c_.row()), running(c_.row() + 8)};
      // Weights are passed on once the next tile's products are issued. The value warps then have the matrix units
      // just when the softmax leaves them idle.
      float4 sums[4] = {};
      u32 weights[8] = {};
      RingPosition<kStages> at = ring_;
      for (int token = item.begin; token < item.end; token += kTileTokens, at.advance()) {
        start_scores(sums, at);
        if (token != item.begin) pass_weights(rows, weights);
        finish_scores(sums, scales, rows, weights);
      }
      // Not for every tile, since a shuffle queues behind the matrix units' reads of shared memory.
      ULPGATE_UNROLL for (RunningRow& row : rows) row.sum = quad_sum(row.sum);
      pass_weights(rows, weights);
    });
  }

 private:
  ULPGATE_DEVICE static void meet() { sync_if(true, kScoreWarpsBarrier, 128); }

  // Calls work(k, address) for each vector 32 k + lane of a row of q.
  template <class Work>
  ULPGATE_DEVICE void for_each_vector(int row, Work work) const {
    const int lane = c_.thread & 31;
    const u32 first = shared_address(c_.shared.query) + vector_offset<kQuerySlab>(row, lane);
    ULPGATE_UNROLL for (int k = 0; k < 3; ++k) {
      if (k < 2 || lane < 8) work(k, first + 4 * k * kQuerySlab);
    }
  }

  // A warp takes 16 rows. Rows past the item's repeat its last.
  template <int kVectorBytes>
  ULPGATE_DEVICE void copy_query(const Item& item, int first_row) const {
#pragma unroll 4
    for (int row = first_row; row < first_row + 16; ++row) {
      const u64 vector = static_cast<u64>(item.first_row + min(row, item.rows - 1)) * (kKeyDims / 8) + (c_.thread & 31);
      for_each_vector(row,
                      [&](int k, u32 to) { copy_async<kVectorBytes>(to, c_.p.q + (vector + 32 * k) * kVectorBytes); });
    }
  }

  // In place, to f16. Returns what undoes the row's scaling.
  template <bool kIsFp8>
  ULPGATE_DEVICE float convert_query(int first_row) const {
    float own = 1;
#pragma unroll 4
    for (int row = first_row; row < first_row + 16; ++row) {
      uint4 x[3] = {};
      for_each_vector(row, [&](int k, u32 at) { x[k] = read_shared<kIsFp8 ? 8 : 16>(at); });
      const float unscale = kIsFp8 ? 1 : narrow_query(x);
      if ((c_.thread & 15) == row % 16) own = unscale;
      for_each_vector(row, [&](int k, u32 at) { write_shared(at, kIsFp8 ? widen_e4m3(x[k].x, x[k].y) : x[k]); });
    }
    return own;
  }

  // Returns the scales of the scores of the thread's two rows.
  ULPGATE_DEVICE float2 take_query(const Item& item) const {
    const bool is_fp8 = kFormat == KvFormat::kFp8 && c_.p.q_is_fp8;
    const int first_row = (c_.thread >> 5) * 16;
    meet();  // all are done with the previous q
    if (is_fp8) {
      copy_query<8>(item, first_row);
    } else {
      copy_query<16>(item, first_row);
    }
    double scale = score_scale<kFormat>(c_.p, is_fp8);
    wait_for_copies();
    if (kFormat == KvFormat::kFp8) scale *= is_fp8 ? convert_query<true>(first_row) : convert_query<false>(first_row);
    publish_to_matrix_units();
    meet();
    const auto of_row = [&](int row) { return __shfl_sync(kAllLanes, static_cast<float>(scale), row % 16); };
    return {of_row(c_.row()), of_row(c_.row() + 8)};
  }

  ULPGATE_DEVICE void start_scores(float4 (&sums)[4], RingPosition<kStages> at) const {
    // The last term is 0. Without it ptxas computes all 36 descriptors ahead of the loop, and spills them.
    const u64 query = descriptor(shared_address(c_.shared.query) + (at.slot & ~(kStages - 1)));
    const u64 keys = descriptor(c_.stage(at.slot));
    c_.loaded()[at.slot].wait(at.parity);
    publish_to_matrix_units();  // the load warps' stores, which the barrier has just ordered before this
    pin(sums);
    wgmma_fence();
    ULPGATE_UNROLL for (int step = 0; step < 4 * kSlabs; ++step) {
      add_scores<kFormat>(sums, query + (step / 4 * kQuerySlab / 16 + step % 4 * 2),
                          keys + (step / 4 * kTileSlab / 16 + step % 4 * 2), step == 0);
    }
    wgmma_commit();
  }

  ULPGATE_DEVICE void finish_scores(float4 (&sums)[4], float2 scales, RunningRow (&rows)[2], u32 (&weights)[8]) const {
    float scores[2][8];
    wgmma_wait<0>();
    pin(sums);
    ULPGATE_UNROLL for (int i = 0; i < 8; ++i) {
      scores[0][i] = score_of(element(sums[i / 2], i % 2), scales.x);
      scores[1][i] = score_of(element(sums[i / 2], 2 + i % 2), scales.y);
    }
    if (any_lane(needs_care(rows[0], scores[0], rows[1], scores[1]))) {
      const auto token_of = [&](int i) { return i / 2 * 8 + 2 * c_.t() + i % 2; };
      ULPGATE_UNROLL for (int h = 0; h < 2; ++h) rows[h].mask_and_raise<4>(scores[h], token_of);
    }
    ULPGATE_UNROLL for (int i = 0; i < 8; ++i) weights[i] = rows[i % 2].weigh<kFormat>(scores[i % 2], i / 2 * 2);
    ULPGATE_UNROLL for (RunningRow& row : rows) row.visible -= kTileTokens;
  }

  ULPGATE_DEVICE void pass_weights(const RunningRow (&rows)[2], const u32 (&w)[8]) {
    // The slot is free once the tile that last used it has left its stage.
    const auto earlier = ring_.back(kSlots);
    c_.emptied()[earlier.slot].wait(earlier.parity);
    const u32 slot = ring_.slot % kSlots;
    c_.shared.weights[slot][0][c_.thread] = {w[0], w[1], w[2], w[3]};
    c_.shared.weights[slot][1][c_.thread] = {w[4], w[5], w[6], w[7]};
    if (c_.t() == 0) c_.shared.totals[slot][c_.thread >> 2] = totals_of(rows[0], rows[1]);
    release(c_.weighted()[ring_.slot]);
    ring_.advance();
  }

  const Context& c_;
  RingPosition<kStages> ring_;
};

}  // namespace ulpgate::kernels::sm90::attention::wide
