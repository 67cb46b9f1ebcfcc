// The three warps that wait for what an item depends on, choose its arithmetic, and copy its activations.
// A unit holds groups of 8 tokens, each as two slabs of 128 swizzled bytes a token.
#pragma once

#include "kernels/sm90/moe/pipeline.cuh"

namespace ulpgate::kernels::moe::hopper {

// The tables are filled to a whole group, with the last token again.
ULPGATE_DEVICE int whole_groups(int count) { return ceil_div(count, 8) * 8; }

// The item runs in s8 only if its expert and all its tokens allow it. Returns the window.
ULPGATE_DEVICE int describe_up(const Problem& p, Entry& entry, int thread) {
  const Item& item = entry.item;
  const int guess = item.tries_s8 != 0 ? __ldcg(p.windows + item.expert) : kNoWindow;
  float least_unit = 1;
#pragma unroll 2
  for (int i = thread; i < whole_groups(item.count); i += kGatherThreads) {
    const int token = __ldcg(&p.list.sorted[item.first + min(i, item.count - 1)].pair) / p.a.routing.topk;
    const TokenForm form = p.forms[token];
    entry.source[i] = token;
    entry.factor[i] = form.unit;
    entry.target[i] = form.offset;
    least_unit = fminf(least_unit, form.unit);
  }
  const bool has_large = Gatherers::any(least_unit == TokenForm::kTooLarge);
  const int window = Gatherers::any(least_unit <= TokenForm::kOnlyBf16) ? kNoWindow : guess;
  if (thread == 0) {
    entry.window = window;
    entry.has_large = has_large ? 1 : 0;
  }
  return window;
}

ULPGATE_DEVICE void describe_down(const Problem& p, Entry& entry, int clearers, int thread) {
  const Item& item = entry.item;
#pragma unroll 2
  for (int i = thread; i < whole_groups(item.count); i += kGatherThreads) {
    const int place = item.first + min(i, item.count - 1);
    const SortedPair sorted = p.list.sorted[place];
    entry.source[i] = place;
    entry.factor[i] = sorted.weight;
    entry.target[i] = p.reduces ? sorted.pair : sorted.pair / p.a.routing.topk;
  }
  // The last warp has the fewest tokens.
  if (thread >= kGatherThreads - 2) {
    const bool watches_tiles = thread == kGatherThreads - 1;
    const int* counter = watches_tiles ? p.finished_tiles + item.chunk : p.cleared;
    int seen = 0;
    while ((seen & ~kLargeFlag) < (watches_tiles ? p.schedule.up_tiles : clearers)) seen = read_counter(counter);
    if (watches_tiles) {
      entry.window = kNoWindow;
      entry.has_large = seen & kLargeFlag;
    }
  }
  __syncwarp();
  Gatherers::meet();
}

// The multipliers need a bias only after their products, and would then wait for memory. A line holds 32.
ULPGATE_DEVICE void prefetch_biases(const Problem& p, const Item& item) {
  const ExpertWeights& w = p.weights(item.is_down != 0);
  const int thread = fresh_thread_index() - 32;
  if (w.bias == nullptr || thread >= item.tiles * 8) return;
  const u32 row = box_row(p, item, item.tile + thread / 8, thread / 4 % 2) + thread % 4 * 32;
  if (row < w.first_row(p.a.experts)) prefetch_line(w.bias + row);
}

// The thread's part of each unit: 16 bytes in both slabs, of two tokens in every third group.
// Each instruction here takes an issue slot from the multipliers, so the rows stay in registers.
class UnitCopier {
 public:
  ULPGATE_DEVICE UnitCopier(const Entry& entry, int thread) : thread_(thread) {
    groups_ = uniform(ceil_div(entry.item.count, 8) - thread / 32);
    ULPGATE_UNROLL for (int i = 0; i < kRounds; ++i) {
      const int group = i * kWarps < groups_ ? i * kWarps + thread / 32 : 0;
      rows_[i] = *reinterpret_cast<const uint2*>(&entry.source[group * 8 + thread % 32 / 8 * 2]);
    }
  }

  // `from` is the unit's place in row 0.
  ULPGATE_DEVICE void copy(u32 to, const u8* from, u32 row_bytes) const {
    const int row = thread_ % 32 / 8 * 2;
    const u32 first = to + thread_ / 32 * 2048 + row * 128 + (thread_ % 8 ^ row) * 16;
    from = whole(from + thread_ % 8 * 16);
    ULPGATE_UNROLL for (int i = 0; i < kRounds; ++i) {
      if (i * kWarps >= groups_) break;
      ULPGATE_UNROLL for (int j = 0; j < 4; ++j) {
        const u8* source = from + u64{j < 2 ? rows_[i].x : rows_[i].y} * row_bytes;
        copy_async((j < 2 ? first : first ^ 0x90) + i * kWarps * 2048 + j % 2 * 1024, source + j % 2 * 128);
      }
    }
  }

