// q on its way from memory to the score warps.
#pragma once

#include "kernels/sm90/mla/narrow/layout.cuh"

namespace ulpgate::kernels::sm90::attention::narrow {

// A score warp's two rows of a group's q, as they lie in memory. Of a lane's three vectors of a row, 0 and 1 are from
// the halves of the value, and 2 from the rotary part. Rows past the group's are zero.
template <KvFormat kFormat>
struct RawQuery {
  int32_t first_row = 0;
  int32_t rows = 0;
  uint4 vectors[2][3] = {};
  double score_scale = 0;

  ULPGATE_DEVICE static RawQuery read(const Context& c, int32_t first_row, int32_t rows) {
    RawQuery query{first_row, rows};
    if (kFormat == KvFormat::kFp8 && c.p.q_is_fp8) {
      query.read_vectors<8>(c);
    } else {
      query.read_vectors<16>(c);
    }
    query.score_scale = attention::score_scale<kFormat>(c.p);
    return query;
  }

  // The rows that the block is likely to need first. Read before the schedule is known, they do not queue behind tiles.
  ULPGATE_DEVICE static RawQuery guess(const Context& c) {
    const int32_t sequence_rows = c.p.q_len * c.p.heads;
    const int32_t rows = min(sequence_rows - c.seat.group * kRows, kRows);
    const u64 first_row = (u64{c.p.sequence_step} * c.seat.team >> 16) * sequence_rows + c.seat.group * kRows;
    return read(c, static_cast<int32_t>(first_row), first_row + rows <= static_cast<u64>(c.p.query_rows) ? rows : 0);
  }

  template <int kVectorBytes>
  ULPGATE_DEVICE void read_vectors(const Context& c) {
    using L = Layout<kFormat>;
    const Reader reader(true);
    ULPGATE_UNROLL for (int h = 0; h < 2; ++h) {
      const int row = 2 * c.warp + h;
      const u8* from = c.p.q + static_cast<u64>(first_row + row) * (kKeyDims / 8 * kVectorBytes);
      ULPGATE_UNROLL for (int k = 0; k < 3; ++k) {
        const int vector = k < 2 ? L::vector_of(k, c.t(), c.g() & 7) : L::vector_of(c.g(), c.t(), 8);
        if (row < rows && (k < 2 || c.g() < 2)) vectors[h][k] = reader.read<kVectorBytes>(from + vector * kVectorBytes);
      }
    }
  }
};

}  // namespace ulpgate::kernels::sm90::attention::narrow
