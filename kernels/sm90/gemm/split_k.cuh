// Adds up the fragments of a cluster's blocks, each of which has summed a part of K. All in f32, in a fixed order.
// Each warp's sums have one owning block, and go straight into its shared memory. A cluster is resident
// as a whole, so this waits for nothing that another stream could hold up.
#pragma once

#include "kernels/sm90/gemm/problem.cuh"
#include "kernels/sm90/ptx/matrix.cuh"
#include "kernels/sm90/ptx/memory.cuh"
#include "kernels/sm90/ptx/sync.cuh"

namespace ulpgate::kernels::sm90 {

inline constexpr u32 kFragmentBytes = 32 * sizeof(float4);

constexpr u32 inbox_bytes(u32 warps, u32 fragments, u32 splits) {
  return ceil_div(warps, splits) * (splits - 1) * fragments * kFragmentBytes;
}

// One warp's part. It is set up before the products, so that little is left to do after them.
template <int kFragments>
class SplitSum {
 public:
  // `received` is this warp's own, set up for one arrival.
  ULPGATE_DEVICE SplitSum(const Problem& p, u32 split, u32 warp, const float4* inbox, Barrier received)
      : peers_(p.splits - 1), received_(received) {
    const u32 owner = warp * p.owned_inverse >> 16;
    is_owner_ = owner == split;
    slots_ = inbox + (warp - owner * p.owned_warps) * peers_ * kFragments * 32 + threadIdx.x % 32;
    if (peers_ == 0) return;
    to_ = in_peer(shared_address(slots_ + (split - (split > owner ? 1 : 0)) * kFragments * 32), owner);
    done_ = {in_peer(received.address, owner)};
    if (is_owner_ && elect()) received.arrive_expecting(peers_ * kFragments * kFragmentBytes);
    __syncwarp();
  }

  // Once the cluster's barriers are all set up. True in the owner, whose sums are now the totals.
  ULPGATE_DEVICE bool finish(float4 (&sums)[kFragments]) const {
    if (peers_ == 0) return true;
    if (!is_owner_) {
      ULPGATE_UNROLL for (u32 t = 0; t < kFragments; ++t) store_to_peer(to_ + t * kFragmentBytes, sums[t], done_);
      return false;
    }
    received_.wait(0);
#pragma unroll 1
    for (u32 peer = 0; peer < peers_; ++peer) {
      ULPGATE_UNROLL for (u32 t = 0; t < kFragments; ++t) add(sums[t], slots_[(peer * kFragments + t) * 32]);
    }
    return true;
  }

 private:
  u32 peers_;
  Barrier received_;
  bool is_owner_;
  const float4* slots_;
  u32 to_ = 0;
  Barrier done_{};
};

}  // namespace ulpgate::kernels::sm90
