// One wave: all that an instruction's handler sees.
#pragma once

#include <string>
#include <vector>

#include "sim/machine/scoreboard.hpp"

namespace ulpgate::sim {

class Workgroup;
enum class Fault : uint8_t;

struct Wave {
  enum class Status : uint8_t { kRunning, kAtBarrier, kPolling, kEnded };

  // The last result of an instruction that may be waiting for another workgroup.
  struct Poll {
    uint64_t pc = 0;
    uint64_t digest = 0;
  };

  Workgroup* group;
  int index;
  Status status;
  uint64_t pc;       // of the next instruction, as a device address
  uint64_t last_pc;  // of the one that is running
  uint32_t mode;
  bool skips_vectors;
  bool indexes_vgprs;
  bool has_harsh_sums;
  bool has_doubts;

  std::array<Poll, 8> polls;
  // [lane][byte], and 0xFF for each byte that is undefined.
  std::vector<uint8_t> scratch, scratch_undefined;
  // Bits of the running instruction's destination whose value on the hardware is unconfirmed. They become undefined.
  Lanes doubts;
  Scoreboard scoreboard;
  Registers registers;

  uint64_t exec() const { return registers.exec(); }
  void doubt(int lane, uint32_t bits) {
    if (!has_doubts) doubts.fill(0);
    has_doubts = true;
    doubts[lane] |= bits;
  }
  // Enters a memory operation in the scoreboard.
  Stamp issue(Counter counter, const Operand& dest);

  // True once for each fault and instruction in a launch. Ask before composing a cause.
  bool should_report(Fault fault) const;
  void report(Fault fault, int lane, const std::string& cause) const;
  // Reports, and ends the launch.
  [[noreturn]] void stop(Fault fault, int lane, const std::string& cause) const;
  [[noreturn]] void stop_unsupported(const char* what) const;
  int first_active_lane() const { return std::countr_zero(exec()) % kLanes; }
};

// Runs an instruction with a register that is undefined or awaits a load.
void run_with_checks(Wave& wave, const Instruction& instruction);

}  // namespace ulpgate::sim
