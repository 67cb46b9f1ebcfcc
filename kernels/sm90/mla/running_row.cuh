// The online softmax of one row, as one lane sees it.
#pragma once

#include "kernels/sm90/mla/numbers.cuh"

namespace ulpgate::kernels::sm90::attention {

// The product is rounded here. Fused into the subtraction that follows, it would leave the largest score less itself
// as its own rounding error, which for a huge score overflows the weight.
ULPGATE_DEVICE float score_of(float sum, float scale) { return __fmul_rn(sum, scale); }

struct RunningRow {
  int visible = 0;             // tokens from the present tile on
  float reference = kNoScore;  // the row's
  float sum = 0;               // of this lane's weights

  template <int kScores>
  ULPGATE_DEVICE static float largest(const float (&scores)[kScores]) {
    float top = scores[0];
    ULPGATE_UNROLL for (int i = 1; i < kScores; ++i) top = fmaxf(top, scores[i]);
    return top;
  }

  // If any lane of the warp says so, all call mask_and_raise.
  template <int kScores>
  ULPGATE_DEVICE bool needs_care(const float (&scores)[kScores]) const {
    return largest(scores) - reference > kLazyLog2 || visible < kTileTokens;
  }

  // kLanes neighbours share the row. Score i is of token `token_of(i)` of the tile.
  template <int kLanes, int kScores, class TokenOf>
  ULPGATE_DEVICE void mask_and_raise(float (&scores)[kScores], TokenOf token_of) {
    ULPGATE_UNROLL for (int i = 0; i < kScores; ++i) {
      if (token_of(i) >= visible) scores[i] = -INFINITY;
    }
    float top = fmaxf(largest(scores), reference);
    ULPGATE_UNROLL for (int mask = 1; mask < kLanes; mask *= 2) top = fmaxf(top, lane_xor(top, mask));
    sum *= exp2_flushed(reference - top);
    reference = top;
  }

  // The weights of scores `first` and the next, as an operand.
  template <KvFormat kFormat, int kScores>
  ULPGATE_DEVICE u32 weigh(const float (&scores)[kScores], int first) {
    const float low = exp2_flushed(scores[first] - reference);
    const float high = exp2_flushed(scores[first + 1] - reference);
    sum += low + high;
    return pack_weights<kFormat>(low, high);
  }
};

// Two rows' references, then their sums of weights, as the softmax passes them on.
ULPGATE_DEVICE uint4 totals_of(const RunningRow& first, const RunningRow& second) {
  return bits(float4{first.reference, second.reference, first.sum, second.sum});
}

// Brings fragments of weighted values from the references in `old` to those in `now`. By a whole warp.
template <int kFragments>
ULPGATE_DEVICE void follow_references(float4 (&sums)[kFragments], uint4 old, uint4 now, bool is_first_tile) {
  if (!any_lane(!is_first_tile && (now.x != old.x || now.y != old.y))) return;
  const float first = exp2_flushed(real(old.x) - real(now.x));
  const float second = exp2_flushed(real(old.y) - real(now.y));
  ULPGATE_UNROLL for (float4& s : sums) s = {s.x * first, s.y * first, s.z * second, s.w * second};
}

ULPGATE_DEVICE float quad_sum(float x) {
  x += lane_xor(x, 1);
  return x + lane_xor(x, 2);
}

}  // namespace ulpgate::kernels::sm90::attention
