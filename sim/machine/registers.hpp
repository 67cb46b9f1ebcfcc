// A wave's registers, and for each whether it holds undefined bits or awaits a load.
#pragma once

#include <bit>
#include <cstring>
#include <vector>

#include "sim/isa/instruction.hpp"

namespace ulpgate::sim {

using Lanes = std::array<uint32_t, kLanes>;

// All ones in the lanes of `mask`.
Lanes spread(uint64_t mask);
// The lanes whose value has one of `bits`.
uint64_t lanes_with(const uint32_t* values, uint32_t bits = ~0U);

template <class Visit>
void for_each_lane(uint64_t mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(std::countr_zero(mask));
}

// Bits of a register's state. A register whose state is 0 needs no check.
enum RegisterState : uint8_t { kAwaitsMemory = 1, kAwaitsLds = 2, kAwaitsScalar = 4, kUndefined = 8 };

class Registers {
 public:
  // Everything becomes undefined. The registers that the kernel declares are also poisoned.
  void reset(int vgprs, int agprs);

  uint32_t& scalar(int reg) { return scalars_[reg]; }
  uint64_t pair(int reg) const { return scalars_[reg] | uint64_t{scalars_[reg + 1]} << 32; }
  void set_pair(int reg, uint64_t value) { std::memcpy(&scalars_[reg], &value, sizeof value); }
  uint64_t exec() const { return pair(kExec); }
  // A register's lanes are followed by the next register's.
  uint32_t* vector(int reg) { return &vectors_[(reg - kFirstVgpr) * kLanes]; }

  // A scalar operand, or a constant.
  uint64_t read(const Operand& operand) const {
    if (!operand.is_register()) return operand.value;
    return operand.count == 1 ? scalars_[operand.reg] : pair(operand.reg);
  }
  void write(const Operand& operand, uint64_t value) {
    scalars_[operand.reg] = value;
    if (operand.count > 1) scalars_[operand.reg + 1] = value >> 32;
  }
  void write_lanes(int reg, const uint32_t* values, uint64_t lanes);

  // Every register's value.
  std::vector<uint32_t> values() const;

  uint8_t& state(int reg) { return states_[reg]; }
  // One byte for each register of the span.
  uint64_t states(Span span) const {
    uint64_t bytes = 0;
    std::memcpy(&bytes, &states_[span.first], sizeof bytes);
    return bytes << (64 - 8 * span.count);
  }

  // For a scalar register: all lanes, or none.
  uint64_t undefined_lanes(int reg) const { return undefined_lanes_[reg]; }
  // A scalar register's bits come in every lane.
  Lanes undefined_bits(int reg) const;
  void define(int reg, uint64_t lanes = kAllLanes) { set_undefined_lanes(reg, undefined_lanes_[reg] & ~lanes); }
  // A scalar register takes lane 0's bits.
  void set_undefined(int reg, const uint32_t* bits, uint64_t lanes = kAllLanes);

 private:
  void set_undefined_lanes(int reg, uint64_t lanes) {
    undefined_lanes_[reg] = lanes;
    states_[reg] = lanes != 0 ? states_[reg] | kUndefined : states_[reg] & ~kUndefined;
  }

  std::array<uint32_t, kScc + 2> scalars_;
  std::array<uint8_t, kRegisters + 8> states_;
  std::array<uint64_t, kRegisters> undefined_lanes_;
  std::array<bool, kRegisters> has_bits_;  // else its undefined lanes are wholly so
  alignas(64) std::array<uint32_t, (kRegisters - kFirstVgpr) * kLanes> vectors_;
  std::array<Lanes, kRegisters> undefined_bits_;
};

}  // namespace ulpgate::sim
