// Memory would idle while the first kernel sorts. So the multipliers guess the first items, and fetch their first steps
// to L2. A wrong guess costs only time. They read just the ids, which the kernel before the call has finished.
#pragma once

#include "kernels/sm90/moe/queue.cuh"

namespace ulpgate::kernels::moe::hopper {

// The place of the set bit that has `rank` others below it, among the warp's words; or -1.
ULPGATE_DEVICE int find_bit(u32 word, int rank) {
  int through = __popc(word);
  ULPGATE_UNROLL for (int step = 1; step < 32; step *= 2) {
    const int lower = __shfl_up_sync(kAllLanes, through, step);
    through += own_lane() >= step ? lower : 0;
  }
  const int lane = __popc(__ballot_sync(kAllLanes, through <= rank));
  if (lane == 32) return -1;
  const int above = shuffle(through, lane) - rank;
  return lane * 32 + __popc(__ballot_sync(kAllLanes, __popc(read_lane(word, lane) >> own_lane()) >= above)) - 1;
}

// Block b takes item b, as if the first pairs named every used expert and each of those had one chunk.
ULPGATE_DEVICE void warm_first_item(const Pipeline& pipe, const WeightMaps& maps, int thread) {
  constexpr int kReads = 5;
  const Problem& p = pipe.p;
  if (p.schedule.warm_steps == 0) return;
  int ids[kReads];
  ULPGATE_UNROLL for (int i = 0; i < kReads; ++i) {
    const int pair = i * kMultiplyThreads + thread;
    ids[i] = pair < p.a.routing.pairs() ? p.a.routing.ids[pair] : -1;
  }
  Item item = up_item(p.schedule, blockIdx.x);
  ULPGATE_UNROLL for (const int id : ids) {
    const u32 bit = p.a.experts - 1 - id;
    if (id >= 0 && bit < 32 * 32) atomicOr(&pipe.head.used_experts[bit / 32], 1U << bit % 32);
  }
  Multipliers::meet();
  if (uniform(thread) != 0) return;
  const int bit = find_bit(pipe.head.used_experts[own_lane()], item.chunk);
  item.expert = p.a.experts - 1 - bit;
  if (bit >= 0 && elect()) {
#pragma unroll 1
    for (int i = 0; i < 2 * min(item.steps, p.schedule.warm_steps); ++i) {
      for_each_box(p, maps, 0, box_row(p, item, item.tile, i % 2), item.first_step + i / 2,
                   [](int /*part*/, const CUtensorMap& map, u32 x, u32 y, u32 z) { prefetch_box(map, x, y, z); });
    }
  }
  __syncwarp();
}

}  // namespace ulpgate::kernels::moe::hopper
