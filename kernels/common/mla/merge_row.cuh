// The merge of a row's splits in f32, by their log-sum-exps. A thread owns four dimensions.
#pragma once

#include "kernels/common/mla/schedule.hpp"
#include "kernels/common/target.cuh"

namespace ulpgate::kernels::mla {

inline constexpr int kRowThreads = kValueDims / 4;
inline constexpr int kSplitsInFlight = 8;

ULPGATE_DEVICE float weight_of(float lse, float top) { return exp2f((lse - top) * static_cast<float>(kLog2E)); }

// `row_of(split)` indexes the rows of `partial_out` and `partial_lse`. `out` and `lse` are those of the merged row.
template <class RowOf>
ULPGATE_DEVICE void merge_row(const float* partial_out, const float* partial_lse, int splits, RowOf row_of, u16* out,
                              float* lse) {
  const u32 dim = threadIdx.x * 4;
  float top = kNoScore;
  float weight_sum = 0;
  float sums[4] = {};
  for (int first = 0; first < splits; first += kSplitsInFlight) {
    u64 rows[kSplitsInFlight];
    ULPGATE_UNROLL for (int i = 0; i < kSplitsInFlight; ++i) rows[i] = row_of(lesser(first + i, splits - 1));
    float lses[kSplitsInFlight];
    float4 values[kSplitsInFlight] = {};
    ULPGATE_UNROLL for (int i = 0; i < kSplitsInFlight; ++i) {
      lses[i] = -INFINITY;
      if (first + i >= splits) continue;
      lses[i] = partial_lse[rows[i]];
      values[i] = *reinterpret_cast<const float4*>(partial_out + rows[i] * kValueDims + dim);
    }
    const float old_top = top;
    ULPGATE_UNROLL for (const float split_lse : lses) top = fmaxf(top, split_lse);
    const float keep = weight_of(old_top, top);
    weight_sum *= keep;
    ULPGATE_UNROLL for (float& sum : sums) sum *= keep;
    ULPGATE_UNROLL for (int i = 0; i < kSplitsInFlight; ++i) {
      const float weight = weight_of(lses[i], top);
      const float value[4] = {values[i].x, values[i].y, values[i].z, values[i].w};
      weight_sum += weight;
      // An empty split's values are not trusted to be finite.
      ULPGATE_UNROLL for (int j = 0; j < 4; ++j) sums[j] = weight == 0 ? sums[j] : fmaf(weight, value[j], sums[j]);
    }
  }
  const float inverse = weight_sum == 0 ? 0 : 1 / weight_sum;
  *reinterpret_cast<uint2*>(out + dim) = {to_bf16x2(sums[0] * inverse, sums[1] * inverse),
                                          to_bf16x2(sums[2] * inverse, sums[3] * inverse)};
  if (dim == 0 && lse != nullptr) *lse = top + log2f(weight_sum) * kLn2;
}

}  // namespace ulpgate::kernels::mla
