// The bytes that one load or store moves, lane by lane, between registers and a memory.
#pragma once

#include "sim/machine/registers.hpp"

namespace ulpgate::sim {

inline constexpr int kMostLaneBytes = 16;

// memcpy, with the usual sizes inlined.
inline void copy_bytes(void* to, const void* from, uint32_t bytes) {
  if (bytes == 16) {
    std::memcpy(to, from, 16);
  } else if (bytes == 8) {
    std::memcpy(to, from, 8);
  } else if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else {
    std::memcpy(to, from, bytes);
  }
}

struct Transfer {
  // [lane][dword]
  using Bytes = std::array<std::array<uint32_t, kMostLaneBytes / 4>, kLanes>;

  alignas(32) Bytes data{};
  Bytes undefined;  // bits; it is filled only once has_undefined is set
  bool has_undefined = false;

  uint8_t* data_of(int lane) { return reinterpret_cast<uint8_t*>(data[lane].data()); }
  uint8_t* undefined_of(int lane) {
    if (!has_undefined) undefined = {};
    has_undefined = true;
    return reinterpret_cast<uint8_t*>(undefined[lane].data());
  }

  void take_from(Registers& registers, const Operand& source, const Access& access);
  // Writes the active lanes.
  void put_in(Registers& registers, const Operand& dest, const Access& access) const;
};

}  // namespace ulpgate::sim
