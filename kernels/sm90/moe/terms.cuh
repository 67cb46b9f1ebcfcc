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
        has_large_(entry.has_large != 0) {}

  // Returns false if the warp must sum the tile in f64 instead.
  template <int kCount>
  ULPGATE_DEVICE bool put_sums(int tile, const u32 (&sums)[2][kCount], bool has_strays) const {
    if (tile >= inside_tiles_) return true;
    if (has_large_ || (has_strays && strays_matter(p_, entry_.item, row(tile), 2))) return false;
    if (p_.reduces) {
      put_all<true>(tile, sums);
    } else {
      put_all<false>(tile, sums);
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
      const float4 value = term(sums, 1, bias(tile), entry_.factor[token]);
      float4* to = place(first_place(tile), entry_.target[token]);
      store_if(p_.reduces, to, value);
      if (!p_.reduces) add_to_memory(to, value);
    }
  }

 private:
  ULPGATE_DEVICE u64 row(int tile) const { return p_.a.w2.first_row(entry_.item.expert) + column_ + tile * kStepRows; }

  ULPGATE_DEVICE float4 bias(int tile) const {
    return p_.a.w2.bias == nullptr ? float4{0, 0, 0, 0} : *reinterpret_cast<const float4*>(p_.a.w2.bias + row(tile));
  }

  ULPGATE_DEVICE u8* first_place(int tile) const {
    return whole(reinterpret_cast<u8*>(p_.sums + column_ + tile * kStepRows));
  }
  ULPGATE_DEVICE float4* place(u8* first, u32 target) const {
    return reinterpret_cast<float4*>(first + u64{target} * (4U * p_.a.hidden));
  }

  // `factor` is a power of two.
  static ULPGATE_DEVICE float4 term(float4 sums, float factor, float4 bias, float weight) {
    const auto one = [&](float sum, float offset) { return fmaf(sum, factor, offset) * weight; };
    return {one(sums.x, bias.x), one(sums.y, bias.y), one(sums.z, bias.z), one(sums.w, bias.w)};
  }

  template <bool kStores, int kCount>
  ULPGATE_DEVICE void put_all(int tile, const u32 (&sums)[2][kCount]) const {
    const float4 biases = bias(tile);
    u8* const first = first_place(tile);
    ULPGATE_UNROLL for (int j = 0; j < kCount / 2; j += 2) {
      const int token = token_of(j, thread_);
      const float2 weights = *reinterpret_cast<const float2*>(&entry_.factor[token]);
      const uint2 targets = *reinterpret_cast<const uint2*>(&entry_.target[token]);
      ULPGATE_UNROLL for (int i = 0; i < 2; ++i) {
        const float4 value = term(four_rows(sums, j + i), kResultFactor, biases, i == 0 ? weights.x : weights.y);
        float4* to = place(first, i == 0 ? targets.x : targets.y);
        if (kStores) store_if(token + i < count_, to, value);
        if (!kStores && token + i < count_) add_to_memory(to, value);
      }
    }
  }

  const Problem& p_;
  const Entry& entry_;
  int thread_;
  int count_;
  int column_;
  int inside_tiles_;  // the rest are past the end of the output
  bool has_large_;
};

}  // namespace ulpgate::kernels::moe::hopper
