// Adds up the fragments of a cluster's blocks, each of which has summed a part of K. All in f32, in a fixed order.
// Fragments are dealt to the blocks in turn, and sent straight into their owner's shared memory. A cluster is resident
// as a whole, so this waits for nothing that another stream could hold up.
#pragma once

#include "kernels/sm90/gemm/problem.cuh"
#include "kernels/sm90/ptx/matrix.cuh"
#include "kernels/sm90/ptx/memory.cuh"
#include "kernels/sm90/ptx/sync.cuh"

namespace ulpgate::kernels::sm90 {

inline constexpr u32 kFragmentBytes = 32 * sizeof(float4);

// For a block with so many fragments in all.
constexpr u32 inbox_bytes(u32 fragments, u32 splits) { return ceil_div(fragments, splits) * (splits - 1) * kFragmentBytes; }

// `received` is this warp's own, set up for one arrival; the cluster has arrived at its barrier once since.
// Returns the mask of the fragments that this block owns, which now hold the totals.
template <int kFragments>
ULPGATE_DEVICE u32 add_up_splits(const Problem& p, u32 split, u32 warp, float4 (&sums)[kFragments], const float4* inbox,
                                 Barrier received) {
  const u32 lane = threadIdx.x % 32;
  const u32 peers = p.splits - 1;
  const auto turn_of = [&](u32 t) { return (warp * kFragments + t) * p.splits_inverse >> 16; };

  cluster_wait();
  u32 owned = 0;
  ULPGATE_UNROLL for (u32 t = 0; t < kFragments; ++t) {
    const u32 owner = warp * kFragments + t - turn_of(t) * p.splits;
    const u32 slot = turn_of(t) * peers + split - (split > owner ? 1 : 0);
    if (owner == split) {
      owned |= 1U << t;
    } else {
      store_to_peer(owner, shared_address(inbox + lane) + slot * kFragmentBytes, sums[t], received);
    }
  }
  if (owned == 0) return 0;

  if (elect()) received.arrive_expecting(__popc(owned) * peers * kFragmentBytes);
  received.wait(0);
#pragma unroll(kFragments <= 2 ? 3 : 1)
  for (u32 peer = 0; peer < peers; ++peer) {
    ULPGATE_UNROLL for (u32 t = 0; t < kFragments; ++t) {
      if ((owned >> t & 1) != 0) add(sums[t], inbox[(turn_of(t) * peers + peer) * 32 + lane]);
    }
  }
  return owned;
}

}  // namespace ulpgate::kernels::sm90
