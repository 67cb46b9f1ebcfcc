// The score warps: S = Q K^T. Each holds half of Q's dimensions in registers, and takes one token of every chunk.
// With MXFP4 they also pass the unpacked values on, so that a row is unpacked once.
#pragma once

#include "kernels/sm90/mla/narrow/query.cuh"

namespace ulpgate::kernels::sm90::attention::narrow {

template <KvFormat kFormat>
ULPGATE_DEVICE void multiply(float4& sums, uint4 a, u32 b_low, u32 b_high) {
  if (kFormat == KvFormat::kFp8) {
    mma_f16(sums, a, b_low, b_high);
  } else {
    mma(sums, a, b_low, b_high);
  }
}

template <KvFormat kFormat>
class Scorer {
  using L = Layout<kFormat>;
  static constexpr int kPieces = 8 / L::kPacking;  // of 16 bytes, for a lane's eight vectors

 public:
  ULPGATE_DEVICE explicit Scorer(const Context& c) : c_(c), half_(c.warp >> 2) {
    const int token = c.warp & 3;
    const u32 row = c.base + L::kFirstStage + c.g() * L::kChunk + token * L::kRow;
    const int block = (c.lane & 8) != 0 ? 16 + half_ : 8 * half_ + L::piece_of(c.lane >> 1 & 3, c.lane & 1);
    keys_ = pinned(row + half_ * (512 / L::kPacking) + L::piece_of(c.t(), 0) * 16);
    rotary_ = pinned(row + (1024 + half_ * 64 + c.t() * 16) / L::kPacking);
    multipliers_ = pinned(c.base + L::kFirstStage + L::kMultipliers + token * L::kMultiplierRow + block * 16);
    scores_ = pinned(c.base + L::kFirstSlot + (half_ * 8 + c.g()) * L::kScoreRow + token * 64 + c.t() * 16);
    values_ = pinned(c.base + L::kFirstSlot + L::kValues + token * 8192 + half_ * 4096 + c.lane * 16);
  }

  // `query` starts as the guess.
  ULPGATE_DEVICE void run(RawQuery<kFormat> query) {
    c_.for_each_item([&](const Item& item) {
      if (item.begin < item.end) {
        const bool is_read = query.first_row == item.first_row && query.rows == item.rows;
        attend(item, is_read ? query : RawQuery<kFormat>::read(c_, item.first_row, item.rows));
      }
      query = {};  // which frees its registers
    });
  }

 private:
  ULPGATE_DEVICE void attend(const Item& item, const RawQuery<kFormat>& query) {
    take_query(query);
    for (int left = item.end - item.begin; left > 0; left -= kTileTokens, in_.advance(), out_.advance()) {
      wait_for_slot();
      c_.loaded()[in_.slot].wait(in_.parity);
      score_tile();
      release(c_.scored()[out_.slot]);
      if (L::kIsMxfp4) release(c_.emptied()[in_.slot]);
    }
  }

  ULPGATE_DEVICE static void meet() { sync_if(true, kScoreWarpsBarrier, 256); }

  // The other formats have a slot for each stage, which is free once the stage has been loaded again.
  ULPGATE_DEVICE void wait_for_slot() const {
    if (L::kIsMxfp4) c_.freed()[out_.slot].wait(out_.parity ^ 1);
  }

