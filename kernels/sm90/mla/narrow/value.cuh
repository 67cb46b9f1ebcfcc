// The value warps: O += P V. Each owns 64 dimensions.
#pragma once

#include "kernels/sm90/mla/narrow/mail.cuh"
#include "kernels/sm90/mla/narrow/score.cuh"
#include "kernels/sm90/mla/running_row.cuh"

namespace ulpgate::kernels::sm90::attention::narrow {

template <KvFormat kFormat>
class Accumulator {
  using L = Layout<kFormat>;

 public:
  ULPGATE_DEVICE explicit Accumulator(const Context& c) : c_(c), is_swapped_(!L::kIsMxfp4 && c.t() >= 2) {
    const int chunk = c.lane & 7;
    const int token = c.lane >> 3 & 1;
    const int column = c.lane >> 4;
    // Chunks c and c + 4 start in the same banks, so the last four read their two columns in the other order.
    const u32 in_stage =
        chunk * L::kChunk + token * L::kRow + c.warp * (128 / L::kPacking) + (column ^ chunk >> 2) * 16;
    const u32 in_slot = L::kValues + token * 8192 + c.warp * 1024 + column * 128 + chunk * 16;
    values_ = pinned(c.base + (L::kIsMxfp4 ? L::kFirstSlot + in_slot : L::kFirstStage + in_stage));
    weights_ = pinned(c.base + L::kFirstSlot + L::kWeights + c.lane * 16);
    totals_ = pinned(c.base + L::kFirstSlot + c.g() * L::kScoreRow + c.t() * 16);
    by_dimension_ = pinned(is_swapped_ ? 0x7564 : 0x3120);
  }

  ULPGATE_DEVICE void run(float cache_scale) {
    c_.for_each_item([&](const Item& item) {
      float4 sums[8] = {};
      uint4 totals = totals_of({}, {});
      for (int token = item.begin; token < item.end; token += kTileTokens, ring_.advance()) {
        c_.weighted()[ring_.slot].wait(ring_.parity);
        const uint4 now = read_shared(totals_ + ring_.slot * L::kSlot);
        follow_references(sums, totals, now, token == item.begin);
        totals = now;
        add_tokens(sums, 0);
        add_tokens(sums, 1);
        release((L::kIsMxfp4 ? c_.freed() : c_.emptied())[ring_.slot]);
      }
      finish(item, sums, totals, cache_scale);
    });
  }

 private:
  // Sixteen tokens: 2 `step` and the next of every chunk.
  ULPGATE_DEVICE void add_tokens(float4 (&sums)[8], int step) const {
    const uint4 weights = read_shared(weights_ + ring_.slot * L::kSlot + step * L::kWeightStep);
    const u32 from =
        values_ + (L::kIsMxfp4 ? ring_.slot * L::kSlot + step * 16384 : ring_.slot * L::kStage + step * 2 * L::kRow);
    ULPGATE_UNROLL for (int i = 0; i < (kFormat == KvFormat::kFp8 ? 2 : 4); ++i) {
      const uint4 x = read_transposed(from + i * (L::kIsMxfp4 ? 256 : 32));
      ULPGATE_UNROLL for (int j = 0; j < 4; j += 2) {
        if constexpr (kFormat == KvFormat::kFp8) {  // a word is two dimensions of two tokens
          const uint2 low = widen_e4m3(permute(word(x, j), word(x, 2 - j), by_dimension_));
          const uint2 high = widen_e4m3(permute(word(x, j + 1), word(x, 3 - j), by_dimension_));
          multiply<kFormat>(sums[4 * i + j], weights, low.x, high.x);
          multiply<kFormat>(sums[4 * i + j + 1], weights, low.y, high.y);
        } else {
          multiply<kFormat>(sums[2 * i + j / 2], weights, is_swapped_ ? word(x, 2 - j) : word(x, j),
                            is_swapped_ ? word(x, 3 - j) : word(x, j + 1));
        }
      }
    }
  }

  // Stores a whole sequence's result, or publishes a split's.
  ULPGATE_DEVICE void finish(const Item& item, const float4 (&sums)[8], uint4 totals, float cache_scale) const {
    constexpr int kPacking = L::kPacking;
    Piece pieces[4];
    ULPGATE_UNROLL for (int h = 0; h < 2; ++h) {
      const float weight_sum = quad_sum(real(word(totals, 2 + h)));
      ULPGATE_UNROLL for (int x = 0; x < 16; ++x) {
        Piece& piece = pieces[2 * h + x / 8];
        piece.values[x % 8] = element(sums[x / (2 * kPacking) * kPacking + x % kPacking], 2 * h + x / kPacking % 2);
        piece.reference = real(word(totals, h));
        piece.weight_sum = weight_sum;
      }
    }
    if (item.splits == 1) {
      ULPGATE_UNROLL for (int i = 0; i < 4; ++i)
          store_piece<kFormat>(c_.p, item, 4 * c_.warp + i, c_.g(), c_.t(), pieces[i], cache_scale);
    } else {
      uint4* box = mailbox(c_.p, slot_of(c_, item, item.split));
      ULPGATE_UNROLL for (int i = 0; i < 4; i += 2) publish(c_, box, 4 * c_.warp + i, pieces[i], pieces[i + 1]);
    }
  }

  const Context& c_;
  bool is_swapped_;
  u32 values_ = 0;  // this lane's addresses in the first stage or slot
  u32 weights_ = 0;
  u32 totals_ = 0;
  u32 by_dimension_ = 0;
  RingPosition<L::kSlots> ring_;
};

}  // namespace ulpgate::kernels::sm90::attention::narrow
