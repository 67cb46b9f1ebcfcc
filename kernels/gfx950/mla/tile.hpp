// A tile of the cache in LDS: 32 tokens as bf16, in nine slabs of 64 dimensions. The scores read it along its rows and
// the values read it transposed, so one copy serves both.
#pragma once

#include "kernels/common/mla/schedule.hpp"
#include "kernels/gfx950/isa/matrix.hpp"
#include "kernels/gfx950/isa/memory.hpp"

namespace ulpgate::kernels::gfx950::attention {

using namespace kernels::mla;

inline constexpr u32 kWaves = 4;
inline constexpr u32 kThreads = kWaves * kWaveLanes;
inline constexpr u32 kSlabs = kKeyDims / 64;
inline constexpr u32 kSlabBytes = kTileTokens * 128;
inline constexpr u32 kTileBytes = kSlabs * kSlabBytes;

struct Thread {
  u32 wave;
  // Whether what follows from the thread's index is computed again at each use, and so holds no register in between.
  bool saves_registers;

  ULPGATE_DEVICE u32 index() const {
    u32 index = threadIdx.x;
    if (saves_registers) settle(index);
    __builtin_assume(index < kThreads);
    return index;
  }
  ULPGATE_DEVICE u32 lane() const { return index() % kWaveLanes; }
  ULPGATE_DEVICE u32 token() const { return index() / 8; }  // that it fetches
  ULPGATE_DEVICE u32 eighth() const { return index() % 8; }
};

// Where vector `vector` (8 dimensions) of a token lies. The token's part of the swizzle keeps both kinds of read free
// of bank conflicts, and the slab's part does so for the widening stores.
constexpr u32 vector_offset(u32 token, u32 vector) {
  const u32 slab = vector / 8;
  return slab * kSlabBytes + token * 128 + ((vector ^ (token & 6) ^ slab % 4) & 7) * 16;
}

// vector_offset(token, vector + step), from that of `vector`, where the two have no bits in common. For a constant
// step, at most eight addresses are needed, and the rest are immediate offsets.
constexpr u32 offset_after(u32 offset, u32 step) {
  return (offset ^ vector_offset(0, step) % kSlabBytes) + step / 8 * kSlabBytes;
}

// One of the two tiles. Its start enters an address before the swizzle's step, or else the compiler keeps the address
// of every step in a register of its own.
template <class Byte>
struct Tile {
  Byte* tiles;
  u32 start;

  ULPGATE_DEVICE Byte* at(u32 offset, u32 step) const { return tiles + offset_after(start + offset, step); }
};

// Eight e4m3 codes as bf16, exactly.
ULPGATE_DEVICE u32x4 widen_e4m3(u32 low, u32 high) {
  u32x4 pairs;
  unrolled<4>([&](auto i) {
    pairs[i.value] =
        bits_as<u32>(__builtin_amdgcn_cvt_scalef32_pk_bf16_fp8(i < 2 ? low : high, 1.0F, i.value % 2 == 1));
  });
  return pairs;
}

}  // namespace ulpgate::kernels::gfx950::attention
