// The shared memory of narrow_decode. Offsets are bytes.
//
// Throughout, g = lane / 4 and t = lane % 4, as in the mma fragment layouts. A fragment's rows g and g + 8 are rows 2g
// and 2g + 1 of the group.
#pragma once

#include "kernels/sm90/mla/numbers.cuh"
#include "kernels/sm90/mla/planner.hpp"

namespace ulpgate::kernels::sm90::attention::narrow {

inline constexpr int kRows = kMlaNarrowRows;
inline constexpr int kThreads = 768;
inline constexpr int kLaunchRegisters = 80;
inline constexpr int kLoadWarps = 4;

// Named barriers.
inline constexpr u32 kSetUpBarrier = 1;
inline constexpr u32 kScoreSetUpBarrier = 2;
inline constexpr u32 kScoreWarpsBarrier = 3;

struct Arguments : DecodeProblem {
  u32 guess_step;     // the likely distance in tokens from one team's start to the next, in 256ths
  u32 sequence_step;  // the same in sequences, in 65536ths
  int in_flight;      // tiles of consecutive rows that a block may await. With many, the SMs share DRAM unevenly
};

struct alignas(128) Header {
  u64 barriers[6][8];
  float score_scales[kRows];  // fp8 only
  u32 takes_two_steps[8];     // MXFP4 only; for each stage
  u32 mail_status;
  Stretch stretch;
};

// What each thread knows of its block. `warp` counts within its role.
struct Context {
  const Arguments& p;
  Header& header;
  u32 base;
  Seat seat;
  int warp;
  int lane;

  // The first two go by stage, the next three by slot, `turn` by load warp.
  ULPGATE_DEVICE Barrier loaded() const { return {base}; }
  ULPGATE_DEVICE Barrier emptied() const { return {base + 64}; }
  ULPGATE_DEVICE Barrier scored() const { return {base + 128}; }
  ULPGATE_DEVICE Barrier weighted() const { return {base + 192}; }
  ULPGATE_DEVICE Barrier freed() const { return {base + 256}; }
  ULPGATE_DEVICE Barrier turn() const { return {base + 320}; }
  ULPGATE_DEVICE Barrier published() const { return turn()[kLoadWarps]; }  // has one phase

  ULPGATE_DEVICE int g() const { return lane >> 2; }
  ULPGATE_DEVICE int t() const { return lane & 3; }

  template <class Work>
  ULPGATE_DEVICE void for_each_item(Work work) const {
    header.stretch.for_each_item(p, seat.group, work);
  }
};

// A tile is 8 chunks of 4 consecutive tokens. Column c of an mma is a token of chunk c, so padding the chunks avoids
// bank conflicts, and a chunk of consecutive rows is still one copy.
template <KvFormat kFormat>
struct Layout {
  static constexpr bool kIsMxfp4 = kFormat == KvFormat::kMxfp4;
  static constexpr int kPacking = packing(kFormat);
  static constexpr int kRow = row_bytes(kFormat);
  static constexpr int kChunk = 4 * kRow + 32;

  // A stage holds what is loaded: the chunks, then MXFP4's multipliers as bf16 [4 tokens][18 blocks + 1][8 chunks].
  static constexpr int kMultipliers = 8 * kChunk;
  static constexpr int kMultiplierRow = (kScaleBlocks + 1) * 16;
  static constexpr int kStage = ceil_div(kMultipliers + (kIsMxfp4 ? 4 * kMultiplierRow : 0), 128) * 128;

  // A slot holds what is computed: two halves of the scores, the weights, and MXFP4's values as bf16.
  static constexpr int kScoreRow = 256 + 64;
  static constexpr int kWeightStep = 512 + 64;
  static constexpr int kWeights = 16 * kScoreRow;
  static constexpr int kValues = kWeights + 2 * kWeightStep;
  static constexpr int kSlot = kValues + (kIsMxfp4 ? kTileTokens * 2 * kValueDims : 0);

  // q passes through here on its way to registers. With MXFP4 it borrows a slot's values.
  static constexpr int kQuery = sizeof(Header);
  static constexpr int kQueryVector = 1024 + 64;
  static constexpr int kFirstSlot = kQuery + (kIsMxfp4 ? 0 : 18 * kQueryVector);

  static constexpr int kRoom = 227 * 1024 - kFirstSlot;
  static constexpr int kSlots = kIsMxfp4 ? 4 : lesser(8, kRoom / (kStage + kSlot));
  static constexpr int kStages = kIsMxfp4 ? lesser(8, (kRoom - kSlots * kSlot) / kStage) : kSlots;
  static constexpr int kFirstStage = kFirstSlot + kSlots * kSlot;
  static constexpr int kBytes = kFirstStage + kStages * kStage;

  // Scattered rows need more tiles in flight: requesting a tile row by row takes about as long as its arrival.
  static constexpr int kInFlightScattered = kFormat == KvFormat::kBf16 ? 3 : 6;

  static_assert(kTileTokens == 32, "a load warp takes one token a lane");
  static_assert(kStages >= kLoadWarps, "a load warp would be a whole phase ahead of a barrier");
  static_assert(kStages >= kInFlightScattered && kFirstStage % 128 == 0);

  // A vector is 8 dimensions. In each half of a row, lane t owns nine: u = 0 to 7 from the value, read 16 bytes at a
  // time, and u = 8 from the rotary part. The sum does not mind the order, so long as q has the same.
  static constexpr int piece_of(int t, int i) { return t % 2 + t / 2 * 4 + i % 2 * 2 + i / 2 * 8; }
  static constexpr int vector_of(int half, int t, int u) {
    return u == 8 ? 64 + 4 * half + t : 32 * half + piece_of(t, u / kPacking) * kPacking + u % kPacking;
  }
};

}  // namespace ulpgate::kernels::sm90::attention::narrow
