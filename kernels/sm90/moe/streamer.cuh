// The warp that takes items from the queue and streams their weights, without waiting for their activations.
//
// The queue holds all of stage 1 and then all of stage 2. Every item, a block's first too, is drawn by a ticket, and a
// block runs its items in order. Only stage 2 waits, and only for earlier tickets, which running blocks hold.
// So the layer finishes however few of its blocks the GPU has room for.
#pragma once

#include "kernels/sm90/moe/pipeline.cuh"

namespace ulpgate::kernels::moe::hopper {

class Streamer {
 public:
  ULPGATE_DEVICE Streamer(const Pipeline& pipe, const WeightMaps& maps, ChunkCounts counts, int ticket)
      : pipe_(pipe), p_(pipe.p), maps_(maps), counts_(counts), ticket_(ticket) {}

  // An s8 item that met a misfit is run again in bf16, by this block and before anything that could wait for it.
  ULPGATE_DEVICE void run() {
    Cursor oldest;     // the first entry whose verdict has not been read,
    int unjudged = 0;  // and how many have been posted from it on
    for (;;) {
      const int ticket = uniform(ticket_);
      // Within stage 1 a verdict is read an item late, when it costs no wait.
      const bool is_redo = unjudged > (ticket < up_items() ? 1 : 0);
      Item item{};
      if (is_redo) {
        const Cursor entry = oldest;
        oldest.advance(kEntries);
        --unjudged;
        if (!has_misfit(entry)) continue;
        item = pipe_.head.entries[entry.slot()].item;
        item.tries_s8 = 0;
        item.clears = -1;
        ++misfits_;
      } else {
        item = decode(ticket);
      }
      post(item);
      if (item.count == 0) return;
      if (item.is_down == 0) ++unjudged;
      stream(item, !is_redo);
    }
  }

 private:
  static constexpr int kMostMisfits = 2;  // after these, the block stops trying s8

  ULPGATE_DEVICE int up_items() const { return counts_.all * p_.schedule.up_tiles * p_.schedule.splits; }

  ULPGATE_DEVICE bool has_misfit(Cursor entry) const {
    if (pipe_.head.entries[entry.slot()].item.tries_s8 == 0) return false;
    barrier_at(pipe_.head.judged, entry.slot()).wait(entry.parity());
    return pipe_.head.entries[entry.slot()].misfit != 0;
  }

  // The shared expert's chunks are the widest. They open stage 1 and may end it last, so stage 2 has them in its
  // middle.
  ULPGATE_DEVICE int down_chunk(int place) const {
    const int wide = counts_.of_last_expert;
    const int before = (counts_.all - wide) / 2;
    if (place < before) return place + wide;
    return place < before + wide ? place - before : place;
  }

  ULPGATE_DEVICE Item up_item(u32 index) const {
    const Schedule& s = p_.schedule;
    const u32 tile = index / s.splits;
    Item item{.chunk = static_cast<int>(tile / s.up_tiles),
              .tile = static_cast<int>(tile % s.up_tiles),
              .tiles = 1,
              .split = static_cast<int>(index % s.splits),
              .tries_s8 = s.tries_s8 && misfits_ < kMostMisfits ? 1 : 0,
              .clears = static_cast<int>(index) < pipe_.head.clearers ? static_cast<int>(index) : -1};
    item.first_step = item.split * s.up_steps / s.splits;
    item.steps = (item.split + 1) * s.up_steps / s.splits - item.first_step;
    return item;
  }

  // The last chunks come in shorter runs, so that the blocks end together.
  ULPGATE_DEVICE Item down_item(u32 index) const {
    const Schedule& s = p_.schedule;
    const int long_chunks = max(counts_.all - s.late_chunks, 0);
    const u32 long_items = long_chunks * s.early.items;
    const bool is_late = index >= long_items;
    const Runs runs = is_late ? s.late : s.early;
    if (is_late) index -= long_items;
    const auto tile = static_cast<int>(index % runs.items * runs.tiles);
    return {.chunk = down_chunk(static_cast<int>(index / runs.items) + (is_late ? long_chunks : 0)),
            .is_down = 1,
            .tile = tile,
            .tiles = min(runs.tiles, s.down_tiles - tile),
            .steps = s.down_steps,
            .clears = -1};
  }

