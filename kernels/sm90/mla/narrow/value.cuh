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
    values_ = kept(kBase + (L::kIsMxfp4 ? L::kFirstSlot + in_slot : L::kFirstStage + in_stage));
    weights_ = kept(kBase + L::kFirstSlot + L::weights_of(c.g(), c.t()));
    by_dimension_ = kept(is_swapped_ ? 0x7564 : 0x3120);
  }

  ULPGATE_DEVICE void run() {
    c_.for_each_item([&](const Item& item) {
      float4 sums[8] = {};
      uint4 totals = totals_of({}, {});
      if (item.begin < item.end) {
        for (int left = item.tiles();; leave_tile()) {
          add_tile(sums);
          if (--left == 0) break;
        }
        totals = read_totals();
        leave_tile();
      }
      finish(item, sums, totals);
    });
  }

 private:
  // With MXFP4 it is the slot that comes free, and the tile that will next have it is not loaded until then.
  ULPGATE_DEVICE void leave_tile() {
    (L::kIsMxfp4 ? heir_ : tile_).announce(L::kIsMxfp4 ? L::kLoaded : L::kEmptied);
    heir_ = heir_.next();
    tile_ = tile_.next();
  }

  // A step is two strips.
  ULPGATE_DEVICE void add_tile(float4 (&sums)[8]) const {
    uint4 values[2][4];
    uint4 weights[2];
    tile_.await(L::kWeighted);
    ULPGATE_UNROLL for (int step = 0; step < 2; ++step) weights[step] =
        read_shared(weights_ + tile_.slot + step * L::kWeightStep);
    read_values(values[0], 0);
    if (kFormat == KvFormat::kFp8) read_values(values[1], 1);
    if (any_lane((weights[0].x & kMovedBit) != 0)) follow_references(sums, weights[0].x);
    if (kFormat != KvFormat::kFp8) read_values(values[1], 1);  // any sooner, they would not fit
    ULPGATE_UNROLL for (int i = 0; i < 16; ++i) {
      const uint4 x = values[i / 8][i % 8 / 2];
      multiply<kFormat>(sums[i % 8], weights[i / 8], word(x, i % 2 * 2), word(x, i % 2 * 2 + 1));
    }
  }

  // Each pair of words is the operand for one of the sums.
  ULPGATE_DEVICE void read_values(uint4 (&values)[4], int step) const {
    const u32 from = values_ + (L::kIsMxfp4 ? tile_.slot + step * 16384 : tile_.stage + step * 2 * L::kRow);
    ULPGATE_UNROLL for (int i = 0; i < (kFormat == KvFormat::kFp8 ? 2 : 4); ++i) {
      const uint4 x = read_transposed(from + i * (L::kIsMxfp4 ? 256 : 32));
      if constexpr (kFormat == KvFormat::kFp8) {  // a word is two dimensions of two tokens
        ULPGATE_UNROLL for (int j = 0; j < 4; j += 2) {
          const uint2 low = widen_e4m3(permute(word(x, j), word(x, 2 - j), by_dimension_));
          const uint2 high = widen_e4m3(permute(word(x, j + 1), word(x, 3 - j), by_dimension_));
          values[2 * i + j / 2] = {low.x, high.x, low.y, high.y};
        }
      } else {
        values[i] = is_swapped_ ? uint4{x.z, x.w, x.x, x.y} : x;
      }
    }
  }

  ULPGATE_DEVICE void follow_references(float4 (&sums)[8], u32& first_weights) const {
    uint4 factors = bits(float4{1, 1, 0, 0});
    if ((first_weights & kMovedBit) != 0) factors = read_shared<8>((weights_ + tile_.slot) ^ L::kToFactors);
    first_weights &= ~kMovedBit;
    rescale(sums, real(factors.x), real(factors.y));
  }

  // After an item's last tile. The sums of weights are still spread over t.
  ULPGATE_DEVICE uint4 read_totals() const {
    float4 totals{0, 0, -0.F, -0.F};
    ULPGATE_UNROLL for (int strip = 0; strip < 4; ++strip) {  // in any order
      const uint4 x = read_shared(((weights_ + tile_.slot) ^ strip * 64) + L::kScoreHalf);
      totals = {real(x.x), real(x.y), totals.z + real(x.z), totals.w + real(x.w)};
    }
    return bits(totals);
  }

  // Stores a whole sequence's result, or publishes a split's.
  ULPGATE_DEVICE void finish(const Item& item, const float4 (&sums)[8], uint4 totals) const {
    constexpr int kPacking = L::kPacking;
    Piece pieces[2][2];  // by row, then by half
    ULPGATE_UNROLL for (int i = 0; i < 32; ++i) {
      const int x = i % 16;
      pieces[i / 16][x / 8][x % 8] =
          element(sums[x / (2 * kPacking) * kPacking + x % kPacking], i / 16 * 2 + x / kPacking % 2);
    }
    if (item.splits > 1) {
      publish(c_, item, pieces, totals);
    } else {
      store(item, pieces, finish_totals(totals));
    }
  }

  ULPGATE_DEVICE void store(const Item& item, const Piece (&pieces)[2][2], uint4 totals) const {
    const int row = 2 * c_.g();
    u16* out =
        c_.p.out + u64{static_cast<u32>(item.first_row + row)} * kValueDims + dimension_of<kFormat>(c_.warp, 0, c_.t());
    ULPGATE_UNROLL for (int h = 0; h < 2; ++h) {
      if (row + h >= item.rows) continue;
      const Normalizer<kFormat> normalize(real(word(totals, 2 + h)), c_.header.cache_scale);
      store_piece(out + h * kValueDims, pieces[h][0], normalize);
      store_piece(out + h * kValueDims + dimension_of<kFormat>(0, 1, 0), pieces[h][1], normalize);
    }
    const int h = c_.t();
    if (c_.p.lse != nullptr && c_.warp == 0 && h < 2 && row + h < item.rows) {
      c_.p.lse[item.first_row + row + h] =
          log_sum_exp(real(h == 0 ? totals.x : totals.y), real(h == 0 ? totals.z : totals.w));
    }
  }

  const Context& c_;
  bool is_swapped_;
  u32 values_ = 0;  // this lane's addresses in the first stage or slot
  u32 weights_ = 0;
  u32 by_dimension_ = 0;
  Tile<kFormat> tile_;
  Tile<kFormat> heir_ = Tile<kFormat>::numbered(L::kSlots);  // of its slot
};

}  // namespace ulpgate::kernels::sm90::attention::narrow
