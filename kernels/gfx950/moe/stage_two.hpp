// Stage 2: a wave makes an expert's terms for 64 columns, and adds them to their tokens' sums or stores them by pair.
// Neighbouring lanes hold neighbouring columns, so that each atomic instruction covers runs of 64 bytes.
#pragma once

#include "kernels/gfx950/isa/sync.hpp"
#include "kernels/gfx950/moe/product.hpp"

namespace ulpgate::kernels::moe::cdna {

// One fragment of tokens, of which `count` exist, by `fragments` of columns. The whole wave calls it.
ULPGATE_DEVICE void put_terms(const Problem& p, const f32x4 (&sums)[4], const float (&bias)[4], SortedPair own,
                              int count, int column, int fragments) {
  const u32 own_target = p.config.reduces ? own.pair : static_cast<u32>(own.pair) / p.a.routing.topk;
  ULPGATE_UNROLL for (int r = 0; r < 4; ++r) {
    const int token = own_lane() / 16 * 4 + r;
    const float weight = from_lane(own.weight, token);
    float* const to = p.sums + u64{from_lane(own_target, token)} * static_cast<u32>(p.a.hidden) + column;
    if (token >= count) continue;
    ULPGATE_UNROLL for (int j = 0; j < 4; ++j) {
      if (j >= fragments) continue;
      const float term = (sums[j][r] + bias[j]) * weight;
      if (p.config.reduces) {
        to[16 * j] = term;
      } else {
        atomic_add(to + 16 * j, term);
      }
    }
  }
}

template <bool kIsMxfp4, int kFragments>
__global__ void __launch_bounds__(kLeastWaves* kLanes) stage_two(const Problem p) {
  const Chunk chunk = p.own_chunk();
  const auto first_column = static_cast<int>(blockIdx.x * kLeastWaves + wave_index()) * kDownColumns;
  if (chunk.count == 0 || first_column >= p.a.hidden) return;
  const int fragments = first_column + kGroupRows < p.a.hidden ? 4 : 2;

  SortedPair pairs[kFragments];
  ULPGATE_UNROLL for (int i = 0; i < kFragments; ++i) pairs[i] = p.own_pair(chunk, i);
  const ExpertWeights& w = p.a.w2;
  const u64 row = w.first_row(chunk.expert) + first_column;
  f32x4 sums[kFragments][4] = {};
  Product<kIsMxfp4, kFragments, true>({w, row, true}, {w, row + kGroupRows, fragments == 4}, p.h, [&](int i) {
    return static_cast<u32>(pairs[i].pair);
  }).run(0, ceil_div(p.h.blocks, kStepBlocks), sums);

  float bias[4] = {};
  ULPGATE_UNROLL for (int j = 0; j < 4; ++j) {
    if (w.bias != nullptr && j < fragments) bias[j] = w.bias[row + 16 * j + own_lane() % 16];
  }
  ULPGATE_UNROLL for (int i = 0; i < kFragments; ++i) {
    if (16 * i >= chunk.count) continue;
    put_terms(p, sums[i], bias, pairs[i], chunk.count - 16 * i, first_column + own_lane() % 16, fragments);
  }
}

}  // namespace ulpgate::kernels::moe::cdna
