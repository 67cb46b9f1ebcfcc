// The memory operations that a wave has issued and not waited for. Their values arrive at once; this only keeps the
// account by which a missing s_waitcnt is found.
#pragma once

#include "sim/machine/registers.hpp"

namespace ulpgate::sim {

// vmcnt, and the two parts of lgkmcnt. Counter c marks registers with the state 1 << c.
enum Counter : uint8_t { kMemoryCounter, kLdsCounter, kScalarCounter };

// Numbers the memory operations of a workgroup in order of issue.
using Stamp = uint64_t;

class Scoreboard {
 public:
  void reset(Stamp now) {
    for (Queue& queue : queues_) queue.oldest = queue.next = 0, queue.completed = now;
  }

  void issue(Counter counter, Stamp stamp, const Operand& dest, Registers& registers) {
    // A full counter stalls the wave until the oldest operation is done. Scalar loads return in any order.
    if (counter != kScalarCounter) {
      wait(counter, counter == kMemoryCounter ? 62 : 14, registers);
      Queue& queue = queues_[counter];
      queue.entries[queue.next++ % kDepth] = {stamp, dest.reg, dest.count};
    }
    for (int reg = dest.reg; reg < dest.reg + dest.count; ++reg) {
      registers.state(reg) |= 1 << counter;
      if (counter != kScalarCounter) queues_[counter].last_load[reg] = stamp;
    }
  }

  // Completes all but the newest `left`.
  void wait(Counter counter, uint32_t left, Registers& registers) {
    for (Queue& queue = queues_[counter]; queue.next - queue.oldest > left; ++queue.oldest) {
      const Entry& entry = queue.entries[queue.oldest % kDepth];
      queue.completed = entry.stamp;
      for (int reg = entry.first; reg < entry.first + entry.count; ++reg) {
        if (queue.last_load[reg] == static_cast<uint32_t>(entry.stamp)) registers.state(reg) &= ~(1 << counter);
      }
    }
  }

  static void wait_for_scalar_loads(Registers& registers) {
    for (int reg = 0; reg < kScc; ++reg) registers.state(reg) &= ~kAwaitsScalar;
  }

  // This wave's operations up to this stamp are known to be done.
  Stamp completed(Counter counter) const { return queues_[counter].completed; }

 private:
  static constexpr uint32_t kDepth = 64;

  struct Entry {
    Stamp stamp;
    uint16_t first;
    uint8_t count;
  };
  struct Queue {
    uint32_t oldest, next;
    Stamp completed;
    std::array<Entry, kDepth> entries;
    std::array<uint32_t, kRegisters> last_load;  // the low bits of its stamp
  };

  std::array<Queue, 2> queues_;
};

}  // namespace ulpgate::sim
