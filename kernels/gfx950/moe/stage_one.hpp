// Stage 1: a wave makes one MX block of h for a chunk's tokens, activation and requantization included.
// With a split, neighbouring waves each take a part of H, and their sums meet in LDS.
#pragma once

#include "kernels/common/moe/activation.cuh"
#include "kernels/gfx950/moe/product.hpp"
#include "kernels/gfx950/moe/prologue.hpp"

namespace ulpgate::kernels::moe::cdna {

// A lane's sums for one token: two fragments of gate, then two of up. It has rows 4 (lane / 16) to 3 more of each.
using GateAndUp = f32x4[4];

constexpr size_t exchange_bytes(int splits) { return splits > 1 ? sizeof(GateAndUp) * kLanes * up_waves(splits) : 0; }

// The first wave of each split ends with the sum of all, in their order. The whole workgroup calls it.
ULPGATE_DEVICE void join_splits(GateAndUp& sums, u32 splits) {
  extern __shared__ f32x4 exchanged[][4][kLanes];
  const u32 wave = wave_index();
  __syncthreads();
  ULPGATE_UNROLL for (int j = 0; j < 4; ++j) exchanged[wave][j][own_lane()] = sums[j];
  __syncthreads();
  for (u32 split = 1; split < splits && (wave & (splits - 1)) == 0; ++split) {
    ULPGATE_UNROLL for (int j = 0; j < 4; ++j) sums[j] += exchanged[wave + split][j][own_lane()];
  }
}

// The whole wave calls it, and the lanes with `is_wanted` store.
template <bool kIsMxfp4>
ULPGATE_DEVICE void store_block(const Problem& p, const GateAndUp& sums, const GateAndUp& bias, int64_t block,
                                bool is_wanted) {
  const auto pair = [&](int fragment, int r) {
    const auto value = [&](int i) {
      return activate(p.a.activation, sums[fragment][i] + bias[fragment][i],
                      sums[fragment + 2][i] + bias[fragment + 2][i]);
    };
    return to_bf16x2(value(r), value(r + 1));
  };
  // After the swap a lane has eight neighbours, from one fragment.
  const u32x2 low = swap_lanes<16>(pair(0, 0), pair(1, 0));
  const u32x2 high = swap_lanes<16>(pair(0, 2), pair(1, 2));
  const u32x4 values{low.x, high.x, low.y, high.y};
  const int octet = own_lane() / 16 % 2 * 2 + own_lane() / 32;
  if constexpr (kIsMxfp4) {
    const u32 amax = reduce_lanes<16, 64>(amax_of(values), [](u32 a, u32 b) { return larger(a, b); });
    if (is_wanted) store_quantized(p.h, block, octet, values, amax, p.a.format);
  } else if (is_wanted) {
    reinterpret_cast<u32x4*>(p.h.values)[block * 4 + octet] = values;
  }
}

template <bool kIsMxfp4, int kFragments>
__global__ void __launch_bounds__(up_waves(most_splits_at(kBlockMs, 16 * kFragments)) * kLanes)
    stage_one(const Problem p) {
  const Chunk chunk = p.own_chunk();
  if (chunk.count == 0) return;
  const auto splits = static_cast<u32>(p.config.splits);  // a power of two
  const int split_bits = __builtin_ctz(splits);
  const u32 wave = blockIdx.x * up_waves(p.config.splits) + wave_index();
  const u32 split = wave & (splits - 1);
  const auto block = static_cast<int>(wave >> split_bits);
  const bool exists = block < p.h.blocks;

  int pairs[kFragments];
  ULPGATE_UNROLL for (int i = 0; i < kFragments; ++i) pairs[i] = p.own_pair(chunk, i).pair;
  const ExpertWeights& w = p.a.w1;
  const u64 gate = w.first_row(chunk.expert) + block * kGroupRows;
  const u64 up = gate + w.rows / 2;
  const u32 steps = exists ? ceil_div(p.x.blocks, kStepBlocks) : 0;
  f32x4 sums[kFragments][4] = {};
  Product<kIsMxfp4, kFragments, false>({w, gate, exists}, {w, up, exists}, p.x, [&](int i) {
    return static_cast<u32>(pairs[i]) / p.a.routing.topk;
  }).run(split * steps >> split_bits, (split + 1) * steps >> split_bits, sums);

  const bool stores = exists && split == 0;
  GateAndUp bias = {};
  if (stores && w.bias != nullptr) {
    ULPGATE_UNROLL for (int j = 0; j < 4; ++j) {
      bias[j] = reinterpret_cast<const f32x4*>(w.bias + (j < 2 ? gate : up) + j % 2 * 16)[own_lane() / 16];
    }
  }
  ULPGATE_UNROLL for (int i = 0; i < kFragments; ++i) {
    if (16 * i >= chunk.count) continue;
    if (splits > 1) join_splits(sums[i], splits);
    if (!stores) continue;
    store_block<kIsMxfp4>(p, sums[i], bias, int64_t{pairs[i]} * p.h.blocks + block,
                          16 * i + own_lane() % 16 < chunk.count);
  }
}

}  // namespace ulpgate::kernels::moe::cdna