 private:
  static constexpr int kWarps = kGatherThreads / 32;
  static constexpr int kRounds = ceil_div(kWidest / 8, kWarps);

  int thread_;
  int groups_;  // from the warp's first on
  uint2 rows_[kRounds];
};

// The first items each clear a share of the sums, a little with each unit, so that the stores hide behind the products.
class Clearer {
 public:
  ULPGATE_DEVICE explicit Clearer(const Item& item) : row_(item.clears) {}

  ULPGATE_DEVICE bool has_work() const { return row_ >= 0; }

  ULPGATE_DEVICE void clear_some(const Pipeline& pipe) {
    constexpr int kStores = 5;
    const Problem& p = pipe.p;
    const int thread = fresh_thread_index() - 32;
    auto* quads = reinterpret_cast<float4*>(p.sums + int64_t{row_} * p.a.hidden) + done_ + thread;
    ULPGATE_UNROLL for (int i = 0; i < kStores * kGatherThreads; i += kGatherThreads) {
      store_if(done_ + thread + i < p.a.hidden / 4, quads + i, {0, 0, 0, 0});
    }
    done_ += kStores * kGatherThreads;
    if (done_ < p.a.hidden / 4) return;
    done_ = 0;
    row_ += pipe.head.queue.clearers;
    if (row_ < p.a.routing.tokens) return;
    row_ = -1;
    Gatherers::meet();
    if (thread == 0) count_up(p.cleared);
    __syncwarp();
  }

 private:
  int row_;
  int done_ = 0;  // of the row
};

ULPGATE_DEVICE void gather_item(const Pipeline& pipe, const Entry& entry, bool is_s8, Cursor& slots, int thread) {
  const Problem& p = pipe.p;
  const Item& item = entry.item;
  const int units_of_step = is_s8 ? 1 : 2;
  const u8* rows = item.is_down != 0 ? p.h.raised : is_s8 ? p.x_s8 : p.x.raised;
  const u32 row_bytes = item.is_down != 0 ? p.h.row_bytes : p.x.row_bytes / 2 * units_of_step;
  const u32 first = item.first_step * units_of_step * kUnitRowBytes;
  const u32 end = first + item.steps * units_of_step * kUnitRowBytes;
  const UnitCopier copier(entry, thread);
  Clearer clearer(item);
  // A unit whose place has this bit is the second of a pair.
  const u32 second = !is_s8 && item.count <= kWidestPaired ? kUnitRowBytes : 0;
  for (int tiles = keeps_tokens(p, item) ? 1 : item.tiles; tiles > 0; --tiles) {
    for (u32 at = first; at < end; at += kUnitRowBytes) {
      const bool is_second = (at & second) != 0;
      if (!is_second) barrier_at(pipe.head.tokens_empty, slots.slot()).wait(slots.parity() ^ 1);
      // h may end in the middle of a step. The weights there are zero, so any finite values will do.
      copier.copy(pipe.tokens(slots.slot()) + (is_second ? p.schedule.token_slot_bytes / 2 : 0),
                  rows + min(at, row_bytes - kUnitRowBytes), row_bytes);
      if (second != 0 && !is_second) continue;
      arrive_after_copies(barrier_at(pipe.head.tokens_full, slots.slot()));
      slots.advance(p.schedule.token_slots);
      if (clearer.has_work() && at >= first + 6 * kUnitRowBytes) clearer.clear_some(pipe);
    }
  }
  while (clearer.has_work()) clearer.clear_some(pipe);
}

ULPGATE_DEVICE void run_gatherers(const Pipeline& pipe, int thread) {
  for (Cursor entries, slots;; entries.advance(kEntries)) {
    barrier_at(pipe.head.posted, entries.slot()).wait(entries.parity());
    Entry& entry = pipe.head.entries[entries.slot()];
    const int count = entry.item.count;
    int window = kNoWindow;
    if (count > 0 && entry.item.is_down == 0) window = describe_up(pipe.p, entry, thread);
    if (count > 0 && entry.item.is_down != 0) describe_down(pipe.p, entry, pipe.head.queue.clearers, thread);
    __syncwarp();
    arrive(barrier_at(pipe.head.ready, entries.slot()));
    if (count == 0) break;
    prefetch_biases(pipe.p, entry.item);
    __syncwarp();
    gather_item(pipe, entry, uniform(window) != kNoWindow, slots, thread);
    __syncwarp();
    arrive(barrier_at(pipe.head.retired, entries.slot()));
  }
  wait_for_copies();
}

}  // namespace ulpgate::kernels::moe::hopper
