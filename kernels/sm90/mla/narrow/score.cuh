// The score warps: S = Q K^T. Each holds half of Q's dimensions in registers, and takes one strip of every tile.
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

template <KvFormat kFormat, bool kIsFp8Query>
class Scorer {
  using L = Layout<kFormat>;
  using Query = QueryRows<kFormat, kIsFp8Query>;
  static constexpr int kPieces = 8 / L::kPacking;  // of 16 bytes, for a lane's eight vectors
  static constexpr int kPiecesAhead = 3;
  static constexpr int kOpeningVector = 7;  // before which MXFP4 opens the next tile

 public:
  ULPGATE_DEVICE explicit Scorer(const Context& c) : c_(c), half_(c.warp >> 2) {
    const int strip = c.warp & 3;
    const int token = L::token_of(strip, c.g());
    const u32 stage = kBase + L::kFirstStage;
    keys_ = kept(stage + L::row_of(token) + half_ * (512 / L::kPacking) + L::piece_of(c.t(), 0) * 16);
    rotary_ = kept(stage + L::row_of(token) + (1024 + half_ * 64 + c.t() * 16) / L::kPacking);
    multipliers_ = kept(stage + L::kMultipliers + (half_ * kTileTokens + token) * 16 + c.t() * 4);
    rotary_multiplier_ = kept(stage + L::kRotaryMultipliers + token * 8 + half_ * 4);
    scores_ = kept(kBase + L::kFirstSlot + half_ * L::kScoreHalf + L::scores_of(c.g(), strip, c.t()));
    values_ = kept(kBase + L::kFirstSlot + L::kValues + strip * 8192 + half_ * 4096 + c.lane * 16);
  }

  // The guessed rows go to the registers while the schedule is still being found.
  ULPGATE_DEVICE void run(Item item, Query query) {
    while (true) {
      take_query(query, item.sequence < 0);
      const Item taken = item;
      do {
        if (item.sequence < 0) {
          sync_if(true, kScoreSetUpBarrier, 640);
          item = c_.header.stretch.first;
          continue;
        }
        if (item.begin < item.end) score_tiles(item.tiles());
        if (!c_.advance(item)) return;
      } while (item.begin == item.end || (item.first_row == taken.first_row && item.rows == taken.rows));
      query = Query(c_, item);
    }
  }

 private:
  ULPGATE_DEVICE static void meet() { sync_if(true, kScoreWarpsBarrier, 256); }

  // Each warp writes two rows; then each reads its half of all rows.
  ULPGATE_DEVICE void take_query(Query& own, bool is_guess) {
    if (L::kIsMxfp4 && !is_guess) tile_.await(L::kLoaded);  // and so its slot is free
    const u32 area = kBase + (L::kIsMxfp4 ? L::kFirstSlot + tile_.slot + L::kValues : L::kQuery);
    own.write(c_, area);
    meet();
    ULPGATE_UNROLL for (int i = 0; i < 18; ++i) {
      q_[i] = read_shared(area + (half_ * 9 + i / 2) * L::kQueryVector + i % 2 * 512 + c_.lane * 16);
    }
    if (kFormat == KvFormat::kFp8)
      scales_ = {c_.header.score_scales[2 * c_.g()], c_.header.score_scales[2 * c_.g() + 1]};
    if (!is_guess) meet();  // before values or the next q overwrite it
  }

  // What a lane needs to begin a tile.
  struct Opening {
    uint4 piece;
    uint4 rotary;
    uint2 multipliers;

    ULPGATE_DEVICE bool takes_two_steps() const { return L::kIsMxfp4 && any_lane((multipliers.y & kTwoStepsBit) != 0); }
  };

  ULPGATE_DEVICE Opening open(Tile<kFormat> tile) const {
    const u32 stage = tile.stage;
    tile.await(L::kLoaded);
    Opening opening{read_shared(keys_ + stage), read_shared<16 / L::kPacking>(rotary_ + stage)};
    if (L::kIsMxfp4) {
      opening.multipliers = {read_shared<4>(multipliers_ + stage).x, read_shared<4>(rotary_multiplier_ + stage).x};
    }
    return opening;
  }

  // With MXFP4 these warps set the pace, so they open the next tile in the middle of this one. The
  // usual tile has a loop of its own, with no branch on its scales.
  ULPGATE_DEVICE void score_tiles(int left) {
    Opening opening = open(tile_);
    do {
      if (opening.takes_two_steps()) {
        score_tile<true>(opening, --left > 0);
        continue;
      }
      do score_tile<false>(opening, --left > 0);
      while (left > 0 && !opening.takes_two_steps());
    } while (left > 0);
  }

  template <bool kTwoSteps>
  ULPGATE_DEVICE void score_tile(Opening& opening, bool has_next) {
    const Tile<kFormat> next = tile_.next();
    float4 s = products<kTwoSteps>(opening, has_next ? next : tile_);
    if (kFormat == KvFormat::kFp8) s = {s.x * scales_.x, s.y * scales_.x, s.z * scales_.y, s.w * scales_.y};
    write_shared(scores_ + tile_.slot, bits(s));
    tile_.announce(L::kScored);
    tile_ = next;
    if (!L::kIsMxfp4 && has_next) opening = open(tile_);
  }

  // Pieces are read while earlier ones are multiplied.
  template <bool kTwoSteps>
  ULPGATE_DEVICE float4 products(Opening& opening, Tile<kFormat> next) const {
    const u32 multipliers = opening.multipliers.x;
    uint4 pieces[kPieces] = {opening.piece};
    const auto read_piece = [&](int i) {
      if (i < kPieces) pieces[i] = read_shared(keys_ + tile_.stage + L::piece_of(0, i) * 16);
    };
    ULPGATE_UNROLL for (int i = 1; i < kPiecesAhead; ++i) read_piece(i);
    float4 chains[2] = {};
    ULPGATE_UNROLL for (int i = 0; i < kPieces; ++i) {
      read_piece(i + kPiecesAhead);
      if (i == 0) accumulate(chains, 8, widen<kTwoSteps>(opening.rotary, 0, splat_low(opening.multipliers.y)));
      const u32 multiplier = i == 0 ? splat_low(multipliers) : splat_high(multipliers);
      ULPGATE_UNROLL for (int j = 0; j < L::kPacking; ++j) {
        if (L::kIsMxfp4 && i * L::kPacking + j == kOpeningVector) opening = open(next);
        accumulate(chains, i * L::kPacking + j, widen<kTwoSteps>(pieces[i], j, multiplier));
      }
    }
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
    if (L::kIsMxfp4 && u < 8) store_matrices(values_ + tile_.slot + u * 512, k);
    multiply<kFormat>(chains[0], q_[2 * u], k.x, k.y);
    multiply<kFormat>(chains[1], q_[2 * u + 1], k.z, k.w);
  }

  const Context& c_;
  int half_;
  u32 keys_ = 0;  // this lane's addresses in the first stage or slot
  u32 rotary_ = 0;
  u32 multipliers_ = 0;
  u32 rotary_multiplier_ = 0;
  u32 scores_ = 0;
  u32 values_ = 0;
  Tile<kFormat> tile_;
  uint4 q_[18] = {};
  float2 scales_{};
};

}  // namespace ulpgate::kernels::sm90::attention::narrow
