// Both stages in one persistent kernel. Weights are wgmma's wide side, and a chunk's tokens its narrow one.
//
// Each piece of work takes the cheapest arithmetic that is exact for it:
//   s8    an item of stage 1, if each token's scales and the weights' scales lie within four binades
//   bf16  any other item
//   f64   a warp's rows of one tile, if they have a scale outside 64 to 190 or meet activations from 2^70
#pragma once

#include "kernels/sm90/moe/gatherer.cuh"
#include "kernels/sm90/moe/intermediate.cuh"
#include "kernels/sm90/moe/streamer.cuh"
#include "kernels/sm90/moe/terms.cuh"

namespace ulpgate::kernels::moe::hopper {

enum class Outcome : u8 { kDone, kNeedsF64, kMisfit };

// The two warpgroups, on one tile of an item.
class Tile {
 public:
  ULPGATE_DEVICE Tile(const Pipeline& pipe, Rings& rings, int entry, int tile)
      : pipe_(pipe), rings_(rings), entry_(pipe.head.entries[entry]), slot_(entry), tile_(tile) {}

  ULPGATE_DEVICE void run() {
    const Outcome outcome = run_at_width<0>(uniform(entry_.item.count));
    if (uniform(entry_.item.is_down) != 0) {
      if (outcome == Outcome::kNeedsF64) Terms(pipe_.p, entry_, tile_, thread_).sum_exactly();
      return;
    }
    if (outcome != Outcome::kMisfit) {
      const Intermediate h(pipe_, entry_, rings_.held(pipe_), thread_);
      if (outcome == Outcome::kNeedsF64) h.sum_exactly();
      __syncwarp();
      if (pipe_.p.schedule.splits == 1 || h.join_splits()) h.publish();
    }
    __syncwarp();
    rings_.release_unit(pipe_);
  }

 private:
  // The thread's sums number j: tokens come in pairs, and a quad has eight of them.
  ULPGATE_DEVICE int token_of(int j) const { return j / 2 * 8 + thread_ % 4 * 2 + j % 2; }
  template <int kCount>
  static ULPGATE_DEVICE float4 four_rows(const u32 (&sums)[2][kCount], int j) {
    const int at = j / 2 * 4 + j % 2;
    return {__uint_as_float(sums[0][at]), __uint_as_float(sums[0][at + 2]), __uint_as_float(sums[1][at]),
            __uint_as_float(sums[1][at + 2])};
  }

  template <size_t kIndex>
  ULPGATE_DEVICE Outcome run_at_width(int count) {
    constexpr int kWidth = kWidths[kIndex];
    if constexpr (kWidth < kWidest) {
      if (count > kWidth) return run_at_width<kIndex + 1>(count);
    }
    const Item& item = entry_.item;
    const int window = uniform(entry_.window);
    const int steps = uniform(item.steps);
    u32 sums[2][kWidth / 2];
    if (window != kNoWindow) {
      const bool has_strays = Product<Math::kS8, kWidth>(pipe_, rings_, false, window, thread_).run(0, steps, sums);
      thread_ = multiplier_index();
      return judge(has_strays) ? Outcome::kMisfit : end_s8(sums);
    }
    const bool is_down = uniform(item.is_down) != 0;
    const bool has_strays =
        Product<Math::kBf16, kWidth>(pipe_, rings_, is_down, 127, thread_).run(item.first_step, steps, sums);
    thread_ = multiplier_index();
    const bool needs_f64 = __any_sync(kAllLanes, has_strays || entry_.has_large != 0) != 0;
    if (is_down) return end_down(sums, needs_f64);
    Multipliers::meet();
    return end_up(sums, needs_f64);
  }

  // Tells the streamer whether s8 met a misfit. It is also the barrier after which the last unit may be written.
  ULPGATE_DEVICE bool judge(bool has_strays) {
    const bool misfit = Multipliers::any(Intermediate(pipe_, entry_, 0, thread_).is_inside() && has_strays);
    if (thread_ == 0) entry_.misfit = misfit ? 1 : 0;
    __syncwarp();
    barrier_at(pipe_.head.judged, slot_).arrive_for_warp(thread_ < 32);
    return misfit;
  }

