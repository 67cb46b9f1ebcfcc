// The order of the items. A chunk's stage 2 always has later tickets than its stage 1 and than all that clear the sums.
#pragma once

#include "kernels/sm90/moe/pipeline.cuh"

namespace ulpgate::kernels::moe::hopper {

ULPGATE_DEVICE Queue make_queue(const Problem& p, ChunkCounts chunks) {
  const Schedule& s = p.schedule;
  const auto blocks = static_cast<int>(gridDim.x);
  Queue queue{.chunks = chunks,
              .up_items = chunks.all * s.up_tiles * s.splits,
              .mixed_chunks = max(chunks.all - s.lag, 0),
              .long_chunks = max(chunks.all - s.late_chunks, 0),
              .early = s.early};
  const int unmixed_items = (chunks.all - queue.mixed_chunks) * s.up_tiles * s.splits;
  queue.clearers = p.reduces ? 0 : min(min(unmixed_items, p.a.routing.tokens), blocks);
  if (!s.has_even_chunks || chunks.all == 0 || chunks.all > blocks || queue.mixed_chunks > 0) return queue;
  // One run for each block, if that leaves few of them idle.
  const int tiles = ceil_div<u32>(s.down_tiles, static_cast<u32>(blocks) / chunks.all);
  if (tiles <= kLongestRun && 5 * chunks.all * s.down_tiles >= 4 * tiles * blocks) {
    queue.early = {tiles, static_cast<int>(ceil_div<u32>(s.down_tiles, tiles))};
    queue.long_chunks = chunks.all;
  }
  return queue;
}

// A ticket's place in an order that has all of stage 1 first.
// Stage 1 waits for memory and stage 2 for instructions, so the queue mixes them where it is long enough.
ULPGATE_DEVICE int unmixed_place(const Schedule& s, const Queue& queue, int ticket) {
  const int ups = s.up_tiles * s.splits;
  const int first = queue.up_items - queue.mixed_chunks * ups;
  const u32 both = ups + queue.early.items;
  const u32 index = ticket - first;
  if (index >= queue.mixed_chunks * both) return ticket;
  const auto chunk = static_cast<int>(index / both);
  const auto part = static_cast<int>(index % both);
  return part < ups ? first + chunk * ups + part : queue.up_items + chunk * queue.early.items + part - ups;
}

// Item number `index` of stage 1, but for what its chunk says.
ULPGATE_DEVICE Item up_item(const Schedule& s, u32 index) {
  const u32 tile = index / s.splits;
  Item item{.chunk = static_cast<int>(tile / s.up_tiles),
            .tile = static_cast<int>(tile % s.up_tiles),
            .tiles = 1,
            .split = static_cast<int>(index % s.splits)};
  item.first_step = item.split * s.up_steps / s.splits;
  item.steps = (item.split + 1) * s.up_steps / s.splits - item.first_step;
  return item;
}

// The shared expert's chunks are the widest. They open stage 1 and may end it last, so unless the stages mix, stage 2
// has them in its middle.
ULPGATE_DEVICE int down_chunk(const Queue& queue, int place) {
  const int wide = queue.mixed_chunks > 0 ? 0 : queue.chunks.of_last_expert;
  const int before = (queue.chunks.all - wide) / 2;
  if (place < before) return place + wide;
  return place < before + wide ? place - before : place;
}

// Item number `index` of stage 2, but for what its chunk says. The last chunks come in shorter runs, so that the blocks
// end together.
ULPGATE_DEVICE Item down_item(const Schedule& s, const Queue& queue, u32 index) {
  const u32 long_items = queue.long_chunks * queue.early.items;
  const bool is_late = index >= long_items;
  const Runs runs = is_late ? s.late : queue.early;
  if (is_late) index -= long_items;
  const auto tile = static_cast<int>(index % runs.items * runs.tiles);
  return {.chunk = down_chunk(queue, static_cast<int>(index / runs.items) + (is_late ? queue.long_chunks : 0)),
          .is_down = 1,
          .tile = tile,
          .tiles = min(runs.tiles, s.down_tiles - tile),
          .steps = s.down_steps,
          .clears = -1};
}

}  // namespace ulpgate::kernels::moe::hopper
