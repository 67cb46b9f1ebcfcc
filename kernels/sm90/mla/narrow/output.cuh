// Stores a group's output. It is 32 pieces of 8 values a lane: piece 4 w + 2 h + i is half i of value warp w's
// dimensions, for rows 2g + h.
#pragma once

#include "kernels/sm90/mla/merged_piece.cuh"
#include "kernels/sm90/mla/narrow/layout.cuh"
#include "kernels/sm90/mla/running_row.cuh"

namespace ulpgate::kernels::sm90::attention::narrow {

// Adds up the sums of weights, which are spread over a quad.
ULPGATE_DEVICE uint4 finish_totals(uint4 totals) {
  return {totals.x, totals.y, bits(quad_sum(real(totals.z))), bits(quad_sum(real(totals.w)))};
}

// Where a lane's part of a piece starts in its row.
template <KvFormat kFormat>
ULPGATE_DEVICE u32 dimension_of(u32 value_warp, u32 half, u32 t) {
  using L = Layout<kFormat>;
  if (L::kIsMxfp4) return value_warp / 4 * 256 + 8 * L::value_vector(t, value_warp % 4 * 2) + 8 * half;
  return value_warp * 64 + half * 32 + t * 2 * L::kPacking;
}

template <KvFormat kFormat>
ULPGATE_DEVICE void store_piece(u16* out, const Piece& piece, Normalizer<kFormat> normalize) {
  u32 x[4];
  ULPGATE_UNROLL for (int j = 0; j < 4; ++j) x[j] = to_bf16x2(normalize(piece[2 * j]), normalize(piece[2 * j + 1]));
  if (kFormat == KvFormat::kMxfp4) {
    stream_out(out, uint4{x[0], x[1], x[2], x[3]});
  } else if (kFormat == KvFormat::kFp8) {
    stream_out(out, uint2{x[0], x[1]});
    stream_out(out + 16, uint2{x[2], x[3]});
  } else {
    ULPGATE_UNROLL for (int j = 0; j < 4; ++j) stream_out(out + 8 * j, x[j]);
  }
}

}  // namespace ulpgate::kernels::sm90::attention::narrow
