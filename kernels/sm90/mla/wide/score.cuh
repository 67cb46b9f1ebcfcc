// The score warps: S = Q K^T with most of Q in registers, and then the softmax.
#pragma once

#include "kernels/sm90/mla/wide/query.cuh"

namespace ulpgate::kernels::sm90::attention::wide {

template <Design kDesign>
class Scorer {
  static constexpr KvFormat kFormat = kDesign.format;
  using Position = typename Context<kDesign>::Position;

 public:
  ULPGATE_DEVICE explicit Scorer(const Context<kDesign>& c) : c_(c) {}

  ULPGATE_DEVICE void run() {
    c_.for_each_item([&](const Item& item) {
      if (item.begin == item.end) return;
      const Query<kDesign> query(c_, ring_);
      const auto running = [&](int row) {
        return RunningRow{visible_end(c_.p.schedule, item, c_.seat.group, row) - item.begin};
      };
      RunningRow rows[2] = {running(c_.row()), running(c_.row() + 8)};
      float4 sums[4] = {};
      u32 weights[8] = {};
      Position at = ring_;
      for (int token = item.begin; token < item.end; token += kTileTokens) {
        await_tile(at);
        start_scores(sums, query, at, [&] { pass_weights(rows, weights, token != item.begin); });
        at.advance();
        finish_scores(sums, query.scales(), rows, weights);
      }
      // Not for every tile, since a shuffle queues behind the matrix units' reads of shared memory.
      ULPGATE_UNROLL for (RunningRow& row : rows) row.sum = quad_sum(row.sum);
      pass_weights(rows, weights, true);
    });
  }

 private:
  ULPGATE_DEVICE void await_tile(Position at) const {
    c_.loaded()[at.slot].wait(at.parity);
    publish_to_matrix_units();  // the load warps' stores, for these warps' products and the value warps'
  }

  template <class Pass>
  ULPGATE_DEVICE void start_scores(float4 (&sums)[4], const Query<kDesign>& query, Position at, Pass pass) const {
    const u64 rest = descriptor(shared_address(c_.shared.query));
    const u64 keys = descriptor(c_.stage(at.slot));
    pin(sums);
    wgmma_fence();
    ULPGATE_UNROLL for (int step = 0; step < kSteps; ++step) {
      if (step == kDesign.passing_step) pass();
      query.multiply(sums, step, rest, keys);
    }
    wgmma_commit();
    if (kDesign.passing_step == kSteps) pass();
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

  // Unwanted weights land in a slot that no one reads yet.
  ULPGATE_DEVICE void pass_weights(const RunningRow (&rows)[2], const u32 (&w)[8], bool wanted) {
    const u32 slot = ring_.slot;
    ULPGATE_UNROLL for (int i = 0; i < 8; i += 4) {
      write_shared(c_.weights(slot, i / 4), uint4{w[i], w[i + 1], w[i + 2], w[i + 3]});
    }
    if (c_.t() == 0) c_.shared.totals[slot][c_.thread >> 2] = totals_of(rows[0], rows[1]);
    arrive(c_.weighted()[slot], wanted);
    ring_.advance(wanted ? 1 : 0);
  }

  const Context<kDesign>& c_;
  Position ring_;
};

}  // namespace ulpgate::kernels::sm90::attention::wide
