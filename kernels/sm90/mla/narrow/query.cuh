// q on its way from memory to the score warps' registers. It passes through shared memory as mma fragments.
#pragma once

#include "kernels/sm90/mla/narrow/layout.cuh"

namespace ulpgate::kernels::sm90::attention::narrow {

// An item of no tokens and no sequence, with the rows that the block would need first if all lengths were equal.
ULPGATE_DEVICE Item guess_rows(const Context& c) {
  const u32 sequence_rows = c.p.q_len * c.p.heads;
  const u32 skipped = c.seat.group * kRows;
  const u32 first_row =
      static_cast<u32>(u64{c.p.sequence_step} * static_cast<u32>(c.seat.team) >> 16) * sequence_rows + skipped;
  Item item{};
  item.first_row = static_cast<int32_t>(first_row & INT32_MAX);
  item.rows = min(min(static_cast<int32_t>(sequence_rows - skipped), kRows), c.p.query_rows - item.first_row);
  item.sequence = -1;
  return item;
}

// A score warp converts two rows, and writes them at `area`. Rows past the item's repeat its last. Of a lane's three
// vectors of a row, 0 and 1 are from the halves of the value, and 2 from the rotary part.
template <KvFormat kFormat, bool kIsFp8Query>
class QueryRows {
  using L = Layout<kFormat>;
  static constexpr int kVectorBytes = kIsFp8Query ? 8 : 16;

 public:
  QueryRows() = default;
  ULPGATE_DEVICE QueryRows(const Context& c, const Item& item) {
    if (item.rows <= 0) return;
    const Reader reader(true);
    ULPGATE_UNROLL for (int h = 0; h < 2; ++h) {
      const u32 row = item.first_row + min(2 * c.warp + h, item.rows - 1);
      const u8* from = c.p.q + u64{row} * (kKeyDims / 8 * kVectorBytes);
      const u8* value = from + L::value_vector(c.t(), c.g()) * kVectorBytes;
      vectors_[h][0] = reader.read<kVectorBytes>(value);
      vectors_[h][1] = reader.read<kVectorBytes>(value + 32 * kVectorBytes);
      vectors_[h][2] = reader.read<kVectorBytes>(from + (64 + c.lane % 8) * kVectorBytes);
    }
    scale_ = score_scale<kFormat>(c.p, kIsFp8Query);
  }

  ULPGATE_DEVICE void write(const Context& c, u32 area) {
    auto& x = vectors_;
    ULPGATE_UNROLL for (int h = 0; h < 2; ++h) {
      ULPGATE_UNROLL for (uint4& v : x[h]) {
        if (kIsFp8Query) v = widen_e4m3(v.x, v.y);
        if (L::kIsMxfp4) v = pair_like_e2m1(v);
      }
      if (kFormat == KvFormat::kFp8) {
        const float unscale = kIsFp8Query ? 1 : narrow_query(x[h]);
        if (c.lane == 0) c.header.score_scales[2 * c.warp + h] = static_cast<float>(scale_ * unscale);
      }
    }
    ULPGATE_UNROLL for (int k = 0; k < 3; ++k) {
      const u32 to = area + (k < 2 ? 9 * k + c.g() : 9 * c.g() + 8) * L::kQueryVector + c.warp * 64 + c.t() * 16;
      if (k == 2 && c.g() >= 2) continue;
      write_shared(to, uint4{x[0][k].x, x[1][k].x, x[0][k].y, x[1][k].y});
      write_shared(to + 512, uint4{x[0][k].z, x[1][k].z, x[0][k].w, x[1][k].w});
    }
  }

 private:
  uint4 vectors_[2][3] = {};
  double scale_ = 0;
};

}  // namespace ulpgate::kernels::sm90::attention::narrow
