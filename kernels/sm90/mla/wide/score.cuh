// The score warps: S = Q K^T with most of Q in registers, and then the softmax.
#pragma once

#include "kernels/sm90/mla/wide/layout.cuh"

namespace ulpgate::kernels::sm90::attention::wide {

template <KvFormat kFormat>
class Scorer {
  using Position = typename Context<kFormat>::Position;
  static constexpr int kHeldSteps = kBudget<kFormat>.held_steps;
  // A tile's weights are passed on at this step of the next tile's products, so that the value warps have the matrix
  // units just when the softmax leaves them idle. They wake later where MXFP4 is unpacked beside them.
  static constexpr int kPassingStep = kFormat == KvFormat::kMxfp4 ? 14 : kSteps;

 public:
  ULPGATE_DEVICE explicit Scorer(const Context<kFormat>& c) : c_(c) {}

  ULPGATE_DEVICE void run() {
    c_.for_each_item([&](const Item& item) {
      if (item.begin == item.end) return;
      uint4 query[kHeldSteps];
      const float2 scales = take_query(query);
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
        finish_scores(sums, scales, rows, weights);
      }
      // Not for every tile, since a shuffle queues behind the matrix units' reads of shared memory.
      ULPGATE_UNROLL for (RunningRow& row : rows) row.sum = quad_sum(row.sum);
      pass_weights(rows, weights, true);
    });
  }

 private:
  ULPGATE_DEVICE static void meet() { sync_if(true, kScoreWarpsBarrier, 128); }

  // A step of q in the order of an MXFP4 stage.
  ULPGATE_DEVICE static uint4 interleaved(uint4 x) {
    return {permute(x.x, x.z, 0x5410), permute(x.y, x.w, 0x5410), permute(x.x, x.z, 0x7632), permute(x.y, x.w, 0x7632)};
  }

  // From the next two stages. Returns the scales of the scores of the thread's two rows.
  ULPGATE_DEVICE float2 take_query(uint4 (&held)[kHeldSteps]) {
    const int row = c_.matrix_row();
    const int vector = c_.thread >> 4 & 1;
    const bool is_fp8 = kFormat == KvFormat::kFp8 && c_.p.q_is_fp8;
    const bool narrows = kFormat == KvFormat::kFp8 && !is_fp8;
    const double scale = score_scale<kFormat>(c_.p, is_fp8);
    Position own = ring_;
    own.advance(row / kTileTokens);
    Position at = ring_;
    ULPGATE_UNROLL for (int i = 0; i < kQueryTiles; ++i, at.advance()) c_.loaded()[at.slot].wait(at.parity);
    const u32 from = c_.stage(own.slot) + vector_offset<kTileSlab>(row % kTileTokens, vector);
    const auto read = [&](int step) { return read_matrices((from ^ step % 4 * 32) + step / 4 * kTileSlab); };

    Narrowing upper;
    Narrowing lower;
    if (narrows) {
#pragma unroll 4
      for (int step = 0; step < kSteps; ++step) {
        const uint4 x = read(step);
        upper.take(absmax2(x.x, x.z));
        lower.take(absmax2(x.y, x.w));
      }
      upper.share<4>();
      lower.share<4>();
    }
    meet();  // all are done with the previous q
    const u32 rest = shared_address(c_.shared.query) + vector_offset<kQuerySlab>(row, vector);
    ULPGATE_UNROLL for (int step = kSteps - 1; step >= 0; --step) {
      uint4 x = read(step);
      if (kFormat == KvFormat::kMxfp4) x = interleaved(x);
      if (narrows) x = {upper(x.x), lower(x.y), upper(x.z), lower(x.w)};
      if (step < kHeldSteps) {
        pin(held[step] = x);
      } else {
        store_matrices((rest ^ step % 4 * 32) + (step / 4 - kHeldSteps / 4) * kQuerySlab, x);
      }
    }
    publish_to_matrix_units();
    meet();
    ULPGATE_UNROLL for (int i = 0; i < kQueryTiles; ++i, ring_.advance()) release(c_.weighted()[ring_.slot]);
    const auto of_row = [&](const Narrowing& row) { return static_cast<float>(narrows ? scale * row.undo() : scale); };
    return {of_row(upper), of_row(lower)};
  }

  ULPGATE_DEVICE void await_tile(Position at) const {
    c_.loaded()[at.slot].wait(at.parity);
    publish_to_matrix_units();  // the load warps' stores, which the barrier has just ordered before this
  }

  template <class Pass>
  ULPGATE_DEVICE void start_scores(float4 (&sums)[4], const uint4 (&held)[kHeldSteps], Position at, Pass pass) const {
    const u64 rest = descriptor(shared_address(c_.shared.query));
    const u64 keys = descriptor(c_.stage(at.slot));
    pin(sums);
    wgmma_fence();
    ULPGATE_UNROLL for (int step = 0; step < kSteps; ++step) {
      if (step == kPassingStep) pass();
      const u64 own_keys = keys + (step / 4 * kTileSlab / 16 + step % 4 * 2);
      if (step < kHeldSteps) {
        add_scores<kFormat>(sums, held[step], own_keys, step == 0);
      } else {
        add_scores<kFormat>(sums, rest + ((step / 4 - kHeldSteps / 4) * kQuerySlab / 16 + step % 4 * 2), own_keys);
      }
    }
    wgmma_commit();
    if (kPassingStep == kSteps) pass();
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
    const u32 to = shared_address(&c_.shared.weights[slot][c_.thread >> 4 & 1][c_.matrix_row()]);
    store_matrices(to, {w[0], w[1], w[2], w[3]});
    store_matrices(to + 2 * kRows * 16, {w[4], w[5], w[6], w[7]});
    if (c_.t() == 0) c_.shared.totals[slot][c_.thread >> 2] = totals_of(rows[0], rows[1]);
    arrive(c_.weighted()[slot], wanted);
    ring_.advance(wanted ? 1 : 0);
  }

  const Context<kFormat>& c_;
  Position ring_;
};

}  // namespace ulpgate::kernels::sm90::attention::wide
