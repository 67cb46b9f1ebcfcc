// Both operands as exact bf16 values with their scales folded in, so that one f32 accumulation serves any spread.
//
// An e2m1 code dropped into a bf16 is worth 2^-126 of its value, and no bf16 factor can undo that for scales above 2.
// So weights stay at 2^-62 of their value, activations are raised by 2^56, and the result by 2^6.
// Both operands pair element i of each 8 with element i + 4, which is the order that unpacking gives.
//
// What does not fit becomes Inf or NaN, and so does every sum that it enters; output.cuh then sums those again in f64.
// That is: nonzero weights with a scale byte outside 64 to 190, activations from about 2^66, and all NaN and Inf.
#pragma once

#include "kernels/sm90/gemm/problem.cuh"
#include "kernels/sm90/ptx/bf16x2.cuh"

namespace ulpgate::kernels::sm90 {

inline constexpr float kResultFactor = 64;

// Eight codes to four bf16 pairs in 15 instructions. The sign goes to bit 15 and the rest to bits 8 to 6.
ULPGATE_DEVICE uint4 unpack(u32 codes, u32 factor) {
  constexpr u32 kSigns = both_halves(0x8800);
  constexpr u32 kKeep = both_halves(0x81C0);
  const u32 low = select_bits(kSigns, codes << 8, codes << 2);
  const u32 high = select_bits(kSigns, codes, codes >> 6);
  return {mul2(low << 4 & kKeep, factor), mul2(low & kKeep, factor), mul2(high << 4 & kKeep, factor),
          mul2(high & kKeep, factor)};
}

// Scale bytes, one in each half, to the factors 2^(s - 63); or to Inf where s is outside 64 to 190.
ULPGATE_DEVICE u32 weight_factors(u32 scales) {
  return __viaddmin_u16x2(scales, both_halves(0x10000 - 64), both_halves(127)) * 128 + both_halves(0x4000);
}

ULPGATE_DEVICE bool has_infinite_factor(u32 factors) {
  return ((factors + both_halves(0x80)) & both_halves(0x8000)) != 0;
}

// Zero blocks usually have scale byte 0, and padded or pruned weights are full of them. They stay on the fast path.
// `first` and `second` are the OR of the codes that each half's factor will scale.
ULPGATE_DEVICE u32 spare_zero_blocks(u32 factors, u32 scales, u32 first, u32 second) {
  constexpr u32 kMagnitudes = 0x77777777;
  if ((first & kMagnitudes) == 0 && (scales & 0xFFFF) != 255) factors &= 0xFFFF0000;
  if ((second & kMagnitudes) == 0 && scales >> 16 != 255) factors &= 0x0000FFFF;
  return factors;
}

ULPGATE_DEVICE u32 word_of(uint4 codes, u32 index) {
  const u32 words[4] = {codes.x, codes.y, codes.z, codes.w};
  return words[index];
}

// The factors for a lane's whole MX block of each of two rows. All lanes call it. Unless `is_inside()`, the codes are
// zero and the scales are padding, which may hold anything.
template <class IsInside>
ULPGATE_DEVICE u32 chunk_factors(u32 scales, const uint4 (&codes)[2], IsInside is_inside) {
  const u32 factors = weight_factors(scales);
  if (__builtin_expect(!__any_sync(kAllLanes, has_infinite_factor(factors)), 1)) return factors;
  const auto any_bits = [](uint4 words) { return words.x | words.y | words.z | words.w; };
  return spare_zero_blocks(factors, is_inside() ? scales : 0, any_bits(codes[0]), any_bits(codes[1]));
}

// The weight operands of two k = 16 steps, from one word of codes for each of the lane's rows.
struct WeightSteps {
  uint4 step[2];

