// Adds up one fragment from each of several blocks, which need not be resident together. All in f32, in a fixed order.
//
// A mailbox lies in the state: a slot for each split of K, and a counter. A warp posts its fragment and then counts
// itself, with no fence between. The last to do so adds up. It waits only for stores that have already left, and
// knows them by their bits: an empty word is zero, so a zero travels as -0. It leaves the mailbox zero again.
#pragma once

#include "kernels/sm90/gemm/planner.hpp"
#include "kernels/sm90/gemm/problem.cuh"
#include "kernels/sm90/ptx/matrix.cuh"
#include "kernels/sm90/ptx/memory.cuh"

namespace ulpgate::kernels::sm90 {

class Mailbox {
 public:
  ULPGATE_DEVICE Mailbox(const Problem& p, u32 mailbox)
      : splits_(p.splits), slots_(reinterpret_cast<uint4*>(p.mailboxes + mailbox * kMailboxBytes) + threadIdx.x % 32) {}

  // True in the last, whose sum is now the total.
  ULPGATE_DEVICE bool finish(float4& sum) const {
    if (splits_ == 1) return true;
    const auto bits = [](float value) { return __float_as_uint(value == 0 ? -0.0F : value); };
    const uint4 own{bits(sum.x), bits(sum.y), bits(sum.z), bits(sum.w)};
    store_relaxed(slots_ + blockIdx.z * 32, own);
    __syncwarp();
    u32 before = 0;
    if (threadIdx.x % 32 == 0) before = count_around(slots_ + kMostMailSplits * 32, splits_ - 1);
    uint4 parts[kMostMailSplits];
    bool is_whole = read(own, parts);
    if (__shfl_sync(kAllLanes, before, 0) != splits_ - 1) return false;
    while (!is_whole) is_whole = read(own, parts);
    sum = {};
    ULPGATE_UNROLL for (u32 split = 0; split < kMostMailSplits; ++split) {
      if (split >= splits_) break;
      const uint4 part = parts[split];
      add(sum, {__uint_as_float(part.x), __uint_as_float(part.y), __uint_as_float(part.z), __uint_as_float(part.w)});
      store_relaxed(slots_ + split * 32, {});
    }
    return true;
  }

 private:
  // True if no word of the warp's is empty.
  ULPGATE_DEVICE bool read(uint4 own, uint4 (&parts)[kMostMailSplits]) const {
    ULPGATE_UNROLL for (u32 split = 0; split < kMostMailSplits; ++split) {
      parts[split] = load_relaxed_or(own, split < splits_ && split != blockIdx.z, slots_ + split * 32);
    }
    u32 least = 1;
    ULPGATE_UNROLL for (const uint4& part : parts) least = min(min(least, min(part.x, part.y)), min(part.z, part.w));
    return __all_sync(kAllLanes, least != 0) != 0;
  }

  u32 splits_;
  uint4* slots_;
};

}  // namespace ulpgate::kernels::sm90
