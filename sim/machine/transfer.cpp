#include "sim/machine/transfer.hpp"

namespace ulpgate::sim {
namespace {

void scatter(const uint32_t* lanes, int dword, const Access& access, Transfer::Bytes& bytes) {
  const int shift = access.half == Access::Half::kHigh ? 16 : 0;
  for (int lane = 0; lane < kLanes; ++lane) bytes[lane][dword] = lanes[lane] >> shift;
}

template <int kDwords>
void deal(const Transfer::Bytes& bytes, uint32_t* __restrict registers) {
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int dword = 0; dword < kDwords; ++dword) registers[dword * kLanes + lane] = bytes[lane][dword];
  }
}

// Extends a byte or a short. A d16 load fills one half, and keeps the other of `old`.
Lanes gather(const Transfer::Bytes& bytes, int dword, const Access& access, const uint32_t* old) {
  Lanes lanes;
  for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = bytes[lane][dword];
  if (access.bytes >= 4) return lanes;
  const int spare = 32 - 8 * access.bytes, shift = access.half == Access::Half::kHigh ? 16 : 0;
  const uint32_t extended = access.is_signed ? ~0U : ~0U >> spare;
  const uint32_t field = access.half == Access::Half::kNeither ? ~0U : 0xFFFFU << shift;
  for (int lane = 0; lane < kLanes; ++lane) {
    const uint32_t value = static_cast<int32_t>(lanes[lane] << spare) >> spare & extended;
    lanes[lane] = (value << shift & field) | (old[lane] & ~field);
  }
  return lanes;
}

}  // namespace

void Transfer::take_from(Registers& registers, const Operand& source, const Access& access) {
  for (int dword = 0; dword < source.count; ++dword) {
    const int reg = source.reg + dword;
    scatter(registers.vector(reg), dword, access, data);
    if ((registers.undefined_lanes(reg) & registers.exec()) == 0) continue;
    undefined_of(0);
    scatter(registers.undefined_bits(reg).data(), dword, access, undefined);
  }
}

void Transfer::put_in(Registers& registers, const Operand& dest, const Access& access) const {
  static constexpr Bytes kNone{};
  const uint64_t exec = registers.exec();
  if (exec == kAllLanes && access.bytes >= 4 && !has_undefined && dest.count > 0) {
    constexpr std::array kDealers{deal<1>, deal<2>, deal<3>, deal<4>};
    kDealers[dest.count - 1](data, registers.vector(dest.reg));
    for (int dword = 0; dword < dest.count; ++dword) registers.define(dest.reg + dword);
    return;
  }
  for (int dword = 0; dword < dest.count; ++dword) {
    const int reg = dest.reg + dword;
    registers.write_lanes(reg, gather(data, dword, access, registers.vector(reg)).data(), exec);
    if (has_undefined || access.half != Access::Half::kNeither) {
      const Lanes old = registers.undefined_bits(reg);
      registers.set_undefined(reg, gather(has_undefined ? undefined : kNone, dword, access, old.data()).data(), exec);
    } else {
      registers.define(reg, exec);
    }
  }
}

}  // namespace ulpgate::sim
