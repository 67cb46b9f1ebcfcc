// Stores a group's output. It is 32 pieces of 8 values a lane: piece 4 w + 2 h + i is half i of value warp w's
// dimensions, for rows 2g + h.
#pragma once

#include "kernels/sm90/mla/narrow/layout.cuh"

namespace ulpgate::kernels::sm90::attention::narrow {

struct Piece {
  float values[8];  // sums of weighted values, in order of dimension
  float reference;
  float weight_sum;
};

template <KvFormat kFormat>
ULPGATE_DEVICE void store_piece(const DecodeProblem& p, const Item& item, int index, int g, int t, const Piece& piece,
                                float cache_scale) {
  using L = Layout<kFormat>;
  const int warp = index >> 2;
  const int row = 2 * g + (index >> 1 & 1);
  const int half = index & 1;
  if (row >= item.rows) return;
  const int dim =
      L::kIsMxfp4 ? 8 * L::vector_of(warp >> 2, t, (warp & 3) * 2 + half) : warp * 64 + half * 32 + t * 2 * L::kPacking;
  u16* out = p.out + static_cast<u64>(item.first_row + row) * kValueDims + dim;
  const Normalizer<kFormat> normalize(piece.weight_sum, cache_scale);
  u32 x[4];
  ULPGATE_UNROLL for (int j = 0; j < 4; ++j) x[j] =
      to_bf16x2(normalize(piece.values[2 * j]), normalize(piece.values[2 * j + 1]));
  if (L::kIsMxfp4) {
    stream_out(out, uint4{x[0], x[1], x[2], x[3]});
  } else if (kFormat == KvFormat::kFp8) {
    stream_out(out, uint2{x[0], x[1]});
    stream_out(out + 16, uint2{x[2], x[3]});
  } else {
    ULPGATE_UNROLL for (int j = 0; j < 4; ++j) stream_out(out + 8 * j, x[j]);
  }
  if (half == 0 && p.lse != nullptr && dim == 0)
    p.lse[item.first_row + row] = log_sum_exp(piece.reference, piece.weight_sum);
}

}  // namespace ulpgate::kernels::sm90::attention::narrow
