#include "sim/isa/addressing.hpp"

#include <algorithm>

namespace ulpgate::sim {
namespace {

const uint32_t* lanes_or_zeros(Wave& wave, const Operand& operand, int dword) {
  static constexpr Lanes kZeros{};
  return dword < operand.count ? wave.registers.vector(operand.reg + dword) : kZeros.data();
}

// Each dword is tested alone, and must end within the range.
uint32_t bytes_in_range(uint64_t offset, uint32_t bytes, uint64_t range) {
  if (offset + bytes <= range) return bytes;
  return offset < range ? (range - offset) / 4 * 4 : 0;
}

}  // namespace

Addresses::Addresses(Wave& wave, const Instruction& in) {
  bytes.fill(in.opcode->access.bytes);
  in.opcode->variant == kBuffer ? resolve_buffer(wave, in) : resolve_pointers(wave, in);
}

Lanes Addresses::low_halves() const {
  Lanes halves;
  std::ranges::copy(of_lane, halves.begin());
  return halves;
}

void Addresses::resolve_buffer(Wave& wave, const Instruction& in) {
  Registers& registers = wave.registers;
  const uint64_t low = registers.pair(in.operands[kBase].reg), high = registers.pair(in.operands[kBase].reg + 2);
  if (wave.exec() != 0 && (low >> 63 != 0 || (high >> 55 & 1) != 0)) {
    wave.stop_unsupported("a buffer that is swizzled or adds the lane's number");
  }
  const uint64_t base = low & 0xFFFFFFFFFFFF;
  const uint32_t stride = low >> 48 & 0x3FFF, records = high;
  const uint64_t scalar_offset = registers.read(in.operands[kScalarOffset]) & 0xFFFFFFFF;
  const uint32_t* indices = lanes_or_zeros(wave, in.operands[kAddress], in.has_index_register ? 0 : 2);
  const uint32_t* offsets = lanes_or_zeros(wave, in.operands[kAddress], in.has_index_register ? 1 : 0);
  const uint32_t size = in.opcode->access.bytes;
  const uint32_t immediate = in.offsets[0];
  const bool counts_indices = in.has_index_register && stride != 0;
  const uint32_t end_offset = std::max<int64_t>(static_cast<int64_t>(records - scalar_offset - size + 1), 0);
  Lanes is_cut;
  for (int lane = 0; lane < kLanes; ++lane) {
    const uint32_t offset = offsets[lane] + immediate;
    of_lane[lane] = base + scalar_offset + offset + uint64_t{indices[lane]} * stride;
    is_cut[lane] = static_cast<uint32_t>(counts_indices ? indices[lane] >= records : offset >= end_offset);
  }
  global = wave.exec();
  for_each_lane(global & lanes_with(is_cut.data()), [&](int lane) {
    const uint32_t offset = offsets[lane] + immediate;
    bytes[lane] = counts_indices ? 0 : bytes_in_range(offset + scalar_offset, size, records);
    if (!counts_indices && bytes[lane] != bytes_in_range(offset, size, records)) {
      wave.stop_unsupported("a buffer access that only soffset puts out of range (sources disagree on its result)");
    }
    global &= ~(uint64_t{bytes[lane] == 0} << lane);
  });
}

void Addresses::resolve_pointers(Wave& wave, const Instruction& in) {
  const uint32_t space = in.opcode->variant;
  const uint64_t base = wave.registers.read(in.operands[kBase]) + in.offsets[0];
  const uint32_t* low = lanes_or_zeros(wave, in.operands[kAddress], 0);
  const uint32_t* high = lanes_or_zeros(wave, in.operands[kAddress], 1);
  for (int lane = 0; lane < kLanes; ++lane) of_lane[lane] = base + (low[lane] | uint64_t{high[lane]} << 32);
  if (space == kFlat) {
    for_each_lane(wave.exec(), [&](int lane) {
      (high[lane] == kLdsAperture ? lds : high[lane] == kScratchAperture ? scratch : global) |= uint64_t{1} << lane;
    });
  } else {
    (space == kScratch ? scratch : global) = wave.exec();
  }
}

}  // namespace ulpgate::sim
