// An item's q as the score warps' operand: its first steps in registers, and the rest in shared memory.
#pragma once

#include "kernels/sm90/mla/wide/layout.cuh"

namespace ulpgate::kernels::sm90::attention::wide {

template <Design kDesign>
class Query {
  static constexpr KvFormat kFormat = kDesign.format;
  using Position = typename Context<kDesign>::Position;
  static constexpr int kHeldSteps = kDesign.held_steps;

 public:
  // From the ring's next two stages. Reads set out in batches, since each queues behind the matrix units'.
  ULPGATE_DEVICE Query(const Context<kDesign>& c, Position& ring) {
    const bool is_fp8 = kFormat == KvFormat::kFp8 && c.p.q_is_fp8;
    const bool narrows = kFormat == KvFormat::kFp8 && !is_fp8;
    const double scale = score_scale<kFormat>(c.p, is_fp8);
    const u32 from = await_rows(c, ring);
    uint4 rest[kSteps - kHeldSteps];
    if (narrows) {
      read(held_, from, 0);
      measure(held_);
    }
    read(rest, from, kHeldSteps);
    if (narrows) {
      measure(rest);
      ULPGATE_UNROLL for (Narrowing& row : rows_) row.share<4>();
    }
    convert(rest, narrows);
    meet();  // all are done with the previous q
    const u32 to = shared_address(c.shared.query) + vector_offset<kQuerySlab>(c.matrix_row(), c.thread >> 4 & 1);
    ULPGATE_UNROLL for (int i = 0; i < kSteps - kHeldSteps; ++i) store_matrices(step_at<kQuerySlab>(to, i), rest[i]);
    read(held_, from, 0);
    ULPGATE_UNROLL for (int i = 0; i < kQueryTiles; ++i, ring.advance()) {
      release(c.weighted()[ring.slot]);  // only to keep its phase
      c.leave_stage(ring.slot, 2);       // for the value warps, which skip it
    }
    convert(held_, narrows);
    ULPGATE_UNROLL for (uint4& x : held_) pin(x);
    publish_to_matrix_units();
    meet();
    const auto of_row = [&](const Narrowing& row) { return static_cast<float>(narrows ? scale * row.undo() : scale); };
    scales_ = {of_row(rows_[0]), of_row(rows_[1])};
  }

  // Of the scores of the thread's two rows.
  ULPGATE_DEVICE float2 scales() const { return scales_; }

  // One step of a tile's scores. `rest` and `keys` are descriptors of first slabs.
  ULPGATE_DEVICE void multiply(float4 (&sums)[4], int step, u64 rest, u64 keys) const {
    keys += step / 4 * kTileSlab / 16 + step % 4 * 2;
    if (step < kHeldSteps) {
      add_scores<kFormat>(sums, held_[step], keys, step == 0);
    } else {
      add_scores<kFormat>(sums, rest + ((step / 4 - kHeldSteps / 4) * kQuerySlab / 16 + step % 4 * 2), keys);
    }
  }

 private:
  ULPGATE_DEVICE static void meet() { sync_if(true, kScoreWarpsBarrier, 128); }

  // Returns the address that the lane gives for step 0.
  ULPGATE_DEVICE static u32 await_rows(const Context<kDesign>& c, Position at) {
    Position own = at;
    own.advance(c.matrix_row() / kTileTokens);
    ULPGATE_UNROLL for (int i = 0; i < kQueryTiles; ++i, at.advance()) c.loaded()[at.slot].wait(at.parity);
    return c.stage(own.slot) + vector_offset<kTileSlab>(c.matrix_row() % kTileTokens, c.thread >> 4 & 1);
  }

  template <u32 kSlabBytes>
  ULPGATE_DEVICE static u32 step_at(u32 first, int step) {
    return (first ^ step % 4 * 32) + step / 4 * kSlabBytes;
  }

  template <int kCount>
  ULPGATE_DEVICE static void read(uint4 (&steps)[kCount], u32 from, int first) {
    ULPGATE_UNROLL for (int i = 0; i < kCount; ++i) steps[i] = read_matrices(step_at<kTileSlab>(from, first + i));
  }

  template <int kCount>
  ULPGATE_DEVICE void measure(const uint4 (&steps)[kCount]) {
    ULPGATE_UNROLL for (const uint4& x : steps) {
      rows_[0].take(absmax2(x.x, x.z));
      rows_[1].take(absmax2(x.y, x.w));
    }
  }

  // In the order of an MXFP4 stage.
  ULPGATE_DEVICE static uint4 interleaved(uint4 x) {
    return {permute(x.x, x.z, 0x5410), permute(x.y, x.w, 0x5410), permute(x.x, x.z, 0x7632), permute(x.y, x.w, 0x7632)};
  }

  template <int kCount>
  ULPGATE_DEVICE void convert(uint4 (&steps)[kCount], bool narrows) const {
    if (narrows) {
      ULPGATE_UNROLL for (uint4& x : steps) x = {rows_[0](x.x), rows_[1](x.y), rows_[0](x.z), rows_[1](x.w)};
    } else if (kFormat == KvFormat::kMxfp4) {
      ULPGATE_UNROLL for (uint4& x : steps) x = interleaved(x);
    }
  }

  uint4 held_[kHeldSteps];
  Narrowing rows_[2];
  float2 scales_;
};

}  // namespace ulpgate::kernels::sm90::attention::wide
