// Moving data between the lanes of a wave, with no LDS space. Every lane must be active.
#pragma once

#include "kernels/gfx950/isa/base.hpp"

namespace ulpgate::kernels::gfx950 {

ULPGATE_DEVICE u64 ballot(bool vote) { return __builtin_amdgcn_ballot_w64(vote); }
ULPGATE_DEVICE bool any_lane(bool vote) { return ballot(vote) != 0; }

// `value` of lane number `source`, which each lane chooses for itself.
template <class Word>
ULPGATE_DEVICE Word from_lane(Word value, u32 source) {
  return bits_as<Word>(__builtin_amdgcn_ds_bpermute(static_cast<int>(source * 4), bits_as<int>(value)));
}

template <int kControl, class Word>
ULPGATE_DEVICE Word dpp(Word value) {
  return bits_as<Word>(__builtin_amdgcn_update_dpp(0, bits_as<int>(value), kControl, 0xF, 0xF, true));
}

// Of lanes l and l + kDistance, the lower gets both lanes' `a`, and the upper both lanes' `b`.
template <int kDistance>
ULPGATE_DEVICE u32x2 swap_lanes(u32 a, u32 b) {
  static_assert(kDistance == 16 || kDistance == 32);
  if constexpr (kDistance == 16) return __builtin_amdgcn_permlane16_swap(a, b, false, false);
  return __builtin_amdgcn_permlane32_swap(a, b, false, false);
}

// Combines the lanes whose numbers differ only in the bits from kFirst up to, and without, kEnd. All of them get the
// result. <1, 16> is a row of 16 lanes, <16, 64> the four lanes of an MFMA column, and <1, 64> the wave.
template <int kFirst, int kEnd, class Word, class Combine>
ULPGATE_DEVICE Word reduce_lanes(Word value, Combine combine) {
  static_assert(kFirst == 1 || kFirst >= 8, "the step of 4 mirrors 8 lanes, so it needs the steps before it");
  const auto has = [](int distance) { return distance >= kFirst && distance < kEnd; };
  const auto across = [&](u32x2 both) { return combine(bits_as<Word>(both.x), bits_as<Word>(both.y)); };
  if (has(1)) value = combine(value, dpp<0xB1>(value));
  if (has(2)) value = combine(value, dpp<0x4E>(value));
  if (has(4)) value = combine(value, dpp<0x141>(value));
  if (has(8)) value = combine(value, dpp<0x128>(value));
  if (has(16)) value = across(swap_lanes<16>(bits_as<u32>(value), bits_as<u32>(value)));
  if (has(32)) value = across(swap_lanes<32>(bits_as<u32>(value), bits_as<u32>(value)));
  return value;
}

}  // namespace ulpgate::kernels::gfx950
