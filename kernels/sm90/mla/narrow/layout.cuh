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

// Where the block's shared memory starts, after what the system keeps. As a constant it folds into every address.
inline constexpr u32 kBase = 1024;

// Named barriers.
inline constexpr u32 kSetUpBarrier = 1;
inline constexpr u32 kScoreSetUpBarrier = 2;
inline constexpr u32 kScoreWarpsBarrier = 3;

struct Arguments : DecodeProblem {
  u32 guess_step;      // the likely distance in tokens from one team's start to the next, in 256ths
  u32 sequence_step;   // the same in sequences, in 65536ths
  int in_flight;       // tiles of consecutive rows that a block may await. With many, the SMs share DRAM unevenly
  int guessed_tiles;   // that are loaded before the schedule is known
  u32* mail_statuses;  // null where no sequence is split
};

struct alignas(128) Header {
  u64 barriers[2 * kLoadWarps + 1];
  float score_scales[kRows];  // fp8 only
  u32 mail_status;
  u32 mail_tag;
  float cache_scale;
  Stretch stretch;
};

// What each thread knows of its block. `warp` counts within its role.
struct Context {
  const Arguments& p;
  Header& header;
  Seat seat;
  int warp;
  int lane;

  // The first two go by load warp. The last two have one phase.
  ULPGATE_DEVICE static Barrier turn() { return {kBase}; }
  ULPGATE_DEVICE static Barrier guess_landed() { return turn()[kLoadWarps]; }
  ULPGATE_DEVICE static Barrier published() { return turn()[2 * kLoadWarps]; }

  ULPGATE_DEVICE int g() const { return lane >> 2; }
  ULPGATE_DEVICE int t() const { return lane & 3; }

  // To the block's next item, if it has one. The score warps need this, since their loop is over queries.
  ULPGATE_DEVICE bool advance(Item& item) const {
    const Item& last = header.stretch.last;
    if (item.sequence == last.sequence) return false;
    const int32_t next = item.sequence + 1;
    item = next == last.sequence ? last : whole_item(p, read_sequence(p, next), seat.group);
    return true;
  }

  template <class Work>
  ULPGATE_DEVICE void for_each_item(Work work) const {
    Item item = header.stretch.first;
    do work(item);
    while (advance(item));
  }
};

// A tile is 8 chunks of 4 consecutive tokens, and 4 strips of the 8 tokens that are the columns of one mma. Where rows
// would share banks, a strip has a token of each chunk, and the chunks are padded: a chunk is then still one copy.
template <KvFormat kFormat>
struct Layout {
  static constexpr bool kIsMxfp4 = kFormat == KvFormat::kMxfp4;
  static constexpr int kPacking = packing(kFormat);
  static constexpr int kRow = row_bytes(kFormat);
  static constexpr bool kIsPadded = !kIsMxfp4;
  static constexpr int kChunk = 4 * kRow + (kIsPadded ? 32 : 0);

  static constexpr u32 token_of(u32 strip, u32 column) { return kIsPadded ? 4 * column + strip : 8 * strip + column; }
  static constexpr u32 row_of(u32 token) { return token / 4 * kChunk + token % 4 * kRow; }

  // A stage holds what is loaded: the chunks, then MXFP4's multipliers in bf16. Those of the value are pairs, as
  // [2 halves][32 tokens][4 t]. Those of the rotary part are [32 tokens][2 halves], each in a word with kTwoStepsBit.
  static constexpr int kMultipliers = 8 * kChunk;
  static constexpr int kRotaryMultipliers = kMultipliers + 2 * kTileTokens * 16;
  static constexpr int kBarriers = kIsMxfp4 ? kRotaryMultipliers + kTileTokens * 8 : kMultipliers;
  static constexpr int kStage = kBarriers + (kIsMxfp4 ? 64 : 128);

