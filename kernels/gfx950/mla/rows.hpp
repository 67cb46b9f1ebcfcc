// One wave's part in the attention of 16 rows, which kParts waves share: 1, 2 or 4.
//
// Both products are transposed, S' = K Q' and O' = V' P', so lane (i, g) holds row i throughout: the scores of tokens
// 4g to 4g + 3 of each half of a tile, which are just the weights that the second product wants from it. The waves that
// share rows divide the scores by tokens, and then by dimensions; they divide the values by dimensions.
#pragma once

#include "kernels/gfx950/mla/fetch.hpp"
#include "kernels/gfx950/mla/partials.hpp"

namespace ulpgate::kernels::gfx950::attention {

// The reference moves only when a score passes it by this much, so most tiles need no reduction and no rescaling.
inline constexpr float kLazyLog2 = 7;

using ScoreExchange = f32x4[kWaves][kWaveLanes];

template <u32 kParts>
class Rows {
  static constexpr u32 kScoreSteps = kParts == 4 ? 9 : 18;  // of 32 dimensions; the rotary ones come last
  static constexpr u32 kValueSteps = 32 / kParts;           // of 16 dimensions

 public:
  // Rows past the item's repeat its last.
  ULPGATE_DEVICE Rows(const DecodeProblem& p, Thread thread, Seat seat, const Item& item, bool q_is_fp8)
      : thread_(thread), visible_(visible_end(p.schedule, item, seat.group, row()) - item.begin) {
    const u64 first = static_cast<u64>(item.first_row + lesser(row(), item.rows - 1)) * (kKeyDims / 8) + g();
    const auto read = [&](auto vector_at) {
      ULPGATE_UNROLL for (u32 step = 0; step < kScoreSteps; ++step) {
        q_[step] = vector_at(first + first_vector(step) + vector_step(step));
      }
    };
    if (item.begin == item.end) return;
    if (q_is_fp8) {
      read([&](u64 vector) {
        const auto codes = read_at<u32x2>(p.q + 8 * vector);
        return widen_e4m3(codes.x, codes.y);
      });
    } else {
      read([&](u64 vector) { return read_at<u32x4>(p.q + 16 * vector); });
    }
  }

  // All waves of the workgroup call it.
  ULPGATE_DEVICE void attend(Tile<const u8> tile, ScoreExchange& exchange, float score_scale) {
    f32x4 halves[2];
    if constexpr (kParts == 1) {
      ULPGATE_UNROLL for (u32 half = 0; half < 2; ++half) halves[half] = products(tile, half);
    } else {
      exchange[thread_.wave][thread_.lane()] = products(tile, part() % 2);
      lds_barrier();
      ULPGATE_UNROLL for (u32 half = 0; half < 2; ++half) {
        halves[half] = exchange[thread_.wave - part() + half][thread_.lane()];
        if (kParts == 4) halves[half] += exchange[2 + half][thread_.lane()];
      }
    }
    add_values(tile, weigh(halves, score_scale));
  }

  ULPGATE_DEVICE void store(const DecodeProblem& p, Seat seat, const Item& item, float cache_scale) {
    const float weight_sum = reduce_lanes<16, 64>(weight_sum_, [](float a, float b) { return a + b; });
    if (row() >= item.rows) return;
    const Destination to = Destination::of(p, seat, item, row());
    const float inverse = weight_sum == 0 ? 0 : __builtin_amdgcn_rcpf(weight_sum);
    const u32 first = 16 * kValueSteps * part() + 4 * g();
    const auto write = [&](auto four_at) {
      ULPGATE_UNROLL for (u32 step = 0; step < kValueSteps; ++step) {
        f32x4 x;
        ULPGATE_UNROLL for (int r = 0; r < 4; ++r) x[r] = sums_[step][r] * inverse * cache_scale;
        four_at(first + 16 * step, x);
      }
    };
    if (item.splits == 1) {
      write([&](u32 dim, f32x4 x) {
        *reinterpret_cast<u32x2*>(to.out + dim) = {to_bf16x2(x.x, x.y), to_bf16x2(x.z, x.w)};
      });
    } else {
      write([&](u32 dim, f32x4 x) { *reinterpret_cast<f32x4*>(to.partial_out + dim) = x; });
    }
    if (first == 0 && to.lse != nullptr) *to.lse = (reference_ + __builtin_amdgcn_logf(weight_sum)) * kLn2;
  }

