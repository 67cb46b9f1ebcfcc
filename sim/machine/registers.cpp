#include "sim/machine/registers.hpp"

namespace ulpgate::sim {
namespace {

constexpr int kPoisonByte = 0xFF;  // NaN in every format that has one

}  // namespace

Lanes spread(uint64_t mask) {
  Lanes lanes;
  for (int half = 0; half < 2; ++half) {
    const auto bits = static_cast<uint32_t>(mask >> 32 * half);
#pragma GCC unroll 1
    for (uint32_t i = 0; i < 32; ++i) lanes[32 * half + i] = 0 - (bits >> i & 1);
  }
  return lanes;
}

uint64_t lanes_with(const uint32_t* values, uint32_t bits) {
  uint64_t mask = 0;
  for (int half = 0; half < 2; ++half) {
    uint32_t found = 0;
    for (uint32_t i = 0; i < 32; ++i) found |= static_cast<uint32_t>((values[32 * half + i] & bits) != 0) << i;
    mask |= uint64_t{found} << 32 * half;
  }
  return mask;
}

void Registers::reset(int vgprs, int agprs) {
  std::memset(scalars_.data(), kPoisonByte, sizeof scalars_);
  scalars_[kScc] = 0;
  std::memset(vector(kFirstVgpr), kPoisonByte, vgprs * sizeof(Lanes));
  std::memset(vector(kFirstAgpr), kPoisonByte, agprs * sizeof(Lanes));
  states_.fill(kUndefined);
  undefined_lanes_.fill(kAllLanes);
  has_bits_.fill(false);
  // SCC has one bit.
  set_undefined(kScc, Lanes{1}.data());
}

void Registers::write_lanes(int reg, const uint32_t* values, uint64_t lanes) {
  uint32_t* dest = vector(reg);
  if (lanes == kAllLanes) {
    std::memcpy(dest, values, sizeof(Lanes));
    return;
  }
  const Lanes chosen = spread(lanes);
  for (int lane = 0; lane < kLanes; ++lane) dest[lane] ^= (dest[lane] ^ values[lane]) & chosen[lane];
}

std::vector<uint32_t> Registers::values() const {
  std::vector<uint32_t> all(scalars_.begin(), scalars_.end());
  all.insert(all.end(), vectors_.begin(), vectors_.end());
  return all;
}

Lanes Registers::undefined_bits(int reg) const {
  Lanes bits = spread(undefined_lanes_[reg]);
  if (!has_bits_[reg]) return bits;
  for (int lane = 0; lane < kLanes; ++lane) bits[lane] &= undefined_bits_[reg][lane];
  return bits;
}

void Registers::set_undefined(int reg, const uint32_t* bits, uint64_t lanes) {
  Lanes merged = undefined_bits(reg);
  const Lanes chosen = spread(lanes);
  if (reg < kFirstVgpr) {
    merged.fill(bits[0]);
  } else {
    for (int lane = 0; lane < kLanes; ++lane) merged[lane] ^= (merged[lane] ^ bits[lane]) & chosen[lane];
  }
  set_undefined_lanes(reg, lanes_with(merged.data()));
  if (undefined_lanes_[reg] == 0) return;
  undefined_bits_[reg] = merged;
  has_bits_[reg] = true;
}

}  // namespace ulpgate::sim
