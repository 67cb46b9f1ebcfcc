// A workgroup's LDS, with its bounds, its undefined bits and its races.
//
// Two accesses to a byte by different waves, one of them a write, need the first one's wait and then a barrier
// between them. Within a wave only a load to LDS is unordered, until a wait. Each dword keeps the stamp of its last
// write and of each wave's last read, and a stamp is harmless once its wave has waited for it before a barrier.
#pragma once

#include <vector>

#include "sim/isa/atomics.hpp"
#include "sim/machine/wave.hpp"

namespace ulpgate::sim {

inline constexpr uint32_t kMostLdsBytes = 160 * 1024;
inline constexpr int kMostWaves = 16;

class Lds {
 public:
  enum Kind : uint8_t { kPlain = 0, kFromMemory = 16, kAtomic = 32 };

  void reset(uint32_t bytes, int waves, Stamp now);
  // At a barrier, for every wave.
  void synchronize(const Wave& wave);

  // Starts an instruction. The calls that follow are its accesses.
  void begin(Wave& wave, Stamp stamp, Kind kind);
  void read(uint64_t lanes, const Lanes& addresses, uint32_t bytes, Transfer& transfer);
  void write(uint64_t lanes, const Lanes& addresses, uint32_t bytes, Transfer& transfer);
  // Leaves the old value in `transfer`.
  void update(int lane, uint32_t address, uint32_t bytes, const AtomicOperands& operands, Transfer& transfer);

 private:
  // A mark is (stamp - epoch_) << 6, then the Kind, then the wave of a write or the bytes of a read.
  using Mark = uint32_t;
  static constexpr Mark kByteWise = ~Mark{0};  // in place of a write's mark: see byte_writes_

  // These two take the usual access: whole dwords in bounds, with no hint of a race. Otherwise they return false.
  template <int kDwords>
  bool read_dwords(uint64_t lanes, const Lanes& addresses, Transfer& transfer);
  template <int kDwords>
  bool write_dwords(uint64_t lanes, const Lanes& addresses, const Transfer& transfer);
  bool holds_dwords(uint64_t lanes, const Lanes& addresses, uint32_t bytes) const;

  void read_lane(int lane, uint32_t address, uint32_t bytes, Transfer& transfer);
  void write_lane(int lane, uint32_t address, uint32_t bytes, Transfer& transfer);
  Mark limit_for(Stamp stamp) const;
  bool is_in_bounds(int lane, uint32_t address, uint32_t bytes) const;
  void check_writes(int lane, uint32_t address, uint32_t bytes, const uint8_t* written) const;
  void check_reads(int lane, uint32_t address, uint32_t bytes) const;
  void mark_read(uint32_t address, uint32_t bytes);
  void mark_write(uint32_t address, uint32_t bytes);
  void report_race(int lane, uint32_t address, bool is_write, Mark earlier, int wave, bool was_write) const;

  uint32_t bytes_ = 0;
  int read_stride_ = 0;  // the waves, rounded up to 4
  std::vector<uint8_t> data_, undefined_;
  std::vector<Mark> writes_, byte_writes_;
  std::vector<Mark> reads_;  // [dword][wave]
  Stamp epoch_ = 0;
  std::array<uint32_t, 4096> recent_code_{};  // the addresses of instructions, by stamp
  // [Kind + wave]: the greatest mark that was waited for before the last barrier.
  std::array<Mark, 64> synchronized_{};

  // Of the running instruction.
  Wave* wave_ = nullptr;
  Mark mark_ = 0;
  std::array<Mark, 64> harmless_{};
};

// The cycles beyond one for each lane group, when the active lanes access `bytes` at these addresses.
int bank_conflict_cycles(const Lanes& addresses, uint64_t active, uint32_t bytes, bool is_write);

}  // namespace ulpgate::sim
