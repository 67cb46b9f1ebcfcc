// The warp that takes items from the queue and streams their weights, without waiting for their activations.
//
// Every item, a block's first too, is drawn by a ticket, and a block runs its items in order.
// Only stage 2 waits, and only for earlier tickets, which running blocks hold.
// So the layer finishes however few of its blocks the GPU has room for.
#pragma once

#include "kernels/sm90/moe/queue.cuh"

namespace ulpgate::kernels::moe::hopper {

class Streamer {
 public:
  ULPGATE_DEVICE Streamer(const Pipeline& pipe, const WeightMaps& maps, int ticket)
      : pipe_(pipe), p_(pipe.p), maps_(maps), queue_(pipe.head.queue), ticket_(ticket) {}

  // An s8 item that met a misfit is run again in bf16, by this block and before anything that could wait for it.
  ULPGATE_DEVICE void run() {
    Cursor oldest;     // the first entry whose verdict has not been read,
    int unjudged = 0;  // and how many have been posted from it on
    for (;;) {
      const int place = uniform(unmixed_place(p_.schedule, queue_, ticket_));
      // Within stage 1 a verdict is read an item late, when it costs no wait.
      const bool is_redo = unjudged > (place < queue_.up_items ? 1 : 0);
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
        item = decode(place);
      }
      post(item);
      if (item.count == 0) return;
      if (item.is_down == 0) ++unjudged;
      if (item.is_down != 0) oldest = entries_;
      stream(item, !is_redo);
    }
  }

 private:
  static constexpr int kMostMisfits = 2;  // after these, the block stops trying s8

  ULPGATE_DEVICE bool has_misfit(Cursor entry) const {
    if (pipe_.head.entries[entry.slot()].item.tries_s8 == 0) return false;
    barrier_at(pipe_.head.judged, entry.slot()).wait(entry.parity());
    return pipe_.head.entries[entry.slot()].misfit != 0;
  }

  ULPGATE_DEVICE Item first_try(int place) const {
    Item item = up_item(p_.schedule, place);
    item.tries_s8 = p_.schedule.tries_s8 && misfits_ < kMostMisfits ? 1 : 0;
    item.clears = place < queue_.clearers ? place : -1;
    return item;
  }

  ULPGATE_DEVICE Item decode(int place) const {
    Item item = place < queue_.up_items ? first_try(place) : down_item(p_.schedule, queue_, place - queue_.up_items);
    if (item.chunk >= queue_.chunks.all) return {};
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
      if (word < words) copy_word_async(to + 4 * i, w.scales + 4 * word);
    }
  }

  ULPGATE_DEVICE void load_step(int is_down, u32 first_row, u32 second_row, int step) const {
    constexpr u32 kShuffledScaleBytes = kStepRows * kStepBlocks;
    const ExpertWeights& w = p_.weights(is_down != 0);
    const Barrier full = barrier_at(pipe_.head.weights_full, slots_.slot());
    const u32 codes = pipe_.weights(slots_.slot());
    const u32 scales = codes + kCodeBytes;
    if (!w.is_shuffled) {
      copy_plain_scales(w, scales, first_row, step);
      copy_plain_scales(w, scales + kScaleBytes / 2, second_row, step);
      hold_for_copies(full);
      __syncwarp();
    }
    if (!elect()) return;
    full.arrive_expecting(kCodeBytes + (w.is_shuffled ? kShuffledScaleBytes : 0));
    ULPGATE_UNROLL for (u32 box = 0; box < 2; ++box) {
      const u32 starts[2] = {codes + box * kCodeBytes / 2, scales + box * kShuffledScaleBytes / 2};
      for_each_box(
          p_, maps_, is_down, box == 0 ? first_row : second_row, step,
          [&](int part, const CUtensorMap& map, u32 x, u32 y, u32 z) { stream_box(starts[part], map, x, y, z, full); });
    }
  }

  const Pipeline& pipe_;
  const Problem& p_;
  const WeightMaps& maps_;
  const Queue& queue_;
  int ticket_;  // in lane 0
  Cursor entries_;
  Cursor slots_;
  Cursor landed_;
  int flying_ = 0;
  int misfits_ = 0;
};

}  // namespace ulpgate::kernels::moe::hopper
