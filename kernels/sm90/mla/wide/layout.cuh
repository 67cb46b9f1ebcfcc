// The shared memory of wide_decode, and its matrix instructions. Offsets are bytes.
//
// q and each tile of the cache are nine slabs of 64 dimensions, as 16-bit values with the 128-byte swizzle. The scores
// read a tile along its rows and the values read it transposed, so one copy serves both.
#pragma once

#include "kernels/common/mla/partials.hpp"
#include "kernels/sm90/mla/planner.hpp"
#include "kernels/sm90/mla/running_row.cuh"

#define ULPGATE_FRAGMENTS(c, i)                                                                               \
  "+f"((c)[i].x), "+f"((c)[i].y), "+f"((c)[i].z), "+f"((c)[i].w), "+f"((c)[(i) + 1].x), "+f"((c)[(i) + 1].y), \
      "+f"((c)[(i) + 1].z), "+f"((c)[(i) + 1].w)

namespace ulpgate::kernels::sm90::attention::wide {

inline constexpr int kRows = kMlaWideRows;
inline constexpr int kThreads = 512;
inline constexpr int kLaunchRegisters = 128;
inline constexpr int kStages = 4;
inline constexpr int kSlots = 2;
inline constexpr int kSlabs = kKeyDims / 64;
inline constexpr u32 kQuerySlab = kRows * 128;
inline constexpr u32 kTileSlab = kTileTokens * 128;
inline constexpr u32 kScoreWarpsBarrier = 1;

struct Shared {
  u8 query[kSlabs * kQuerySlab];
  u8 stages[kStages][kSlabs * kTileSlab];
  // A slot passes a tile's weights from each thread of the score warps to the same thread of the value warps.
  uint4 weights[kSlots][2][128];
  uint4 totals[kSlots][32];  // for each quad
  u64 barriers[3][kStages];
  Stretch stretch;
};

// What each thread knows of its block. `thread` counts within its warpgroup.
struct Context {
  const DecodeProblem& p;
  Shared& shared;
  Seat seat;
  int thread;

  ULPGATE_DEVICE Barrier loaded() const { return {shared_address(shared.barriers[0])}; }
  ULPGATE_DEVICE Barrier weighted() const { return {shared_address(shared.barriers[1])}; }
  ULPGATE_DEVICE Barrier emptied() const { return {shared_address(shared.barriers[2])}; }
  ULPGATE_DEVICE u32 stage(u32 index) const { return shared_address(shared.stages[index]); }

  // A thread's fragments are of this row and the eighth after it, and of columns 2t and 2t + 1 in every eight.
  ULPGATE_DEVICE int row() const { return (thread >> 5) * 16 + (thread >> 2 & 7); }
  ULPGATE_DEVICE int t() const { return thread & 3; }
};

// Where 8 dimensions of a row lie, from the first slab's start.
template <u32 kSlabBytes>
ULPGATE_DEVICE u32 vector_offset(u32 row, u32 vector) {
  return vector / 8 * kSlabBytes + row * 128 + ((vector ^ row) & 7) * 16;
}

ULPGATE_DEVICE u64 descriptor(u32 address) { return slab_descriptor<1024>(address); }

// 64 rows by 32 tokens by 16 dimensions. The first of a tile overwrites the scores.
template <KvFormat kFormat>
ULPGATE_DEVICE void add_scores(float4 (&c)[4], u64 query, u64 keys, bool is_first) {
#define ULPGATE_WGMMA(TYPES)                                                                                        \
  asm volatile("{.reg .pred p; setp.eq.u32 p, %18, 0; wgmma.mma_async.sync.aligned.m64n32k16.f32." TYPES            \
               " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15}, %16, %17, p, 1, 1, 0, 0;}" \
               : ULPGATE_FRAGMENTS(c, 0), ULPGATE_FRAGMENTS(c, 2)                                                   \
               : "l"(query), "l"(keys), "r"(is_first ? 1 : 0))
  if constexpr (kFormat == KvFormat::kFp8) ULPGATE_WGMMA("f16.f16");
  if constexpr (kFormat != KvFormat::kFp8) ULPGATE_WGMMA("bf16.bf16");
#undef ULPGATE_WGMMA
}

// 64 rows by one slab's dimensions by 16 tokens, into eight fragments.
template <KvFormat kFormat>
ULPGATE_DEVICE void add_values(float4* c, uint4 weights, u64 values) {
#define ULPGATE_WGMMA(TYPES)                                                                                        \
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." TYPES                                                  \
               " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, "  \
               "%21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, {%32, %33, %34, %35}, %36, 1, 1, 1, 1;"     \
               : ULPGATE_FRAGMENTS(c, 0), ULPGATE_FRAGMENTS(c, 2), ULPGATE_FRAGMENTS(c, 4), ULPGATE_FRAGMENTS(c, 6) \
               : "r"(weights.x), "r"(weights.y), "r"(weights.z), "r"(weights.w), "l"(values))
  if constexpr (kFormat == KvFormat::kFp8) ULPGATE_WGMMA("f16.f16");
  if constexpr (kFormat != KvFormat::kFp8) ULPGATE_WGMMA("bf16.bf16");
#undef ULPGATE_WGMMA
}

}  // namespace ulpgate::kernels::sm90::attention::wide

#undef ULPGATE_FRAGMENTS
