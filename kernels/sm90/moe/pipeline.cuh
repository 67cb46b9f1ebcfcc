// A block's shared memory: three rings, of items, of steps of weights, and of activations.
// One warp takes items and streams their weights, three gather activations, and two warpgroups multiply.
#pragma once

#include "kernels/sm90/moe/problem.cuh"

namespace ulpgate::kernels::moe::hopper {

inline constexpr int kGatherThreads = 96;
inline constexpr int kMultiplyThreads = 256;
inline constexpr int kProducerThreads = 32 + kGatherThreads;
inline constexpr int kLayerThreads = kProducerThreads + kMultiplyThreads;
inline constexpr int kEntries = 4;
inline constexpr int kCachedChunks = 320;

// The mask tells the compiler the range.
ULPGATE_DEVICE int multiplier_index() { return (fresh_thread_index() - kProducerThreads) & (kMultiplyThreads - 1); }

using Gatherers = Meeting<1, kGatherThreads>;
using Producers = Meeting<3, kProducerThreads>;
using Multipliers = Meeting<2, kMultiplyThreads>;

// A chunk's tokens, by one tile of h or a run of tiles of the output.
struct alignas(16) Item {
  int count;  // of tokens; 0 ends the queue
  int first;  // in the sorted pairs
  int expert;
  int chunk;
  int is_down;  // stage 2
  int tile;
  int tiles;
  int split;
  int first_step;
  int steps;     // for each tile
  int tries_s8;  // the gatherers decide
  int clears;    // which share of the sums, or -1
};

// An item in the ring, with what the gatherers found for each of its tokens.
struct Entry {
  Item item;
  int window;                        // the weights' least scale if the item runs in s8, else kNoWindow
  int has_large;                     // some activations did not fit the bf16 operands
  int misfit;                        // s8 met a scale outside the window
  alignas(16) u32 source[kWidest];   // the row of operands
  alignas(8) float factor[kWidest];  // the routing weight; in stage 1, TokenForm::unit
  alignas(8) int target[kWidest];    // the row of sums; in stage 1, TokenForm::offset
};

// What follows from the routing. Every block finds the same.
struct Queue {
  ChunkCounts chunks;
  int up_items;
  int clearers;      // the first items, which each clear a share of the sums
  int mixed_chunks;  // the first chunks, whose stage 2 alternates with stage 1 of the last ones
  int long_chunks;   // these have early runs
  Runs early;
};

struct Head {
  u64 weights_full[kMostSlots], weights_empty[kMostSlots];
  u64 tokens_full[kMostSlots], tokens_empty[kMostSlots];
  u64 posted[kEntries], ready[kEntries], judged[kEntries], retired[kEntries];
  u64 idle;  // nothing arrives, so a wait for parity 1 passes at once
  Queue queue;
  u32 used_experts[32];  // a bit for each, from the last down
  Entry entries[kEntries];
  Chunk chunks[kCachedChunks];
};

static_assert(sizeof(Head) + 16 <= kHeadBytes && kHeadBytes % 1024 == 0 && kWeightSlotBytes % 1024 == 0);

ULPGATE_DEVICE Barrier barrier_at(const u64* barriers, int index) { return Barrier{shared_address(barriers)}[index]; }

// A place in a ring.
struct Cursor {
  u32 place = 0;  // the slot, under the parity of the lap. That drops out of the products that make addresses.

  ULPGATE_DEVICE int slot() const { return static_cast<int>(place & 0x7FFFFFFF); }
  ULPGATE_DEVICE u32 parity() const { return place >> 31; }
  ULPGATE_DEVICE void advance(int slots) { place = slot() == slots - 1 ? ~place & 0x80000000 : place + 1; }
};

struct Pipeline {
  const Problem& p;
  Head& head;
  u32 start;  // the shared address of the first slot

  // `memory` is aligned to 1024.
  ULPGATE_DEVICE Pipeline(const Problem& problem, u8* memory)
      : p(problem), head(*reinterpret_cast<Head*>(memory)), start(shared_address(memory) + kHeadBytes) {}

  ULPGATE_DEVICE u32 spare() const { return start - 16; }  // nothing writes there
  ULPGATE_DEVICE u32 weights(int slot) const { return start + slot * kWeightSlotBytes; }
  ULPGATE_DEVICE u32 tokens(int slot) const {
    return start + p.schedule.tokens_start + slot * p.schedule.token_slot_bytes;
  }

  ULPGATE_DEVICE void init_barriers() const {
    const int i = thread_index();
    if (i < kMostSlots) {
      barrier_at(head.weights_full, i).init(1);
      barrier_at(head.weights_empty, i).init(kMultiplyThreads);
      barrier_at(head.tokens_full, i).init(kGatherThreads);
      barrier_at(head.tokens_empty, i).init(kMultiplyThreads);
    }
    if (i < kEntries) {
      barrier_at(head.posted, i).init(32);
      barrier_at(head.ready, i).init(kGatherThreads);
      barrier_at(head.judged, i).init(1);
      barrier_at(head.retired, i).init(kGatherThreads + kMultiplyThreads);
    }
    if (i == 0) barrier_at(&head.idle, 0).init(1);
    if (i < 32) head.used_experts[i] = 0;
    publish_to_matrix_units();
  }
};

// Whether a run of tiles keeps its activations in the ring, and does not copy them again for each tile.
ULPGATE_DEVICE bool keeps_tokens(const Problem& p, const Item& item) {
  return item.count <= kWidestPaired && item.steps < p.schedule.token_slots;
}

// The row of the weights where a tile's first or second 128 rows start.
ULPGATE_DEVICE u32 box_row(const Problem& p, const Item& item, int tile, int box) {
  if (item.is_down != 0) return item.expert * p.a.w2.rows + tile * kStepRows + box * kUpColumns;
  return item.expert * p.a.w1.rows + box * (p.a.w1.rows / 2) + tile * kUpColumns;
}

// Calls visit(part, map, x, y, z) for a step's codes in 128 rows, which are part 0, and for their scales if shuffled.
template <class Visit>
ULPGATE_DEVICE void for_each_box(const Problem& p, const WeightMaps& maps, int is_down, u32 row, int step,
                                 Visit visit) {
  if (p.a.w1.is_shuffled) {
    visit(0, maps.codes[is_down], 0, step * 16, row / 16);
    visit(1, maps.scales[is_down], 0, step, row / 32);
  } else {
    visit(0, maps.codes[is_down], step * 16, row, 0);
  }
}

}  // namespace ulpgate::kernels::moe::hopper