  template <int kCount>
  ULPGATE_DEVICE Outcome end_s8(const u32 (&sums)[2][kCount]) const {
    const Intermediate h(pipe_, entry_, rings_.held(pipe_), thread_);
    if (!h.is_inside()) return Outcome::kDone;
    const float weight_unit = __int_as_float((entry_.window - 1) << 23);
    const float4 bias = h.bias();
    ULPGATE_UNROLL for (int j = 0; j < kCount / 2; ++j) {
      const u32 offset = entry_.target[token_of(j)];
      const auto whole = [&](float bits) {
        return static_cast<float>(static_cast<int>(__float_as_uint(bits) - offset));
      };
      const float4 v = four_rows(sums, j);
      h.stage(j / 2, token_of(j % 2), {whole(v.x), whole(v.y), whole(v.z), whole(v.w)},
              weight_unit * entry_.factor[token_of(j)], bias);
    }
    return Outcome::kDone;
  }

  template <int kCount>
  ULPGATE_DEVICE Outcome end_up(const u32 (&sums)[2][kCount], bool needs_f64) const {
    const Intermediate h(pipe_, entry_, rings_.held(pipe_), thread_);
    if (!h.is_inside()) return Outcome::kDone;
    if (needs_f64) return Outcome::kNeedsF64;
    if (pipe_.p.schedule.splits > 1) {
      float4* const first = h.partial(entry_.item.split, 0);
      const int count = entry_.item.count;
      ULPGATE_UNROLL for (int j = 0; j < kCount / 2; ++j) {
        const float4 v = four_rows(sums, j);
        store_or_add(token_of(j) < count, false, &first[token_of(j) * (pipe_.p.a.width / 2)].x,
                     {v.x * kResultFactor, v.y * kResultFactor, v.z * kResultFactor, v.w * kResultFactor});
      }
    } else {
      const float4 bias = h.bias();
      ULPGATE_UNROLL for (int j = 0; j < kCount / 2; ++j)
          h.stage(j / 2, token_of(j % 2), four_rows(sums, j), kResultFactor, bias);
    }
    return Outcome::kDone;
  }

  template <int kCount>
  ULPGATE_DEVICE Outcome end_down(const u32 (&sums)[2][kCount], bool needs_f64) {
    rings_.release_unit(pipe_);
    const Terms terms(pipe_.p, entry_, tile_, thread_);
    if (!terms.is_inside()) return Outcome::kDone;
    if (needs_f64) return Outcome::kNeedsF64;
    const float4 bias = terms.bias();
    ULPGATE_UNROLL for (int j = 0; j < kCount / 2; j += 2) {
      const float2 weights = *reinterpret_cast<const float2*>(&entry_.factor[token_of(j)]);
      const uint2 targets = *reinterpret_cast<const uint2*>(&entry_.target[token_of(j)]);
      terms.put(token_of(j), weights.x, targets.x, four_rows(sums, j), kResultFactor, bias);
      terms.put(token_of(j + 1), weights.y, targets.y, four_rows(sums, j + 1), kResultFactor, bias);
    }
    return Outcome::kDone;
  }

  const Pipeline& pipe_;
  Rings& rings_;
  Entry& entry_;
  int slot_;
  int tile_;
  int thread_ = multiplier_index();
};

ULPGATE_DEVICE void run_multipliers(const Pipeline& pipe) {
  // A constant would be set before setmaxnreg, and so be held to the registers below 168, which the sums fill.
  const int zero = fresh_thread_index() / 1024;
  Rings rings{{zero}, {zero}};
  for (Cursor entries{uniform(zero)};; entries.advance(kEntries)) {
    barrier_at(pipe.head.ready, entries.slot()).wait(entries.parity());
    Entry& entry = pipe.head.entries[entries.slot()];
    if (uniform(entry.item.count) == 0) return;
    // Only s8 can meet a misfit, so any other item is judged at once.
    const int thread = multiplier_index();
    const bool is_judged = thread < 32 && entry.window == kNoWindow;
    if (is_judged && thread == 0) entry.misfit = 0;
    __syncwarp();
    barrier_at(pipe.head.judged, entries.slot()).arrive_for_warp(is_judged);
#pragma unroll 1
    for (int tile = uniform(entry.item.tile); tile < uniform(entry.item.tile + entry.item.tiles); ++tile) {
      rings = {{uniform(rings.weights.place)}, {uniform(rings.tokens.place)}};
      Tile(pipe, rings, entries.slot(), tile).run();
      __syncwarp();
    }
    barrier_at(pipe.head.retired, entries.slot()).arrive_for_warp();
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
  await_previous_kernel();
  const int ticket = thread == 0 ? atomicAdd(p.tickets, 1) : 0;
  const ChunkCounts counts = *p.list.counts;
  if (thread < min(p.list.capacity, kCachedChunks)) pipe.head.chunks[thread] = p.list.chunks[thread];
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
