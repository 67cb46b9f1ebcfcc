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

ULPGATE_DEVICE void describe_down(const Problem& p, Entry& entry, int thread) {
  const Item& item = entry.item;
#pragma unroll 2
  for (int i = thread; i < whole_groups(item.count); i += kGatherThreads) {
    const int place = item.first + min(i, item.count - 1);
    const SortedPair sorted = p.list.sorted[place];
    entry.source[i] = place;
    entry.factor[i] = sorted.weight;
    entry.target[i] = p.reduces ? sorted.pair : sorted.pair / p.a.routing.topk;
  }
  if (thread == kGatherThreads - 1) {
    int finished = 0;
    while ((finished & ~kLargeFlag) < p.schedule.up_tiles) finished = read_counter(p.finished_tiles + item.chunk);
    entry.window = kNoWindow;
    entry.has_large = finished & kLargeFlag;
  }
  __syncwarp();
  Gatherers::meet();
}

// Half a warp copies a token's 256 bytes. `from` is the lane's place in row 0.
ULPGATE_DEVICE void copy_unit(const Entry& entry, int count, const u8* from, u32 row_bytes, u32 to, int thread) {
  const int first_row = thread % 32 / 16 * 4;
  to += thread % 16 / 8 * 1024 + first_row * 128;
#pragma unroll 2
  for (int group = thread / 32; group * 8 < count; group += kGatherThreads / 32) {
    const uint4 four = *reinterpret_cast<const uint4*>(&entry.source[group * 8 + first_row]);
    const u32 rows[4] = {four.x, four.y, four.z, four.w};
    ULPGATE_UNROLL for (int i = 0; i < 4; ++i) {
      copy16(to + group * 2048 + i * 128 + (thread % 8 ^ (first_row + i)) * 16, from + u64{rows[i]} * row_bytes);
    }
  }
}

ULPGATE_DEVICE void run_gatherers(const Pipeline& pipe, int thread) {
  const Problem& p = pipe.p;
  for (Cursor entries, slots;; entries.advance(kEntries)) {
    barrier_at(pipe.head.posted, entries.slot()).wait(entries.parity());
    Entry& entry = pipe.head.entries[entries.slot()];
    const Item& item = entry.item;
    const int count = item.count;
    int window = kNoWindow;
    if (count > 0 && item.is_down == 0) window = describe_up(p, entry, thread);
    if (count > 0 && item.is_down != 0) describe_down(p, entry, thread);
    __syncwarp();
    barrier_at(pipe.head.ready, entries.slot()).arrive_for_warp(thread < 32);
    if (count == 0) break;

    const int units_of_step = window == kNoWindow ? 2 : 1;
    const u8* rows = item.is_down != 0 ? p.h.raised : window == kNoWindow ? p.x.raised : p.x_s8;
    const u32 row_bytes = item.is_down != 0 ? p.h.row_bytes : p.x.row_bytes / 2 * units_of_step;
    const u32 first = item.first_step * units_of_step * kUnitRowBytes;
    const u32 end = first + item.steps * units_of_step * kUnitRowBytes;
    for (int tiles = item.tiles; tiles > 0; --tiles) {
      for (u32 at = first; at < end; at += kUnitRowBytes) {
        barrier_at(pipe.head.tokens_empty, slots.slot()).wait(slots.parity() ^ 1);
        // h may end in the middle of a step. The weights there are zero, so any finite values will do.
        const u8* from = rows + min(at, row_bytes - kUnitRowBytes) + thread % 16 * 16;
        copy_unit(entry, count, from, row_bytes, pipe.unit(slots.slot()), thread);
        arrive_after_copies(barrier_at(pipe.head.tokens_full, slots.slot()));
        slots.advance(p.schedule.token_slots);
      }
    }
    __syncwarp();
    barrier_at(pipe.head.retired, entries.slot()).arrive_for_warp();
  }
  asm volatile("cp.async.wait_all;" ::: "memory");
}

}  // namespace ulpgate::kernels::moe::hopper
