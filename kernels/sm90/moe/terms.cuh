// The end of stage 2: an expert's term for four neighbouring columns, added to its token's sum or stored for its pair.
#pragma once

#include "kernels/sm90/moe/exact.cuh"
#include "kernels/sm90/moe/multiply.cuh"

namespace ulpgate::kernels::moe::hopper {

class Terms {
 public:
  ULPGATE_DEVICE Terms(const Problem& p, const Entry& entry, int tile, int thread)
      : p_(p),
        entry_(entry),
        thread_(thread),
        count_(entry.item.count),
        column_(tile * kStepRows + first_own_row(true, p.a.w2.is_shuffled, thread)) {}

  // The whole warp calls it.
  ULPGATE_DEVICE bool is_inside() const { return uniform(column_) < p_.a.hidden; }

  ULPGATE_DEVICE float4 bias() const {
    return p_.a.w2.bias == nullptr ? float4{0, 0, 0, 0} : *reinterpret_cast<const float4*>(p_.a.w2.bias + row());
  }

  // The sums are multiplied by `factor`, a power of two.
  ULPGATE_DEVICE void put(int token, float weight, u32 target, float4 sums, float factor, float4 bias) const {
    const auto term = [&](float sum, float offset) { return fmaf(sum, factor, offset) * weight; };
    store_or_add(token < count_ && p_.reduces, token < count_ && !p_.reduces,
                 p_.sums + column_ + u64{target} * static_cast<u32>(p_.a.hidden),
                 {term(sums.x, bias.x), term(sums.y, bias.y), term(sums.z, bias.z), term(sums.w, bias.w)});
  }

  ULPGATE_DEVICE void sum_exactly() const {
    for (int token = thread_ % 4; token < count_; token += 4) {
      float4 sums{};
#pragma unroll 1
      for (int i = 0; i < 4; ++i) {
        sums = {sums.y, sums.z, sums.w, exact_sum(p_, true, row() + i, entry_.source[token], 0, entry_.item.steps)};
      }
      put(token, entry_.factor[token], entry_.target[token], sums, 1, bias());
    }
  }

 private:
  ULPGATE_DEVICE u64 row() const { return p_.a.w2.first_row(entry_.item.expert) + column_; }

  const Problem& p_;
  const Entry& entry_;
  int thread_;
  int count_;
  int column_;
};

}  // namespace ulpgate::kernels::moe::hopper
