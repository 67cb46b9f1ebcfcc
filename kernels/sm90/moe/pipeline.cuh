// A block's shared memory: three rings, of items, of steps of weights, and of units of activations.
// One warp takes items and streams their weights, three gather activations, and two warpgroups multiply.
#pragma once

#include "kernels/sm90/moe/problem.cuh"

namespace ulpgate::kernels::moe::hopper {

inline constexpr int kGatherThreads = 96;
inline constexpr int kMultiplyThreads = 256;
inline constexpr int kLayerThreads = 32 + kGatherThreads + kMultiplyThreads;
inline constexpr int kEntries = 4;
inline constexpr int kCachedChunks = 320;

// The mask tells the compiler the range.
ULPGATE_DEVICE int multiplier_index() {
  return (fresh_thread_index() - (kLayerThreads - kMultiplyThreads)) & (kMultiplyThreads - 1);
}

using Gatherers = Meeting<1, kGatherThreads>;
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

struct Head {
  u64 weights_full[kMostSlots], weights_empty[kMostSlots];
  u64 tokens_full[kMostSlots], tokens_empty[kMostSlots];
  u64 posted[kEntries], ready[kEntries], judged[kEntries], retired[kEntries];
  u64 idle;      // nothing arrives, so a wait for parity 1 passes at once
  int clearers;  // the items that clear a share of the sums
  Entry entries[kEntries];
  alignas(512) Chunk chunks[kCachedChunks];
};

// Lanes find their codes by XOR, so those start at a multiple of this.
inline constexpr u32 kCodeAlignment = 2048;
static_assert(sizeof(Head) + kCodeAlignment - 1024 <= kHeadBytes);

ULPGATE_DEVICE Barrier barrier_at(const u64* barriers, int index) { return Barrier{shared_address(barriers)}[index]; }

// A place in a ring.
struct Cursor {
  int place = 0;  // twice the slot, plus the parity of the lap

  ULPGATE_DEVICE int slot() const { return place >> 1; }
  ULPGATE_DEVICE u32 parity() const { return place & 1; }
  ULPGATE_DEVICE int previous_slot(int slots) const { return (place < 2 ? slots : slot()) - 1; }
  ULPGATE_DEVICE void advance(int slots) { place = place + 2 >= 2 * slots ? ~place & 1 : place + 2; }
};

struct Pipeline {
  const Problem& p;
  Head& head;
  u32 start;  // the shared address of the first slot

  // `memory` is aligned to 1024.
  ULPGATE_DEVICE Pipeline(const Problem& problem, u8* memory)
      : p(problem),
        head(*reinterpret_cast<Head*>(memory)),
        start((shared_address(memory) + kHeadBytes) / kCodeAlignment * kCodeAlignment) {}

  ULPGATE_DEVICE u32 codes(int slot) const { return start + slot * kCodeBytes; }
  ULPGATE_DEVICE u32 scales(int slot) const { return start + p.schedule.scales_start + slot * kScaleBytes; }
  ULPGATE_DEVICE u32 unit(int slot) const { return start + p.schedule.units_start + slot * p.schedule.unit_bytes; }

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
    publish_to_matrix_units();
  }
};

// The copy of a plain row's scales starts with the word that holds the byte this far before them.
// That keeps neighbouring rows equally far apart, whatever their pitch.
constexpr u32 plain_scale_lead(u32 blocks) { return blocks % 4 == 3 ? 1 : 0; }

// The row of the weights where a tile's first or second 128 rows start.
ULPGATE_DEVICE u32 box_row(const Problem& p, const Item& item, int tile, int box) {
  if (item.is_down != 0) return item.expert * p.a.w2.rows + tile * kStepRows + box * kUpColumns;
  return item.expert * p.a.w1.rows + box * (p.a.w1.rows / 2) + tile * kUpColumns;
}

}  // namespace ulpgate::kernels::moe::hopper