  ULPGATE_DEVICE WeightSteps(u32 first_row, u32 second_row, u32 factors) {
    const uint4 first = unpack(first_row, splat_low(factors));
    const uint4 second = unpack(second_row, splat_high(factors));
    step[0] = {first.x, second.x, first.y, second.y};
    step[1] = {first.z, second.z, first.w, second.w};
  }
};

// 2^56 * x, in operand order.
ULPGATE_DEVICE uint4 raise(uint4 x) {
  constexpr u32 kRaise = both_halves(0x5B80);
  return {mul2(permute(x.x, x.z, 0x5410), kRaise), mul2(permute(x.x, x.z, 0x7632), kRaise),
          mul2(permute(x.y, x.w, 0x5410), kRaise), mul2(permute(x.y, x.w, 0x7632), kRaise)};
}

// The same from codes: first to their own values, then by 2^(s - 71), which is Inf from s = 199.
ULPGATE_DEVICE uint4 raise_codes(u32 codes, u32 scale) {
  const u32 factor = splat_low(min(scale + 56, 255U) * 128);
  const uint4 v = unpack(codes, both_halves(0x7E80));
  return {mul2(v.x, factor), mul2(v.y, factor), mul2(v.z, factor), mul2(v.w, factor)};
}

// Rounds to the e2m1 grid without forming codes. Subtracting 64 y and adding it back leaves two significant bits,
// ties to even. Holding the subtrahend at `one_and_a_half` scales or more gives the even spacing below 2.
ULPGATE_DEVICE uint4 round_to_grid(uint4 y, u32 one_and_a_half) {
  const auto round_pair = [&](u32 pair) {
    const u32 held = absmax2(pair, one_and_a_half);
    return fma2(held, both_halves(0x4280), fma2(held, both_halves(0xC280), pair));
  };
  return {round_pair(y.x), round_pair(y.y), round_pair(y.z), round_pair(y.w)};
}

ULPGATE_DEVICE uint4 clamp_magnitudes(uint4 x, u32 limit) {
  return {absmin2(x.x, limit), absmin2(x.y, limit), absmin2(x.z, limit), absmin2(x.w, limit)};
}

// For each half, four times the scale of a block with that largest magnitude, as bf16.
ULPGATE_DEVICE u32 four_scales_of(const Problem& p, u32 amax) { return (amax + p.carry_pair) & both_halves(0x7F80); }

// The same times 1.5 * 2^54. The least scale is 2^-127.
ULPGATE_DEVICE u32 one_and_a_half_of(u32 four_scales) {
  return __viaddmax_u16x2(four_scales, both_halves(0x1B40), both_halves(0x1B40 + 0x0100));
}

// As make_operands below, for a quad of lanes that each hold a word of two MX blocks. The rule must be a carry.
template <GemmVariant kVariant>
ULPGATE_DEVICE void make_quad_operands(const Problem& p, uint4 (&x)[2]) {
  if constexpr (kVariant == kA16w4) {
    ULPGATE_UNROLL for (uint4& word : x) word = raise(word);
  } else {
    const u32 first = absmax8(x[0]);
    const u32 second = absmax8(x[1]);
    u32 amax = absmax2(permute(first, second, 0x5410), permute(first, second, 0x7632));
    ULPGATE_UNROLL for (int distance = 1; distance < 4; distance *= 2) amax =
        absmax2(amax, __shfl_xor_sync(kAllLanes, amax, distance));
    const u32 one_and_a_half = one_and_a_half_of(four_scales_of(p, amax));
    x[0] = round_to_grid(raise(x[0]), splat_low(one_and_a_half));
    x[1] = round_to_grid(raise(x[1]), splat_high(one_and_a_half));
  }
}

// Turns bf16 activations of one MX block into operands, in place. kLanes neighbouring lanes share the block.
// Without kAnyRule the rule must be even, rceil or ceil, which are a carry and no more.
template <GemmVariant kVariant, bool kAnyRule, int kLanes, int kWords>
ULPGATE_DEVICE void make_operands(const Problem& p, uint4 (&x)[kWords]) {
  if constexpr (kVariant == kA16w4) {
    ULPGATE_UNROLL for (uint4& word : x) word = raise(word);
  } else {
    u32 amax = absmax8(x[0]);
    ULPGATE_UNROLL for (int i = 1; i < kWords; ++i) amax = absmax2(amax, absmax8(x[i]));
    if constexpr (kLanes == 2) amax = absmax2(amax, __shfl_xor_sync(kAllLanes, amax, 1));
    amax = absmax2(splat_low(amax), splat_high(amax));

    u32 four_scales = four_scales_of(p, amax);
    if constexpr (kAnyRule) {
      // `nearest` takes anything above 2^-125 to 2^-124 at least. `floor` leaves values above 6 scales.
      const u32 lifted = __vminu2((amax + both_halves(0x7F)) & both_halves(0x7F80), both_halves(0x0180));
      if (p.rounding.lift != 0) four_scales = __vmaxu2(four_scales, lifted);
      const u32 six_scales = __vmaxu2(four_scales, both_halves(0x0100)) + both_halves(0x40);
      ULPGATE_UNROLL for (uint4& word : x) word = clamp_magnitudes(word, six_scales);
    }
    const u32 one_and_a_half = one_and_a_half_of(four_scales);
    ULPGATE_UNROLL for (uint4& word : x) word = round_to_grid(raise(word), one_and_a_half);
  }
}

}  // namespace ulpgate::kernels::sm90