  // Each warp converts two rows and writes them as mma fragments; then each reads its half of all rows.
  ULPGATE_DEVICE void take_query(RawQuery<kFormat> query) {
    const bool is_fp8 = kFormat == KvFormat::kFp8 && c_.p.q_is_fp8;
    auto& x = query.vectors;
    wait_for_slot();
    meet();  // all are done with the previous q
    ULPGATE_UNROLL for (int h = 0; h < 2; ++h) {
      ULPGATE_UNROLL for (uint4& v : x[h]) {
        if (is_fp8) v = widen_e4m3(v.x, v.y);
        if (L::kIsMxfp4) v = pair_like_e2m1(v);
      }
      if (kFormat == KvFormat::kFp8) {
        const float unscale = is_fp8 ? 1 : narrow_query(x[h]);
        if (c_.lane == 0) c_.header.score_scales[2 * c_.warp + h] = static_cast<float>(query.score_scale * unscale);
      }
    }
    const u32 area = c_.base + (L::kIsMxfp4 ? L::kFirstSlot + out_.slot * L::kSlot + L::kValues : L::kQuery);
    ULPGATE_UNROLL for (int k = 0; k < 3; ++k) {
      const u32 to = area + (k < 2 ? 9 * k + c_.g() : 9 * c_.g() + 8) * L::kQueryVector + c_.warp * 64 + c_.t() * 16;
      if (k == 2 && c_.g() >= 2) continue;
      write_shared(to, uint4{x[0][k].x, x[1][k].x, x[0][k].y, x[1][k].y});
      write_shared(to + 512, uint4{x[0][k].z, x[1][k].z, x[0][k].w, x[1][k].w});
    }
    meet();
    ULPGATE_UNROLL for (int i = 0; i < 18; ++i) {
      q_[i] = read_shared(area + (half_ * 9 + i / 2) * L::kQueryVector + i % 2 * 512 + c_.lane * 16);
    }
    if (kFormat == KvFormat::kFp8)
      scales_ = {c_.header.score_scales[2 * c_.g()], c_.header.score_scales[2 * c_.g() + 1]};
    if (L::kIsMxfp4) meet();  // before values overwrite it
  }

  ULPGATE_DEVICE void score_tile() const {
    const u32 stage = in_.slot * L::kStage;
    const uint4 multipliers = L::kIsMxfp4 ? read_transposed(multipliers_ + stage) : uint4{};
    const uint4 first = read_shared(keys_ + stage);
    const bool two_steps = L::kIsMxfp4 && c_.header.takes_two_steps[in_.slot] != 0;
    float4 s = two_steps ? products<true>(first, multipliers) : products<false>(first, multipliers);
    if (kFormat == KvFormat::kFp8) s = {s.x * scales_.x, s.y * scales_.x, s.z * scales_.y, s.w * scales_.y};
    write_shared(scores_ + out_.slot * L::kSlot, bits(s));
  }

  // Each piece is read while the one before it is multiplied. The rotary vector comes last.
  template <bool kTwoSteps>
  ULPGATE_DEVICE float4 products(uint4 piece, uint4 multipliers) const {
    const u32 stage = in_.slot * L::kStage;
    float4 chains[2] = {};
    ULPGATE_UNROLL for (int i = 0; i < kPieces; ++i) {
      const uint4 next = i + 1 < kPieces ? read_shared(keys_ + stage + L::piece_of(0, i + 1) * 16)
                                         : read_shared<16 / L::kPacking>(rotary_ + stage);
      const u32 multiplier = i == 0 ? splat_low(multipliers.x) : splat_high(multipliers.x);
      ULPGATE_UNROLL for (int j = 0; j < L::kPacking; ++j) {
        accumulate(chains, i * L::kPacking + j, widen<kTwoSteps>(piece, j, multiplier));
      }
      piece = next;
    }
    accumulate(chains, 8, widen<kTwoSteps>(piece, 0, multipliers.y));
    add(chains[0], chains[1]);
    return chains[0];
  }

  // Vector j of a piece.
  template <bool kTwoSteps>
  ULPGATE_DEVICE static uint4 widen(uint4 piece, int j, u32 multiplier) {
    if (kFormat == KvFormat::kFp8) return widen_e4m3(word(piece, 2 * j), word(piece, 2 * j + 1));
    return L::kIsMxfp4 ? widen_e2m1<kTwoSteps>(word(piece, j), multiplier) : piece;
  }

  ULPGATE_DEVICE void accumulate(float4 (&chains)[2], int u, uint4 k) const {
    if (L::kIsMxfp4 && u < 8) store_matrices(values_ + out_.slot * L::kSlot + u * 512, k);
    multiply<kFormat>(chains[0], q_[2 * u], k.x, k.y);
    multiply<kFormat>(chains[1], q_[2 * u + 1], k.z, k.w);
  }

  const Context& c_;
  int half_;
  u32 keys_ = 0;  // this lane's addresses in the first stage or slot
  u32 rotary_ = 0;
  u32 multipliers_ = 0;
  u32 scores_ = 0;
  u32 values_ = 0;
  RingPosition<L::kStages> in_;  // of stages
  RingPosition<L::kSlots> out_;
  uint4 q_[18] = {};
  float2 scales_{};
};

}  // namespace ulpgate::kernels::sm90::attention::narrow
