// The shared memory of wide_decode, and its matrix instructions. Offsets are bytes.
//
// A tile of the cache is nine slabs of 64 dimensions, as 16-bit values with the 128-byte swizzle. The scores read it
// along its rows and the values read it transposed, so one copy serves both. An item's q comes first, as two tiles.
//
// MXFP4 has each 16 dimensions in the order 0 8 2 10 4 12 6 14, 1 9 3 11 5 13 7 15. That is cheap to unpack, and leaves
// each lane of a fragment the dimensions that it would have had.
#pragma once

#include "kernels/sm90/mla/wide/partials.cuh"

#define ULPGATE_FRAGMENTS(c, i)                                                                               \
  "+f"((c)[i].x), "+f"((c)[i].y), "+f"((c)[i].z), "+f"((c)[i].w), "+f"((c)[(i) + 1].x), "+f"((c)[(i) + 1].y), \
      "+f"((c)[(i) + 1].z), "+f"((c)[(i) + 1].w)

namespace ulpgate::kernels::sm90::attention::wide {

inline constexpr int kThreads = 512;
inline constexpr int kLaunchRegisters = 128;
inline constexpr int kValueRegisters = 160;
inline constexpr int kSlabs = kKeyDims / 64;
inline constexpr int kSteps = kKeyDims / 16;  // of a tile's scores
inline constexpr int kQueryTiles = kRows / kTileTokens;
inline constexpr u32 kQuerySlab = kRows * 128;
inline constexpr u32 kTileSlab = kTileTokens * 128;
inline constexpr u32 kScoreWarpsBarrier = 1;

// How one kernel shares out its work, registers and shared memory. The more the load warps have to do, the less of q
// is held.
struct Design {
  KvFormat format;
  // Two blocks of a team are a cluster. Each widens half of a tile's values, and copies them to its partner's stage.
  bool is_paired = false;
  int held_steps = 24;  // of q, in the score warps' registers
  int stages;
  int raw_slots = 1;  // bf16 uses none
  // A tile's weights are passed on at this step of the next tile's products, so that the value warps have the matrix
  // units just when the softmax leaves them idle. The steps are the best of a sweep, whose worst is 7% slower.
  int passing_step = 10;

  constexpr int score_registers() const { return 56 + 4 * held_steps; }
  constexpr int load_registers() const { return 4 * kLaunchRegisters - 2 * kValueRegisters - score_registers(); }
};

constexpr Design design_of(KvFormat format, bool is_paired) {
  if (format == KvFormat::kBf16) return {.format = format, .stages = 5};
  if (format == KvFormat::kFp8) return {.format = format, .stages = 3, .raw_slots = 4};
  if (is_paired) return {.format = format, .is_paired = true, .stages = 4, .raw_slots = 3};
  return {.format = format, .held_steps = 20, .stages = 4, .raw_slots = 3, .passing_step = kSteps};
}

template <Design kDesign>
struct Shared {
  static constexpr KvFormat kFormat = kDesign.format;
  static constexpr int kStages = kDesign.stages;
  static constexpr int kRawSlots = kDesign.raw_slots;

  u8 query[kSlabs - kDesign.held_steps / 4][kQuerySlab];
  u8 stages[kStages][kSlabs * kTileSlab];
  uint4 weights[kStages][2][128];  // each thread's operand for 16 tokens
  uint4 totals[kStages][32];       // for each quad
  alignas(128) u8 raw[kFormat == KvFormat::kBf16 ? 1 : kRawSlots * kTileTokens * row_bytes(kFormat)];
  u32 raw_scales[2][kFormat == KvFormat::kMxfp4 ? 128 : 1][5];  // the aligned words that hold a token's 18 bytes
  u64 barriers[3][kStages];
  u64 landed[kRawSlots][4];  // for each load warp
  float cache_scale;
  u32 goal;  // of the Counts
  Stretch stretch;
};

// What each thread knows of its block. `thread` counts within its warpgroup.
template <Design kDesign>
struct Context {
  using Position = RingPosition<Shared<kDesign>::kStages>;

  const DecodeProblem& p;
  Shared<kDesign>& shared;
  Seat seat;
  int thread;

  ULPGATE_DEVICE Barrier loaded() const { return {shared_address(shared.barriers[0])}; }
  ULPGATE_DEVICE Barrier weighted() const { return {shared_address(shared.barriers[1])}; }
  ULPGATE_DEVICE Barrier emptied() const { return {shared_address(shared.barriers[2])}; }
  ULPGATE_DEVICE Barrier landed() const { return {shared_address(shared.landed)}; }
  ULPGATE_DEVICE u32 stage(u32 index) const { return shared_address(shared.stages[index]); }
  ULPGATE_DEVICE u32 weights(u32 index, int step) const { return shared_address(&shared.weights[index][step][thread]); }

  ULPGATE_DEVICE static u32 rank_in_pair() { return kDesign.is_paired ? blockIdx.x % 2 : 0; }

  // Both blocks of a pair write to a stage, so each thread that has read it tells both.
  ULPGATE_DEVICE void leave_stage(u32 index, u32 arrivals = 1) const {
    release(emptied()[index], arrivals);
    if (kDesign.is_paired) release_in_peer(rank_in_pair() ^ 1, emptied()[index], arrivals);
  }

