// The sum over splits of a lane's eight dimensions of a row.
#pragma once

#include "kernels/sm90/mla/numbers.cuh"

namespace ulpgate::kernels::sm90::attention {

using Piece = float[8];  // sums of weighted values, in order of dimension

// What a split says of a row, beside its sums in f16.
struct SplitTotals {
  float reference = kNoScore;
  float weight_sum = 0;
  float unit = 0;  // of the f16 values
};

// `piece` += `factor` times eight f16 values. `piece(i)` is a reference.
template <class Sum>
ULPGATE_DEVICE void add_f16(Sum piece, float factor, uint4 values) {
  ULPGATE_UNROLL for (int j = 0; j < 4; ++j) {
    const float2 pair = from_f16x2(word(values, j));
    piece(2 * j) += factor * pair.x;
    piece(2 * j + 1) += factor * pair.y;
  }
}

struct MergedPiece {
  Piece piece = {};
  float reference = kNoScore;
  float weight_sum = 0;

  ULPGATE_DEVICE void raise_to(float top) {
    const float keep = fast_exp2(reference - top);
    reference = top;
    weight_sum *= keep;
    ULPGATE_UNROLL for (float& sum : piece) sum *= keep;
  }

  // The reference must have been raised to the split's.
  ULPGATE_DEVICE void add(uint4 values, SplitTotals split) {
    const float weight = fast_exp2(split.reference - reference);
    weight_sum += weight * split.weight_sum;
    add_f16([&](int i) -> float& { return piece[i]; }, weight* split.unit, values);
  }
};

}  // namespace ulpgate::kernels::sm90::attention
