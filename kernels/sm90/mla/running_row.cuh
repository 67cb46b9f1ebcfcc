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

  // kLanes neighbours share the row. Score i is of token `token_of(i)` of the tile. Returns the factor that
  // brings earlier sums to the new reference.
  template <int kLanes, int kScores, class TokenOf>
  ULPGATE_DEVICE float mask_and_raise(float (&scores)[kScores], TokenOf token_of) {
    ULPGATE_UNROLL for (int i = 0; i < kScores; ++i) {
      if (token_of(i) >= visible) scores[i] = -INFINITY;
    }
    float top = fmaxf(largest(scores), reference);
    ULPGATE_UNROLL for (int mask = 1; mask < kLanes; mask *= 2) top = fmaxf(top, lane_xor(top, mask));
    const float factor = fast_exp2(reference - top);
    sum *= factor;
    reference = top;
    return factor;
  }

  // The weights of scores `first` and the next, as an operand.
  template <KvFormat kFormat, int kScores>
  ULPGATE_DEVICE u32 weigh(const float (&scores)[kScores], int first) {
    const float low = fast_exp2(scores[first] - reference);
    const float high = fast_exp2(scores[first + 1] - reference);
    sum += low + high;
    return pack_weights<kFormat>(low, high);
  }
};

// If any lane of the warp says so, all call mask_and_raise.
template <int kScores>
ULPGATE_DEVICE bool needs_care(const RunningRow& first, const float (&first_scores)[kScores], const RunningRow& second,
                               const float (&second_scores)[kScores]) {
  const float rise =
      fmaxf(RunningRow::largest(first_scores) - first.reference, RunningRow::largest(second_scores) - second.reference);
  return rise > kLazyLog2 || min(first.visible, second.visible) < kTileTokens;
}

// Two rows' references, then their sums of weights, as the softmax passes them on.
ULPGATE_DEVICE uint4 totals_of(const RunningRow& first, const RunningRow& second) {
  return bits(float4{first.reference, second.reference, first.sum, second.sum});
}

template <int kFragments>
ULPGATE_DEVICE void rescale(float4 (&sums)[kFragments], float first_row, float second_row) {
  ULPGATE_UNROLL for (float4& s : sums) s = {s.x * first_row, s.y * first_row, s.z * second_row, s.w * second_row};
}

// Brings fragments of weighted values from the references in `old` to those in `now`. By a whole warp.
template <int kFragments>
ULPGATE_DEVICE void follow_references(float4 (&sums)[kFragments], uint4 old, uint4 now, bool is_first_tile) {
  if (!any_lane(!is_first_tile && (now.x != old.x || now.y != old.y))) return;
  rescale(sums, fast_exp2(real(old.x) - real(now.x)), fast_exp2(real(old.y) - real(now.y)));
}

ULPGATE_DEVICE float quad_sum(float x) {
  x += lane_xor(x, 1);
  return x + lane_xor(x, 2);
}

}  // namespace ulpgate::kernels::sm90::attention