  // Each item passes through a shuffle. So ptxas knows that a warp stays together, and has the rings and the item in
  // uniform registers.
  template <class Work>
  ULPGATE_DEVICE void for_each_item(Work work) const {
    shared.stretch.for_each_item(p, seat.group, [&](Item item) {
      ULPGATE_UNROLL for (int32_t* field : {&item.begin, &item.end, &item.first_page, &item.first_row, &item.rows,
                                            &item.split, &item.splits, &item.sequence}) {
        *field = uniform(*field);
      }
      work(item);
    });
  }

  // What follows from this one's `thread` is not hoisted over a main loop, where it would spill.
  ULPGATE_DEVICE Context afresh() const { return {p, shared, seat, fresh_thread_index() & 127}; }

  // A thread's fragments are of this row and the eighth after it, and of columns 2t and 2t + 1 in every eight.
  ULPGATE_DEVICE int row() const { return (thread >> 5) * 16 + (thread >> 2 & 7); }
  ULPGATE_DEVICE int t() const { return thread & 3; }
  // The row whose address it gives to ldmatrix and stmatrix.
  ULPGATE_DEVICE int matrix_row() const { return (thread >> 5) * 16 + (thread & 15); }
};

// Where 8 dimensions of a row lie, from the first slab's start.
template <u32 kSlabBytes>
ULPGATE_DEVICE u32 vector_offset(u32 row, u32 vector) {
  return vector / 8 * kSlabBytes + row * 128 + ((vector ^ row) & 7) * 16;
}

ULPGATE_DEVICE u64 descriptor(u32 address) { return slab_descriptor<1024>(address); }

// 64 rows by 32 tokens by 16 dimensions, with q in registers. The first of a tile overwrites the scores.
template <KvFormat kFormat>
ULPGATE_DEVICE void add_scores(float4 (&c)[4], uint4 query, u64 keys, bool is_first) {
#define ULPGATE_WGMMA(TYPES)                                                                                         \
  asm volatile("{.reg .pred p; setp.eq.u32 p, %21, 0; wgmma.mma_async.sync.aligned.m64n32k16.f32." TYPES             \
               " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15}, {%16, %17, %18, %19}, %20," \
               " p, 1, 1, 0;}"                                                                                       \
               : ULPGATE_FRAGMENTS(c, 0), ULPGATE_FRAGMENTS(c, 2)                                                    \
               : "r"(query.x), "r"(query.y), "r"(query.z), "r"(query.w), "l"(keys), "r"(is_first ? 1 : 0))
  if constexpr (kFormat == KvFormat::kFp8) ULPGATE_WGMMA("f16.f16");
  if constexpr (kFormat != KvFormat::kFp8) ULPGATE_WGMMA("bf16.bf16");
#undef ULPGATE_WGMMA
}

// The same with q in shared memory.
template <KvFormat kFormat>
ULPGATE_DEVICE void add_scores(float4 (&c)[4], u64 query, u64 keys) {
#define ULPGATE_WGMMA(TYPES)                                                                                       \
  asm volatile("wgmma.mma_async.sync.aligned.m64n32k16.f32." TYPES                                                 \
               " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15}, %16, %17, 1, 1, 1, 0, 0;" \
               : ULPGATE_FRAGMENTS(c, 0), ULPGATE_FRAGMENTS(c, 2)                                                  \
               : "l"(query), "l"(keys))
  if constexpr (kFormat == KvFormat::kFp8) ULPGATE_WGMMA("f16.f16");
  if constexpr (kFormat != KvFormat::kFp8) ULPGATE_WGMMA("bf16.bf16");
#undef ULPGATE_WGMMA
}

// 64 rows by two slabs' dimensions by 16 tokens. The values go by their address within the block.
template <KvFormat kFormat>
ULPGATE_DEVICE void add_values(float4* c, uint4 weights, u32 values) {
  const u64 transposed = values >> 4 | u64{kTileSlab / 16} << 16 | u64{1024 / 16} << 32 | u64{1} << 62;
#define ULPGATE_EIGHT(i) \
  ULPGATE_FRAGMENTS(c, i), ULPGATE_FRAGMENTS(c, (i) + 2), ULPGATE_FRAGMENTS(c, (i) + 4), ULPGATE_FRAGMENTS(c, (i) + 6)
#define ULPGATE_WGMMA(TYPES)                                                                                           \
  asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32." TYPES                                                    \
               " {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%" \
               "27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%"  \
               "52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63}, {%64,%65,%66,%67}, %68, 1, 1, 1, 1;"                  \
               : ULPGATE_EIGHT(0), ULPGATE_EIGHT(8)                                                                    \
               : "r"(weights.x), "r"(weights.y), "r"(weights.z), "r"(weights.w), "l"(transposed))
  if constexpr (kFormat == KvFormat::kFp8) ULPGATE_WGMMA("f16.f16");
  if constexpr (kFormat != KvFormat::kFp8) ULPGATE_WGMMA("bf16.bf16");
#undef ULPGATE_WGMMA
#undef ULPGATE_EIGHT
}

}  // namespace ulpgate::kernels::sm90::attention::wide

#undef ULPGATE_FRAGMENTS