  // A slot holds what is computed: the scores as [2 halves][8 g][4 strips][4 t] float4, and MXFP4's values as bf16.
  // The weights and the factors overwrite the first half, and the totals the second.
  static constexpr int kScoreHalf = 2048;
  static constexpr int kWeightStep = 128;
  static constexpr int kValues = 2 * kScoreHalf;
  static constexpr int kSlot = kValues + (kIsMxfp4 ? kTileTokens * 2 * kValueDims : 0);

  static constexpr int scores_of(int g, int strip, int t) { return g * 256 + (strip ^ (g & 1)) * 64 + t * 16; }
  static constexpr int weights_of(int g, int t) { return scores_of(g, 0, t); }
  static constexpr u32 kToFactors = 64;  // from the weights, by exclusive or

  // q passes through here on its way to registers. With MXFP4 it borrows a slot's values.
  static constexpr int kQuery = sizeof(Header);
  static constexpr int kQueryVector = 1024 + 64;
  static constexpr int kFirstSlot = ceil_div(kQuery + (kIsMxfp4 ? 0 : 18 * kQueryVector), 256) * 256;

  static constexpr u32 kStages = kFormat == KvFormat::kBf16 ? 4 : 8;
  static constexpr u32 kSlots = kIsMxfp4 ? 4 : kStages;
  static constexpr int kFirstStage = kFirstSlot + kSlots * kSlot;
  static constexpr int kBytes = kFirstStage + kStages * kStage;

  // The first stage's barriers. They lie in it so that one offset serves for all of a stage.
  static constexpr u32 kLoaded = kBase + kFirstStage + kBarriers;
  static constexpr u32 kScored = kLoaded + 8;
  static constexpr u32 kWeighted = kLoaded + 16;
  static constexpr u32 kEmptied = kLoaded + 24;

  // Scattered rows need more tiles in flight: requesting a tile row by row takes about as long as its arrival.
  static constexpr int kInFlightScattered = kFormat == KvFormat::kBf16 ? 3 : 6;

  static_assert(kTileTokens == 32, "a load warp takes one token a lane");
  static_assert(kStages >= kLoadWarps, "a load warp would be a whole phase ahead of a barrier");
  static_assert(kStages >= kInFlightScattered && kFirstStage % 128 == 0 && kBytes <= 227 * 1024);

  // A vector is 8 dimensions. In each half of a row, lane t owns nine: u = 0 to 7 from the value, read 16 bytes at a
  // time, and u = 8 from the rotary part. The sum does not mind the order, so long as q has the same.
  static constexpr u32 piece_of(u32 t, u32 i) { return t % 2 + t / 2 * 4 + i % 2 * 2 + i / 2 * 8; }
  static constexpr u32 value_vector(u32 t, u32 u) { return piece_of(t, u / kPacking) * kPacking + u % kPacking; }
};

// A tile's places in the rings, as offsets.
template <KvFormat kFormat>
struct Tile {
  using L = Layout<kFormat>;

  u32 stage = 0;
  u32 slot = 0;
  u32 parity = 0;

  // Counted over all of the block's items.
  ULPGATE_DEVICE static Tile numbered(u32 n) {
    return {n % L::kStages * L::kStage, n % L::kSlots * L::kSlot, n / L::kStages % 2};
  }

  ULPGATE_DEVICE Tile next() const {
    const bool wraps = stage == (L::kStages - 1) * L::kStage;
    return {wraps ? 0 : stage + L::kStage, slot == (L::kSlots - 1) * L::kSlot ? 0 : slot + L::kSlot,
            wraps ? parity ^ 1 : parity};
  }

  ULPGATE_DEVICE Barrier barrier(u32 of_first_stage) const { return {of_first_stage + stage}; }
  ULPGATE_DEVICE void await(u32 event) const { barrier(event).wait(parity); }
  ULPGATE_DEVICE void announce(u32 event) const { release(barrier(event)); }
};

// Weights have no sign. This one, on a lane's first word of them, says that its rows' references have moved.
inline constexpr u32 kMovedBit = 1U << 31;

// The tile has a scale too large for one multiplication.
inline constexpr u32 kTwoStepsBit = 1U << 31;

}  // namespace ulpgate::kernels::sm90::attention::narrow
