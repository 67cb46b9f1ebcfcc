// Adds up fragments that each cover a part of K: within a block, and then within a cluster.
// Both add in f32 and in a fixed order, and wait for nothing that another stream could hold up.
#pragma once

#include <algorithm>

#include "kernels/sm90/gemm/planner.hpp"
#include "kernels/sm90/gemm/problem.cuh"
#include "kernels/sm90/ptx/matrix.cuh"
#include "kernels/sm90/ptx/memory.cuh"
#include "kernels/sm90/ptx/sync.cuh"

namespace ulpgate::kernels::sm90 {

// Among the warps with the same rows, one from each team. The first teams each end up with kOwned of the fragments.
template <u32 kTeams, u32 kTeamWarps, u32 kFragments>
struct TeamSum {
  static constexpr u32 kOwningTeams = std::min(kTeams, kFragments);
  static_assert(kFragments % kOwningTeams == 0);
  static constexpr u32 kOwners = kOwningTeams * kTeamWarps;  // the block's first warps
  static constexpr u32 kOwned = kFragments / kOwningTeams;
  static constexpr u32 kBytes = (kTeams - 1) * kTeamWarps * kFragments * kFragmentBytes;

  // True in an owner.
  static ULPGATE_DEVICE bool finish(float4* exchange, u32 warp, const float4 (&sums)[kFragments],
                                    float4 (&owned)[kOwned]) {
    const u32 team = kTeams == 1 ? 0 : warp / kTeamWarps;
    const auto slot = [&](u32 owner, u32 sender, u32 t) -> float4& {
      return exchange[(((owner * kTeamWarps + warp % kTeamWarps) * (kTeams - 1) + sender) * kOwned + t) * 32 +
                      threadIdx.x % 32];
    };
    ULPGATE_UNROLL for (u32 f = 0; f < kFragments; ++f) {
      const u32 owner = f / kOwned;
      if (f < kOwned || owner == team) owned[f % kOwned] = sums[f];
      if (owner != team) slot(owner, team - (team >= owner + 1 ? 1 : 0), f % kOwned) = sums[f];
    }
    if constexpr (kTeams > 1) {
      sync_if(true, 1 + warp % kTeamWarps, kTeams * 32);
      if (team >= kOwningTeams) return false;
      ULPGATE_UNROLL for (u32 sender = 0; sender < kTeams - 1; ++sender) {
        ULPGATE_UNROLL for (u32 t = 0; t < kOwned; ++t) add(owned[t], slot(team, sender, t));
      }
    }
    return true;
  }
};

constexpr u32 inbox_bytes(u32 warps, u32 fragments, u32 blocks) {
  return ceil_div(warps, blocks) * (blocks - 1) * fragments * kFragmentBytes;
}

// Each warp's sums have one owning block, and go straight into its shared memory. A cluster is resident as a whole.
// Along x, a cluster has kSharers blocks that do not meet here.
template <int kFragments, u32 kSharers>
class ClusterSum {
 public:
  // Before the products, so that little is left to do after them. `received` is this warp's own, set up for one
  // arrival.
  ULPGATE_DEVICE ClusterSum(const Problem& p, bool has_sums, u32 warp, const float4* inbox, Barrier received)
      : peers_(has_sums ? p.splits - 1 : 0), received_(received) {
    const u32 split = blockIdx.z;
    const u32 owner = warp * p.owned_inverse >> 16;
    is_owner_ = owner == split;
    slots_ = inbox + (warp - owner * p.owned_warps) * peers_ * kFragments * 32 + threadIdx.x % 32;
    if (peers_ == 0) return;
    const u32 rank = owner * kSharers + blockIdx.x % kSharers;
    to_ = in_peer(shared_address(slots_ + (split - (split > owner ? 1 : 0)) * kFragments * 32), rank);
    done_ = {in_peer(received.address, rank)};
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
