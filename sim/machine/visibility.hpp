// Which stores of one workgroup another may rely on. Values always arrive at once; this finds where the hardware's
// caches, which are not coherent, could have delivered stale ones.
//
// A wave's stores form batches. A plain batch is published when its workgroup, after a release (buffer_wbl2 sc1) and
// the wait for it, sends a signal: an atomic, or an sc1 store. A reader must observe (an atomic, or an sc1 load) after
// that, and then acquire (buffer_inv sc1) or load with sc1. An sc1 store needs no release, but it must be waited for
// before the atomic that announces it.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "sim/machine/lds.hpp"

namespace ulpgate::sim {

// What all workgroups of a launch share.
class Batches {
 public:
  struct Batch {
    uint32_t workgroup;
    bool is_coherent;
    std::atomic<uint32_t> published;     // the time, or 0
    std::atomic<uint32_t> overtaken_by;  // the hashed address of an atomic that did not wait for it, or 0
  };

  Batches();
  void reset() { count_ = clock_ = 0; }
  // Returns 0 when none is left, and stores of batch 0 are not checked.
  uint32_t open(uint32_t workgroup, bool is_coherent);
  Batch& operator[](uint32_t number) const { return reinterpret_cast<Batch*>(table_.get())[number]; }
  uint32_t now() const { return clock_; }
  uint32_t tick() { return ++clock_; }

 private:
  std::shared_ptr<uint8_t> table_;
  std::atomic<uint32_t> count_ = 0, clock_ = 0;
};

// One workgroup's side.
class Visibility {
 public:
  enum Reader : uint8_t { kPlainLoad, kCoherentLoad, kScalarLoad, kWriter };

  void reset(Batches& batches, uint32_t workgroup);

  // The batch of a store that is about to happen. A coherent one is also a signal.
  uint32_t store(const Wave& wave, Stamp stamp, bool is_coherent);
  // The same for an atomic that returns a value.
  uint32_t exchange(uint64_t address);
  void observe() { observed_ = batches_->now(); }
  void release(const Wave& wave, Stamp stamp);
  void acquire() { acquired_ = observed_; }
  void pass_barrier();

  // What an access to bytes of the batch with this number lacks, or null.
  const char* lack(uint32_t number, Reader reader) const;
  uint32_t writer_of(uint32_t batch) const { return (*batches_)[batch].workgroup; }

 private:
  // A memory operation, which is done once its wave has waited for it.
  struct Pending {
    const Wave* wave;
    Stamp stamp;

    bool is_done() const { return wave->scoreboard.completed(kMemoryCounter) >= stamp; }
  };
  struct InFlight : Pending {
    uint32_t batch;
  };
  struct Release : Pending {
    size_t covers;
  };

  void note_finished_releases();
  void signal();

  Batches* batches_ = nullptr;
  uint32_t workgroup_ = 0;
  uint32_t observed_ = 0, acquired_ = 0, last_exchange_ = 0;
  uint32_t exchanges_ = 0;  // the batch of its atomics that return
  std::array<uint32_t, kMostWaves> plain_{};
  std::array<InFlight, kMostWaves> coherent_{};
  std::vector<uint32_t> behind_barrier_;  // which any wave may release
  std::vector<InFlight> overtaken_;
  // A release writes back the whole cache, so it covers these batches up to those that it added itself.
  std::vector<uint32_t> released_;
  std::array<Release, kMostWaves> releases_{};
  size_t written_back_ = 0, published_ = 0;  // counts of released_
};

}  // namespace ulpgate::sim
