// The value warps: O += P V. Each of two warpgroups owns 256 dimensions.
#pragma once

#include "kernels/sm90/mla/wide/output.cuh"

namespace ulpgate::kernels::sm90::attention::wide {

// A thread's sums for one item. Its two rows go by `h`.
template <Design kDesign>
class Accumulator {
  static constexpr KvFormat kFormat = kDesign.format;
  using Position = typename Context<kDesign>::Position;

 public:
  ULPGATE_DEVICE explicit Accumulator(int half) : half_(half) {}

  ULPGATE_DEVICE void add_tile(const Context<kDesign>& c, Position at, bool is_first) {
    const u32 stage = kDesign.is_paired ? within_block(c.stage(at.slot)) : c.stage(at.slot);
    const u32 values = stage + half_ * 4 * kTileSlab;
    c.weighted()[at.slot].wait(at.parity);
    const uint4 now = c.shared.totals[at.slot][c.thread >> 2];
    uint4 weights = read_shared(c.weights(at.slot, 0));
    const uint4 later_weights = read_shared(c.weights(at.slot, 1));
    follow_references(sums_, totals_, now, is_first);
    totals_ = now;
    // The registers that a wgmma can name hold the sums and one operand. Unrolled, ptxas wants two, and then
    // serializes.
#pragma unroll 1
    for (int step = 0; step < 2; ++step, weights = later_weights) {
      pin(weights);
      pin(sums_);
      wgmma_fence();
      ULPGATE_UNROLL for (int i = 0; i < 2; ++i) {
        add_values<kFormat>(sums_ + 16 * i, weights, values + 2 * i * kTileSlab + step * 16 * 128);
      }
      wgmma_commit();
      wgmma_wait<0>();
      pin(sums_);
    }
  }

  // Another block's Half, from a stage.
  ULPGATE_DEVICE void add_split(const Context<kDesign>& c, u32 stage) {
    ULPGATE_UNROLL for (int h = 0; h < 2; ++h) {
      const u32 pieces = stage + sizeof(Half::pieces[0]) * h + 16 * c.thread;
      const u32 totals = stage + offsetof(Half, totals) + sizeof(Half::totals[0]) * h + 16 * (c.thread >> 2);
      const uint4 other = read_shared<8>(totals);
      const float top = fmaxf(reference(h), real(other.x));
      const float keep = fast_exp2(reference(h) - top);
      const float weight = fast_exp2(real(other.x) - top);
      (h == 0 ? totals_.z : totals_.w) = bits(weight_sum(h) * keep + weight * real(other.y));
      (h == 0 ? totals_.x : totals_.y) = bits(top);
      ULPGATE_UNROLL for (int first = 0; first < kHalfPieces; first += 2) {
        const float unit = real(read_shared<4>(totals + sizeof(Half::totals[0][0]) * first / 2 + 8).x);
        ULPGATE_UNROLL for (int piece = first; piece < first + 2; ++piece) {
          const uint4 values = read_shared(pieces + sizeof(Half::pieces[0][0]) * piece);
          ULPGATE_UNROLL for (int i = 0; i < 8; ++i) sum(h, piece, i) *= keep;
          add_f16([&](int i) -> float& { return sum(h, piece, i); }, weight* unit, values);
        }
      }
    }
  }

  ULPGATE_DEVICE void store(const Context<kDesign>& c, const Item& item, int h) {
    const int row = c.row() + 8 * h;
    if (!any_lane(row < item.rows)) return;
    const Normalizer<kFormat> normalize(weight_sum(h), c.shared.cache_scale);
    ULPGATE_UNROLL for (int piece = 0; piece < kHalfPieces; ++piece) {
      store_piece(c, item, row, half_ * kHalfPieces + piece, [&](int i) { return normalize(sum(h, piece, i)); });
    }
    if (half_ == 0) store_lse(c, item, row, reference(h), weight_sum(h));
  }

  ULPGATE_DEVICE void send(const Context<kDesign>& c, const Item& item, int h) {
    Half& to = partial_at(c.p, slot_of(c.p, c.seat, item, item.split)).halves[half_];
    ULPGATE_UNROLL for (int first = 0; first < kHalfPieces; first += 2) {
      if (!any_lane(c.row() + 8 * h < item.rows)) return;  // without a branch here, ptxas works ahead until it spills
      const u32 unit = unit_for_f16([&](int i) { return sum(h, first + i / 8, i % 8); });
      ULPGATE_UNROLL for (int piece = first; piece < first + 2; ++piece) {
        to.pieces[h][piece][c.thread] = in_f16_units(unit, [&](int i) { return sum(h, piece, i); });
      }
      if (c.t() == 0) to.totals[h][first / 2][c.thread >> 2] = {reference(h), weight_sum(h), real(unit), 0};
    }
  }

 private:
  ULPGATE_DEVICE float reference(int h) const { return real(word(totals_, h)); }
  ULPGATE_DEVICE float weight_sum(int h) const { return real(word(totals_, 2 + h)); }

  ULPGATE_DEVICE float& sum(int h, int piece, int i) {
    constexpr bool kIsMxfp4 = kFormat == KvFormat::kMxfp4;
    float4& fragment = sums_[4 * piece + (kIsMxfp4 ? i / 4 * 2 + i % 2 : i / 2)];
    if ((kIsMxfp4 ? i / 2 : i) % 2 == 0) return h == 0 ? fragment.x : fragment.z;
    return h == 0 ? fragment.y : fragment.w;
  }

  int half_;
  float4 sums_[32] = {};
  uint4 totals_ = totals_of({}, {});
};

template <Design kDesign>
ULPGATE_DEVICE void run_values(const Context<kDesign>& c, int half) {
  typename Context<kDesign>::Position ring;
  const auto leave_stage = [&] {
    c.leave_stage(ring.slot);
    ring.advance();
  };
  c.for_each_item([&](const Item& item) {
    if (item.begin < item.end) ring.advance(kQueryTiles);
    Accumulator<kDesign> sums(half);
    for (int token = item.begin; token < item.end; token += kTileTokens, leave_stage()) {
      sums.add_tile(c, ring, token == item.begin);
    }
    // These stages come straight from the load warps. Nothing follows them, since such an item is a block's last.
#pragma unroll 1
    for (int i = 0; i < 2 * gathered_splits(item); ++i, leave_stage()) {
      c.loaded()[ring.slot].wait(ring.parity);
      if (i % 2 == half) sums.add_split(c.afresh(), c.stage(ring.slot));
    }
    if (is_sent(item)) {
      ULPGATE_UNROLL for (int h = 0; h < 2; ++h) sums.send(c.afresh(), item, h);
      Counts(c.p).announce(slot_of(c.p, c.seat, item, item.split));
    } else {
      ULPGATE_UNROLL for (int h = 0; h < 2; ++h) sums.store(c.afresh(), item, h);
    }
  });
}

}  // namespace ulpgate::kernels::sm90::attention::wide
