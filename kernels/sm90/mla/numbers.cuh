// How each cache format becomes operands of the matrix units, and the powers of two that ride along.
//
// An fp8 cache is multiplied in f16, which has a conversion instruction; the others in bf16. Scores are in log2 units.
#pragma once

#include "kernels/sm90/mla/instructions.cuh"

namespace ulpgate::kernels::sm90::attention {

// The reference moves only when a score passes it by this much, so most tiles need no shuffle and no rescaling.
inline constexpr float kLazyLog2 = 7;

// Weights are multiplied by this before they are rounded: up to the top of f16's range, or so that none exceeds 1.
template <KvFormat kFormat>
inline constexpr float kWeightScale = kFormat == KvFormat::kFp8 ? 0x1p8F : 0x1p-7F;

// MXFP4 is unpacked to its value over this, the most that keeps 0.5 * 2^-127 exact in bf16.
template <KvFormat kFormat>
inline constexpr float kValueUnit = kFormat == KvFormat::kMxfp4 ? 0x1p5F : 1;

template <KvFormat kFormat>
ULPGATE_DEVICE u32 pack_weights(float low, float high) {
  constexpr float kScale = kWeightScale<kFormat>;
  return kFormat == KvFormat::kFp8 ? to_f16x2(low * kScale, high * kScale) : to_bf16x2(low * kScale, high * kScale);
}

template <KvFormat kFormat>
ULPGATE_DEVICE float tensor_scale(const DecodeProblem& p) {
  return kFormat == KvFormat::kFp8 ? __ldg(static_cast<const float*>(p.kv_scale)) : 1;
}

// From a sum of products to a score, but for the factor that narrow_query gives.
template <KvFormat kFormat>
ULPGATE_DEVICE double score_scale(const DecodeProblem& p, bool q_is_fp8) {
  const double scale = static_cast<double>(p.log2_scale) * kValueUnit<kFormat>;
  if (kFormat != KvFormat::kFp8) return scale;
  return scale * tensor_scale<kFormat>(p) * (q_is_fp8 ? __ldg(p.q_scale) : 1);
}

// From a row's sums of weighted values to its output. The tensor's scale comes last, since it may be tiny or huge.
template <KvFormat kFormat>
struct Normalizer {
  float inverse;
  float scale;

  ULPGATE_DEVICE Normalizer(float weight_sum, float cache_scale)
      : inverse(weight_sum == 0 ? 0 : fast_reciprocal(weight_sum) * (kValueUnit<kFormat> / kWeightScale<kFormat>)),
        scale(cache_scale) {}

  ULPGATE_DEVICE float operator()(float sum) const {
    return kFormat == KvFormat::kFp8 ? sum * inverse * scale : sum * inverse;
  }
};

ULPGATE_DEVICE float log_sum_exp(float reference, float weight_sum) { return (reference + log2f(weight_sum)) * kLn2; }

// A split's sums travel as f16. This is the bits of the power of two that brings the largest of a quad's 64 to between
// 1 and 2. `sum(i)` is one of the lane's 16.
template <class Sum>
ULPGATE_DEVICE u32 unit_for_f16(Sum sum) {
  float tops[2] = {0x1p-126F, 0x1p-126F};
  ULPGATE_UNROLL for (int i = 0; i < 16; ++i) tops[i / 8] = fmaxf(tops[i / 8], fabsf(sum(i)));
  float top = fmaxf(tops[0], tops[1]);
  top = fmaxf(top, lane_xor(top, 1));
  top = fmaxf(top, lane_xor(top, 2));
  return min(bits(top) + 0x2000, 253U << 23) & 0x7F800000;  // with the carry, nothing rounds up to 2
}

// Eight of those sums.
template <class Sum>
ULPGATE_DEVICE uint4 in_f16_units(u32 unit, Sum sum) {
  const float scale = real((254U << 23) - unit);
  const auto pair = [&](int i) { return to_f16x2(sum(i) * scale, sum(i + 1) * scale); };
  return {pair(0), pair(2), pair(4), pair(6)};
}

// Takes a row of q from bf16 to f16, with its largest value moved to 2^14: exact for every value within 2^31 of that.
class Narrowing {
 public:
  ULPGATE_DEVICE void take(u32 pair) { tops_ = absmax2(tops_, pair); }

  // After kLanes neighbours have taken the whole row between them.
  template <int kLanes>
  ULPGATE_DEVICE void share() {
    tops_ = absmax2(splat_low(tops_), splat_high(tops_)) & both_halves(0x7F80);
    if constexpr (kLanes == 32) {
      tops_ = __reduce_max_sync(kAllLanes, tops_);
    } else {
      ULPGATE_UNROLL for (int mask = 1; mask < kLanes; mask *= 2) {
        tops_ = max(tops_, __shfl_xor_sync(kAllLanes, tops_, mask));
      }
    }
  }

  ULPGATE_DEVICE u32 operator()(u32 pair) const {
    pair = mul2(pair, both_halves(268 << 7) - tops_);
    return to_f16x2(low_value(pair), high_value(pair));
  }
  ULPGATE_DEVICE float undo() const { return real((tops_ << 16) - (14 << 23)); }

 private:
  u32 tops_ = both_halves(15 << 7);
};

// The same for a row that is spread over a warp. Returns what undoes the move.
template <int kVectors>
ULPGATE_DEVICE float narrow_query(uint4 (&x)[kVectors]) {
  Narrowing narrow;
  ULPGATE_UNROLL for (const uint4& v : x) narrow.take(absmax8(v));
  narrow.share<32>();
  ULPGATE_UNROLL for (uint4& v : x) v = {narrow(v.x), narrow(v.y), narrow(v.z), narrow(v.w)};
  return narrow.undo();
}

// Eight values in the order that widen_e2m1 gives them.
ULPGATE_DEVICE uint4 pair_like_e2m1(uint4 x) {
  return {permute(x.x, x.z, 0x5410), permute(x.x, x.z, 0x7632), permute(x.y, x.w, 0x5410), permute(x.y, x.w, 0x7632)};
}

// With its sign at bit 15 and its other bits at 8 to 6, an e2m1 code reads in bf16 as its value times 2^-126.
// One multiplier brings that to its value over kValueUnit for scale bytes up to 133. Larger ones need two.
inline constexpr u32 kOneStepBias = 121;

// These two take a scale byte in each half of the word.
ULPGATE_DEVICE bool needs_two_steps(u32 pair) { return ((pair + both_halves(255 - 133)) & both_halves(256)) != 0; }

template <bool kTwoSteps>
ULPGATE_DEVICE u32 multipliers_of(u32 pair) {
  return kTwoSteps ? __vmaxu2(pair << 7, both_halves(0x40)) : (pair + both_halves(kOneStepBias)) << 7;
}

// Eight e2m1 codes as bf16: word j holds values j and j + 4. `multiplier` is in both halves.
template <bool kTwoSteps>
ULPGATE_DEVICE uint4 widen_e2m1(u32 codes, u32 multiplier) {
  constexpr u32 kSigns = 0x88008800;
  const u32 low = select_bits(kSigns, codes << 8, codes << 2);
  const u32 high = select_bits(kSigns, codes, codes >> 6);
  const auto scaled = [&](u32 x) {
    x &= 0x81C081C0;
    return mul2(kTwoSteps ? mul2(x, both_halves((127 + kOneStepBias) << 7)) : x, multiplier);
  };
  return {scaled(low << 4), scaled(low), scaled(high << 4), scaled(high)};
}

}  // namespace ulpgate::kernels::sm90::attention