 private:
  ULPGATE_DEVICE u32 part() const { return thread_.wave % kParts; }
  ULPGATE_DEVICE u32 g() const { return thread_.lane() / 16; }
  ULPGATE_DEVICE int32_t row() const { return static_cast<int32_t>(thread_.wave / kParts * 16 + thread_.lane() % 16); }

  // The lane's vector for a step of the scores is the sum of these two and g.
  ULPGATE_DEVICE u32 first_vector(u32 step) const { return kParts < 4 ? 0 : part() / 2 * (step == 8 ? 4 : 32); }
  static constexpr u32 vector_step(u32 step) { return kParts == 4 && step == 8 ? 64 : 4 * step; }

  ULPGATE_DEVICE f32x4 products(Tile<const u8> tile, u32 half) const {
    const u32 lane = thread_.lane();
    f32x4 sums{};
    ULPGATE_UNROLL for (u32 step = 0; step < kScoreSteps; ++step) {
      const u8* from = tile.at(vector_offset(lane % 16, lane / 16 + first_vector(step)), vector_step(step));
      sums = mfma_bf16(read_at<u32x4>(from + half * 16 * 128), q_[step], sums);
    }
    return sums;
  }

  ULPGATE_DEVICE u32x4 weigh(const f32x4 (&halves)[2], float score_scale) {
    // Fused into the subtraction, the scaling would leave the largest score less itself as its own rounding error.
#pragma clang fp contract(off)
    float scores[8];
    ULPGATE_UNROLL for (int i = 0; i < 8; ++i) scores[i] = halves[i / 4][i % 4] * score_scale;
    if (any_lane(largest(scores) - reference_ > kLazyLog2 || visible_ < kTileTokens)) mask_and_raise(scores);
    visible_ -= kTileTokens;
    u32x4 weights;
    ULPGATE_UNROLL for (int i = 0; i < 4; ++i) {
      const float low = __builtin_amdgcn_exp2f(scores[2 * i] - reference_);
      const float high = __builtin_amdgcn_exp2f(scores[2 * i + 1] - reference_);
      weight_sum_ += low + high;
      weights[i] = to_bf16x2(low, high);
    }
    return weights;
  }

  ULPGATE_DEVICE static float largest(const float (&scores)[8]) {
    float top = scores[0];
    ULPGATE_UNROLL for (int i = 1; i < 8; ++i) top = __builtin_fmaxf(top, scores[i]);
    return top;
  }

  ULPGATE_DEVICE void mask_and_raise(float (&scores)[8]) {
    ULPGATE_UNROLL for (int i = 0; i < 8; ++i) {
      if (i / 4 * 16 + i % 4 >= visible_ - static_cast<int32_t>(4 * g())) scores[i] = -__builtin_inff();
    }
    const auto greatest = [](float a, float b) { return __builtin_fmaxf(a, b); };
    const float top = reduce_lanes<16, 64>(greatest(largest(scores), reference_), greatest);
    const float keep = __builtin_amdgcn_exp2f(reference_ - top);
    reference_ = top;
    weight_sum_ *= keep;
    ULPGATE_UNROLL for (u32 i = 0; i < 4 * kValueSteps; ++i) sums_[i / 4][i % 4] *= keep;
  }

  // Each run of 16 lanes reads 4 tokens by 16 dimensions, from each half of the tile.
  ULPGATE_DEVICE void add_values(Tile<const u8> tile, u32x4 weights) {
    const u32 lane = thread_.lane();
    const u32 first = vector_offset(lane / 4, 2 * kValueSteps * part() + lane / 2 % 2) + lane % 2 * 8;
    ULPGATE_UNROLL for (u32 step = 0; step < kValueSteps; ++step) {
      const u8* from = tile.at(first, 2 * step);
      const u32x2 low = read_transposed<16>(from);
      const u32x2 high = read_transposed<16>(from + 16 * 128);
      sums_[step] = mfma_bf16(u32x4{low.x, low.y, high.x, high.y}, weights, sums_[step]);
    }
  }

  Thread thread_;
  u32x4 q_[kScoreSteps] = {};
  f32x4 sums_[kValueSteps] = {};
  int32_t visible_;  // tokens from the present tile on
  float reference_ = kNoScore;
  float weight_sum_ = 0;  // of this lane's weights
};

}  // namespace ulpgate::kernels::gfx950::attention