  ULPGATE_DEVICE Item decode(int ticket) const {
    Item item = ticket < up_items() ? up_item(ticket) : down_item(ticket - up_items());
    if (item.chunk >= counts_.all) return {};
    const Chunk chunk = item.chunk < kCachedChunks ? pipe_.head.chunks[item.chunk] : p_.list.chunks[item.chunk];
    item.expert = chunk.expert;
    item.first = chunk.first;
    item.count = chunk.count;
    return item;
  }

  ULPGATE_DEVICE void post(const Item& item) {
    barrier_at(pipe_.head.retired, entries_.slot()).wait(entries_.parity() ^ 1);
    __syncwarp();
    if (own_lane() == 0) pipe_.head.entries[entries_.slot()].item = item;
    __syncwarp();
    arrive(barrier_at(pipe_.head.posted, entries_.slot()));
    entries_.advance(kEntries);
  }

  // The next ticket is drawn at the last step: sooner would claim work that another block is free for.
  ULPGATE_DEVICE void stream(const Item& item, bool draws) {
    for (int tile = item.tile; tile < item.tile + item.tiles; ++tile) {
      for (int step = item.first_step; step < item.first_step + item.steps; ++step) {
        const bool is_last = tile + 1 == item.tile + item.tiles && step + 1 == item.first_step + item.steps;
        if (draws && is_last && own_lane() == 0) ticket_ = atomicAdd(p_.tickets, 1);
        limit_loads();
        barrier_at(pipe_.head.weights_empty, slots_.slot()).wait(slots_.parity() ^ 1);
        load_step(item.is_down, box_row(p_, item, tile, 0), box_row(p_, item, tile, 1), step);
        slots_.advance(p_.schedule.weight_slots);
      }
    }
  }

  // A deeper queue at the memory only delays the block's small, urgent accesses.
  ULPGATE_DEVICE void limit_loads() {
    if (flying_ < p_.schedule.in_flight) {
      ++flying_;
      return;
    }
    barrier_at(pipe_.head.weights_full, landed_.slot()).wait(landed_.parity());
    landed_.advance(p_.schedule.weight_slots);
  }

  // Plain rows of scales have any pitch, which the copy engine does not take. Rows come in runs of 32.
  ULPGATE_DEVICE void copy_plain_scales(const ExpertWeights& w, u32 to, u32 first_row, int step) const {
    const u64 words = w.first_row(p_.a.experts) * w.blocks / 4;
#pragma unroll 4
    for (u32 i = own_lane(); i < kUpColumns * 3; i += 32) {
      const u64 word =
          (u64{first_row + i / 3} * w.blocks + step * kStepBlocks + i % 3 * 4 - plain_scale_lead(w.blocks)) / 4;
      if (word < words) copy4(to + 4 * i, w.scales + 4 * word);
    }
  }

  ULPGATE_DEVICE void load_step(int is_down, u32 first_row, u32 second_row, int step) const {
    constexpr u32 kShuffledScaleBytes = kStepRows * kStepBlocks;
    const ExpertWeights& w = p_.weights(is_down != 0);
    const Barrier full = barrier_at(pipe_.head.weights_full, slots_.slot());
    const u32 codes = pipe_.codes(slots_.slot());
    const u32 scales = pipe_.scales(slots_.slot());
    if (!w.is_shuffled) {
      copy_plain_scales(w, scales, first_row, step);
      copy_plain_scales(w, scales + kScaleBytes / 2, second_row, step);
      hold_for_copies(full);
      __syncwarp();
    }
    if (!elect()) return;
    full.arrive_expecting(kCodeBytes + (w.is_shuffled ? kShuffledScaleBytes : 0));
    ULPGATE_UNROLL for (u32 box = 0; box < 2; ++box) {
      const u32 row = box == 0 ? first_row : second_row;
      if (w.is_shuffled) {
        stream_box(codes + box * kCodeBytes / 2, maps_.codes[is_down], 0, step * 16, row / 16, full);
        stream_box(scales + box * kShuffledScaleBytes / 2, maps_.scales[is_down], 0, step, row / 32, full);
      } else {
        stream_box(codes + box * kCodeBytes / 2, maps_.codes[is_down], step * 16, row, 0, full);
      }
    }
  }

  const Pipeline& pipe_;
  const Problem& p_;
  const WeightMaps& maps_;
  ChunkCounts counts_;
  int ticket_;  // in lane 0
  Cursor entries_;
  Cursor slots_;
  Cursor landed_;
  int flying_ = 0;
  int misfits_ = 0;
};

}  // namespace ulpgate::kernels::moe::hopper
