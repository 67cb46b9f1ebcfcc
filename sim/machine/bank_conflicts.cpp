// The LDS serves one group of lanes a cycle, and takes as many cycles for a group as the most distinct dwords that
// the group needs from one bank.
#include <algorithm>

#include "sim/machine/lds.hpp"

namespace ulpgate::sim {
namespace {

struct Schedule {
  uint32_t banks;
  std::array<uint32_t, 4> groups;  // among lanes 0-31; lanes 32-63 repeat them
};

Schedule schedule_for(uint32_t bytes, bool is_write) {
  if (bytes <= 4) return {32, {0xFFFFFFFF}};
  if (bytes == 8) return is_write ? Schedule{32, {0xFFFF, 0xFFFF0000}} : Schedule{64, {0xFFFFFFFF}};
  return is_write ? Schedule{32, {0xFF, 0xFF00, 0xFF0000, 0xFF000000}} : Schedule{64, {0x0FF0F00F, 0xF00F0FF0}};
}

int extra_cycles(const Lanes& addresses, uint64_t lanes, uint32_t dwords, uint32_t banks) {
  uint64_t taken = 0, shared = 0;
  for_each_lane(lanes, [&](int lane) {
    const uint64_t run = std::rotl((uint64_t{1} << dwords) - 1, static_cast<int>(addresses[lane] / 4 & (banks - 1)));
    const uint64_t needed = banks == 32 ? (run | run >> 32) & 0xFFFFFFFF : run;
    shared |= taken & needed;
    taken |= needed;
  });
  if (shared == 0) return 0;

  std::array<uint8_t, 64> counts{};
  std::array<std::array<uint32_t, 32>, 64> wanted;
  for_each_lane(lanes, [&](int lane) {
    for (uint32_t dword = addresses[lane] / 4; dword < addresses[lane] / 4 + dwords; ++dword) {
      const uint32_t bank = dword & (banks - 1);
      const auto end = wanted[bank].begin() + counts[bank];
      if (std::find(wanted[bank].begin(), end, dword) == end) wanted[bank][counts[bank]++] = dword;
    }
  });
  return std::ranges::max(counts) - 1;
}

}  // namespace

int bank_conflict_cycles(const Lanes& addresses, uint64_t active, uint32_t bytes, bool is_write) {
  const Schedule schedule = schedule_for(bytes, is_write);
  int cycles = 0;
  for (const uint64_t group : schedule.groups) {
    for (const int half : {0, 32})
      cycles += extra_cycles(addresses, active & group << half, (bytes + 3) / 4, schedule.banks);
  }
  return cycles;
}

}  // namespace ulpgate::sim
