// Barriers within a block and a cluster, and stores into a peer block's shared memory.
#pragma once

#include "kernels/sm90/ptx/base.cuh"

namespace ulpgate::kernels::sm90 {

// True in one lane of the warp. Under a test of the lane instead, ptxas wraps each barrier operation in a loop.
ULPGATE_DEVICE bool elect() {
  u32 chosen = 0;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(chosen));
  return chosen != 0;
}

// Tells the compiler that all lanes agree.
ULPGATE_DEVICE int uniform(int value) { return __shfl_sync(kAllLanes, value, 0); }

// Named barrier `id`, between `threads` threads. Predicated, since ptxas serializes the wgmmas around a branch.
ULPGATE_DEVICE void sync_if(bool wanted, u32 id, u32 threads) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; @p bar.sync %1, %2;}" ::"r"(wanted ? 1 : 0), "r"(id), "r"(threads)
               : "memory");
}
ULPGATE_DEVICE void arrive_if(bool wanted, u32 id, u32 threads) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; @p bar.arrive %1, %2;}" ::"r"(wanted ? 1 : 0), "r"(id),
               "r"(threads)
               : "memory");
}

// An mbarrier, by its shared address.
struct Barrier {
  u32 address;

  ULPGATE_DEVICE Barrier operator[](u32 index) const { return {address + 8 * index}; }
  ULPGATE_DEVICE void init(u32 arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  // One arrival for the warp. It is predicated, since ptxas serializes the wgmmas around a branch.
  ULPGATE_DEVICE void arrive_for_warp(bool wanted = true) const {
    asm volatile(
        "{.reg .pred p; elect.sync _|p, 0xffffffff; setp.ne.and.u32 p, %1, 0, p;"
        "@p mbarrier.arrive.shared::cta.b64 _, [%0];}" ::"r"(address),
        "r"(wanted ? 1 : 0)
        : "memory");
  }
  ULPGATE_DEVICE void arrive_expecting(u32 bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }
  ULPGATE_DEVICE bool has_passed(u32 parity) const {
    asm volatile("{.reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %0; selp.u32 %0, 1, 0, p;}"
                 : "+r"(parity)
                 : "r"(address)
                 : "memory");
    return parity != 0;
  }
  // Until the phase of this parity is complete. The barrier must not be a whole phase behind it.
  ULPGATE_DEVICE void wait(u32 parity) const {
    asm volatile(
        "{.reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again;}" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

// One arrival for each thread, since racecheck cannot follow one for a whole warp. It is predicated too.
ULPGATE_DEVICE void arrive(Barrier barrier, bool wanted = true) {
  asm volatile(
      "{.reg .pred p; setp.ne.u32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0];}" ::"r"(barrier.address),
      "r"(wanted ? 1 : 0)
      : "memory");
}

// A place in a ring of kSize slots, and the parity of its lap.
template <u32 kSize>
struct RingPosition {
  u32 slot = 0;
  u32 parity = 0;

  ULPGATE_DEVICE void advance(u32 slots = 1) {
    slot += slots;
    if (slot >= kSize) {
      slot -= kSize;
      parity ^= 1;
    }
  }
  // Before the first lap, that is a phase which counts as complete.
  ULPGATE_DEVICE RingPosition back(u32 slots) const {
    return slot < slots ? RingPosition{slot + kSize - slots, parity ^ 1} : RingPosition{slot - slots, parity};
  }
};

// Between Barrier::init and cluster_arrive, so that peers may use the barriers.
ULPGATE_DEVICE void publish_barriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }
ULPGATE_DEVICE void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory"); }
ULPGATE_DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

// Between ordinary stores to shared memory and the matrix units' reads of it.
ULPGATE_DEVICE void publish_to_matrix_units() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Between two kernels of a call, where the second may start early. It must wait before it reads the first's results.
ULPGATE_DEVICE void start_next_kernel() { asm volatile("griddepcontrol.launch_dependents;"); }
ULPGATE_DEVICE void wait_for_last_kernel() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

// The same place in the shared memory of block `peer` of the cluster.
ULPGATE_DEVICE u32 in_peer(u32 address, u32 peer) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(peer));
  return address;
}

// Both addresses come from in_peer.
ULPGATE_DEVICE void store_to_peer(u32 address, float4 value, Barrier done) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(address),
      "r"(done.address), "f"(value.x), "f"(value.y), "f"(value.z), "f"(value.w)
      : "memory");
}

// From this block's shared memory to the same place in a peer's, by the copy engine. `done` is likewise the peer's.
ULPGATE_DEVICE void copy_to_peer(u32 peer, u32 address, u32 bytes, Barrier done) {
  asm volatile("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                   in_peer(address, peer)),
               "r"(address), "r"(bytes), "r"(in_peer(done.address, peer))
               : "memory");
}

}  // namespace ulpgate::kernels::sm90
