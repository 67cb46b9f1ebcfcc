// A thread's asynchronous copies from global to shared memory, of 16 bytes or of one word.
#pragma once

#include "kernels/sm90/ptx/sync.cuh"

namespace ulpgate::kernels::sm90 {

ULPGATE_DEVICE void copy_async(u32 to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
}

ULPGATE_DEVICE void copy_word_async(u32 to, const void* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(from) : "memory");
}

// Reads only the first `bytes` of the word.
ULPGATE_DEVICE void copy_word_async(u32 to, const void* from, u32 bytes) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(from), "r"(bytes) : "memory");
}

ULPGATE_DEVICE void end_group_of_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int kPending>
ULPGATE_DEVICE void wait_for_groups_of_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}
ULPGATE_DEVICE void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// One of the barrier's arrivals, once all of this thread's copies have landed.
ULPGATE_DEVICE void arrive_after_copies(Barrier barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier.address) : "memory");
}

// Holds the barrier's phase open until then, and is not one of its arrivals.
ULPGATE_DEVICE void hold_for_copies(Barrier barrier) {
  asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" ::"r"(barrier.address) : "memory");
}

}  // namespace ulpgate::kernels::sm90
