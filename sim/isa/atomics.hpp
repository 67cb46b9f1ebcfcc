// The read-modify-write operations, which the LDS and global memory share under different names.
#pragma once

#include <span>

#include "sim/machine/transfer.hpp"

namespace ulpgate::sim {

struct Atomic {
  const char* global_name;  // after "global_atomic_", or null
  const char* lds_name;     // after "ds_", and before "_rtn"
  const char* lds_type;
  uint8_t bytes;
  Update update;
};

std::span<const Atomic> atomics();

// One lane's operands, and which of their bits are undefined.
struct AtomicOperands {
  struct Value {
    uint64_t bits = 0, undefined = 0;
  };

  Update update;
  Value data, compared;

  AtomicOperands(Registers& registers, const Instruction& in, int lane);
  Value apply(Value old) const;
};

}  // namespace ulpgate::sim
