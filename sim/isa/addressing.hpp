// Where the lanes of a global, flat, scratch or buffer instruction point.
#pragma once

#include "sim/machine/wave.hpp"

namespace ulpgate::sim {

// An opcode's variant.
enum Space : uint8_t { kGlobal, kFlat, kScratch, kBuffer };

// Scratch and the LDS appear at their apertures.
struct Addresses {
  std::array<uint64_t, kLanes> of_lane;
  std::array<uint8_t, kLanes> bytes;          // fewer than the access's where a buffer ends inside it
  uint64_t global = 0, lds = 0, scratch = 0;  // the active lanes that access each

  Addresses(Wave& wave, const Instruction& in);
  Lanes low_halves() const;
  uint64_t first_global() const { return of_lane[std::countr_zero(global)]; }

 private:
  void resolve_buffer(Wave& wave, const Instruction& in);
  void resolve_pointers(Wave& wave, const Instruction& in);
};

}  // namespace ulpgate::sim
