// The end of stage 2: an expert's term for four neighbouring columns, added to its token's sum or stored for its pair.
#pragma once

#include "kernels/sm90/moe/exact.cuh"
#include "kernels/sm90/moe/multiply.cuh"

namespace ulpgate::kernels::moe::hopper {

// What a thread needs of its item, read once. `tile` counts from the item's first.
class Terms {
 public:
  ULPGATE_DEVICE Terms(const Problem& p, const Entry& entry, int thread)
      : p_(p),
        entry_(entry),
        thread_(thread),
        count_(entry.item.count),
        column_(entry.item.tile * kStepRows + first_own_row(true, p.a.w1.is_shuffled, thread)),
        inside_tiles_(uniform(ceil_div(p.a.hidden - column_, kStepRows))),
        biased_tiles_(entry.item.is_down != 0 && p.a.w2.bias != nullptr ? inside_tiles_ : 0),
        has_large_(entry.has_large != 0),
        sums_(whole(reinterpret_cast<u8*>(p.sums + column_))),
        biases_(whole(p.a.w2.bias + (biased_tiles_ > 0 ? row(0) : 0))) {}

  ULPGATE_DEVICE float4 bias(int tile) const {
    float4 value{0, 0, 0, 0};
    load_if(tile < biased_tiles_, value, biases_ + tile * kStepRows);
    return value;
  }

  // Returns false if the warp must sum the tile in f64 instead.
  template <int kCount>
  ULPGATE_DEVICE bool put_sums(int tile, const u32 (&sums)[2][kCount], float4 biases, bool has_strays) const {
    if (tile >= inside_tiles_) return true;
    if (__builtin_expect(has_large_ || has_strays, 0) && (has_large_ || strays_matter(p_, entry_.item, row(tile), 2)))
      return false;
    if (p_.reduces) {
      put_all<true>(tile, sums, biases);
    } else {
      put_all<false>(tile, sums, biases);
    }
    __syncwarp();
    return true;
  }

  ULPGATE_DEVICE void sum_exactly(int tile) const {
    for (int token = thread_ % 4; token < count_; token += 4) {
      float4 sums{};
#pragma unroll 1
      for (int i = 0; i < 4; ++i) {
        sums = {sums.y, sums.z, sums.w, exact_sum(p_, true, row(tile) + i, entry_.source[token], 0, entry_.item.steps)};
      }
      put(p_.reduces, first_place(tile), entry_.target[token], term(sums, 1, bias(tile), entry_.factor[token]));
    }
  }

 private:
  ULPGATE_DEVICE u64 row(int tile) const { return p_.a.w2.first_row(entry_.item.expert) + column_ + tile * kStepRows; }

  ULPGATE_DEVICE u8* first_place(int tile) const { return whole(sums_ + tile * kStepRows * sizeof(float)); }

  ULPGATE_DEVICE void put(bool stores, u8* first, u32 target, float4 value) const {
    auto* const to = reinterpret_cast<float4*>(first + u64{target} * (4U * p_.a.hidden));
    store_if(stores, to, value);
    if (!stores) add_to_memory(to, value);
  }

  // An add takes no predicate, so each test is a branch. The tokens that chose this width need none.
  template <bool kStores, int kCount>
  ULPGATE_DEVICE void put_all(int tile, const u32 (&sums)[2][kCount], float4 biases) const {
    constexpr int kCertain = width_below(2 * kCount);
    u8* const first = first_place(tile);
    ULPGATE_UNROLL for (int j = 0; j < kCount / 2; j += 2) {
      const int token = token_of(j, thread_);
      const float2 weights = *reinterpret_cast<const float2*>(&entry_.factor[token]);
      const uint2 targets = *reinterpret_cast<const uint2*>(&entry_.target[token]);
      ULPGATE_UNROLL for (int i = 0; i < 2; ++i) {
        if (4 * j >= kCertain && token + i >= count_) continue;
        put(kStores, first, i == 0 ? targets.x : targets.y,
            term(four_rows(sums, j + i), kResultFactor, biases, i == 0 ? weights.x : weights.y));
      }
    }
  }

  // `factor` is a power of two.
  static ULPGATE_DEVICE float4 term(float4 sums, float factor, float4 bias, float weight) {
    const auto one = [&](float sum, float offset) { return fmaf(sum, factor, offset) * weight; };
    return {one(sums.x, bias.x), one(sums.y, bias.y), one(sums.z, bias.z), one(sums.w, bias.w)};
  }

  const Problem& p_;
  const Entry& entry_;
  int thread_;
  int count_;
  int column_;
  int inside_tiles_;  // the rest are past the end of the output
  int biased_tiles_;
  bool has_large_;
  u8* sums_;  // both at the thread's first column
  const float* biases_;
};

}  // namespace ulpgate::kernels::moe::hopper
