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
#include "kernels/sm90/moe/warmer.cuh"

namespace ulpgate::kernels::moe::hopper {

// For a call in which no token has an expert, and so no item clears anything.
ULPGATE_DEVICE void clear_all_sums(const Problem& p) {
  const int64_t count = int64_t{p.a.routing.tokens} * p.a.hidden;
#pragma unroll 1
  for (int64_t i = blockIdx.x * kProducerThreads + threadIdx.x; i < count; i += gridDim.x * kProducerThreads)
    p.sums[i] = 0;
}

ULPGATE_DEVICE void run_producers(const Pipeline& pipe, const WeightMaps& maps, int thread) {
  const Problem& p = pipe.p;
  await_previous_kernel();
  const int ticket = thread == 0 ? atomicAdd(p.tickets, 1) : 0;
  const ChunkCounts counts = *p.list.counts;
  ULPGATE_UNROLL for (int first = 0; first < kCachedChunks; first += kProducerThreads) {
    const int chunk = first + thread;
    if (chunk < min(p.list.capacity, kCachedChunks))
      copy_async(shared_address(&pipe.head.chunks[chunk]), p.list.chunks + chunk);
  }
  if (thread == 32) pipe.head.queue = make_queue(p, counts);
  if (counts.all == 0 && !p.reduces) clear_all_sums(p);
  wait_for_copies();
  __syncwarp();
  Producers::meet();
  if (uniform(thread / 32) == 0) {
    Streamer(pipe, maps, ticket).run();
  } else {
    run_gatherers(pipe, (thread - 32) & 127);
  }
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
  __syncthreads();

  if (uniform(thread / 128) == 0) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    run_producers(pipe, maps, thread);
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    warm_first_item(pipe, maps, multiplier_index());
    await_previous_kernel();
    run_multipliers(pipe);
  }
}

}  // namespace ulpgate::kernels::moe::hopper
