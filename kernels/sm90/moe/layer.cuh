// Both stages in one persistent kernel. Weights are wgmma's wide side, and a chunk's tokens its narrow one.
//
// Each piece of work takes the cheapest arithmetic that is exact for it:
//   s8    an item of stage 1, if each token's scales and the weights' scales lie within four binades
//   bf16  any other item
//   f64   a warp's rows of one tile, if a scale outside 64 to 190 spoils them, or they meet activations from 2^70
#pragma once

#include "kernels/sm90/moe/gatherer.cuh"
#include "kernels/sm90/moe/multiplier.cuh"
#include "kernels/sm90/moe/streamer.cuh"

namespace ulpgate::kernels::moe::hopper {

// For a call in which no token has an expert, and so no item clears anything.
ULPGATE_DEVICE void clear_all_sums(const Problem& p) {
  const int64_t count = int64_t{p.a.routing.tokens} * p.a.hidden;
#pragma unroll 1
  for (int64_t i = blockIdx.x * kLayerThreads + threadIdx.x; i < count; i += gridDim.x * kLayerThreads) p.sums[i] = 0;
}

static __global__ __launch_bounds__(kLayerThreads, 1) void layer(const __grid_constant__ Problem p,
                                                                 const __grid_constant__ WeightMaps maps) {
  extern __shared__ __align__(1024) u8 memory[];
  const Pipeline pipe(p, memory);
  const int thread = thread_index();
  let_next_kernel_start();
  pipe.init_barriers();
  if (thread < 2) prefetch_map(maps.codes[thread]);
  if (thread < 2 && p.a.w1.is_shuffled) prefetch_map(maps.scales[thread]);
  await_previous_kernel();
  const int ticket = thread == 0 ? atomicAdd(p.tickets, 1) : 0;
  const ChunkCounts counts = *p.list.counts;
  if (thread < min(p.list.capacity, kCachedChunks)) pipe.head.chunks[thread] = p.list.chunks[thread];
  const int up_items = counts.all * p.schedule.up_tiles * p.schedule.splits;
  if (thread == 0)
    pipe.head.clearers = p.reduces ? 0 : min(min(up_items, p.a.routing.tokens), static_cast<int>(gridDim.x));
  if (up_items == 0 && !p.reduces) clear_all_sums(p);
  __syncthreads();

  if (uniform(thread / 128) == 0) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (uniform(thread / 32) == 0) {
      Streamer(pipe, maps, counts, ticket).run();
    } else {
      run_gatherers(pipe, (thread - 32) & 127);
    }
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    run_multipliers(pipe);
  }
}

}  // namespace ulpgate::kernels::moe::hopper
