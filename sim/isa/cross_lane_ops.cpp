// Moving data between lanes, apart from DPP.
#include "sim/isa/lanes.hpp"
#include "sim/machine/wave.hpp"

namespace ulpgate::sim {
namespace {

void read_lane(Wave& wave, const Instruction& in) {
  Registers& registers = wave.registers;
  const u64 lane = in.source_count() == 1 ? wave.first_active_lane() : registers.read(in.source(1)) % kLanes;
  WideLanes spare;
  registers.write(in.operands[0], read_lanes(wave, in, in.source(0), Type::kBits32, spare)[lane]);
}

void write_lane(Wave& wave, const Instruction& in) {
  Registers& registers = wave.registers;
  registers.vector(in.operands[0].reg)[registers.read(in.source(1)) % kLanes] = registers.read(in.source(0));
}

// Lane l + w of the first operand trades with lane l of the second, where l & w is 0. The variant is w.
void swap_lanes(Wave& wave, const Instruction& in) {
  Registers& registers = wave.registers;
  const int distance = static_cast<int>(in.opcode->variant);
  const u64 exec = wave.exec();
  const u32 *a = registers.vector(in.operands[0].reg), *b = registers.vector(in.operands[1].reg);
  Lanes new_a, new_b;
  for (int lane = 0; lane < kLanes; ++lane) {
    const bool is_upper = (lane & distance) != 0;
    new_a[lane] = is_upper || distance == 0 ? b[lane - distance] : a[lane];
    new_b[lane] = is_upper ? b[lane] : a[lane + distance];
  }
  if (exec != kAllLanes) {
    // What comes from an inactive lane is unconfirmed.
    for_each_lane(exec, [&](int lane) {
      if ((exec >> (lane ^ distance) & 1) == 0) wave.doubt(lane, ~0U);
    });
  }
  registers.write_lanes(in.operands[0].reg, new_a.data(), exec);
  registers.write_lanes(in.operands[1].reg, new_b.data(), exec);
}

int swizzle_source(Wave& wave, u32 pattern, int lane) {
  if (pattern >= 0xC000) wave.stop_unsupported("this swizzle pattern");
  if (pattern >= 0x8000) return (lane & ~3) + static_cast<int>(pattern >> 2 * (lane % 4) & 3);
  return (lane & 32) | static_cast<int>((((lane & pattern) | pattern >> 5) ^ pattern >> 10) & 31);
}

enum Permutation : uint8_t { kPull, kPush, kSwizzle };

// These go through the LDS unit and its counter, but touch no LDS. An inactive source gives 0.
void permute(Wave& wave, const Instruction& in) {
  Registers& registers = wave.registers;
  const u64 exec = wave.exec();
  const u32 kind = in.opcode->variant;
  const int data = in.operands[kStored].reg, dest = in.operands[kLoaded].reg;
  const bool has_undefined = registers.undefined_lanes(data) != 0;
  const Lanes undefined = has_undefined ? registers.undefined_bits(data) : Lanes{};
  const u32* values = registers.vector(data);
  Lanes moved{}, moved_undefined{};
  for_each_lane(exec, [&](int lane) {
    const int other =
        kind == kSwizzle
            ? swizzle_source(wave, in.words[0] & 0xFFFF, lane)
            : static_cast<int>((registers.vector(in.operands[kAddress].reg)[lane] + in.offsets[0]) / 4 % kLanes);
    const int from = kind == kPush ? lane : other, to = kind == kPush ? other : lane;
    if ((exec >> from & 1) == 0) return;
    moved[to] = values[from];
    moved_undefined[to] = undefined[from];
  });
  registers.write_lanes(dest, moved.data(), exec);
  has_undefined ? registers.set_undefined(dest, moved_undefined.data(), exec) : registers.define(dest, exec);
  wave.issue(kLdsCounter, in.operands[kLoaded]);
}

bool bind_permute(Instruction& in) {
  in.operands[kStored] = std::exchange(in.operands[in.operand_count - 1], {});
  in.operand_count = kStored + 1;
  return true;
}

}  // namespace

void add_cross_lane_opcodes() {
  add_opcode("v_readfirstlane_b32", {.run = read_lane, .unit = Unit::kVector, .traits = kReadsExec});
  add_opcode("v_readlane_b32", {.run = read_lane, .unit = Unit::kVector});
  add_opcode("v_writelane_b32", {.run = write_lane, .unit = Unit::kVector, .traits = kReadsDest});

  const Opcode swap{.run = swap_lanes, .unit = Unit::kVector, .dests = 2, .traits = kReadsExec | kReadsDest};
  add_opcode("v_swap_b32", swap);
  add_opcode("v_permlane16_swap_b32", swap).variant = 16;
  add_opcode("v_permlane32_swap_b32", swap).variant = 32;

  const Opcode through_lds{.run = permute,
                           .unit = Unit::kLds,
                           .traits = kReadsExec | kAccessesMemory,
                           .accepts = kAddressing,
                           .bind = bind_permute};
  add_opcode("ds_bpermute_b32", through_lds).variant = kPull;
  add_opcode("ds_permute_b32", through_lds).variant = kPush;
  add_opcode("ds_swizzle_b32", through_lds).variant = kSwizzle;
}

}  // namespace ulpgate::sim
