// The GEMM for short K, where the time is all latency.
//
// A block computes kDirectShapes[kShape]. Each of its 8 warps takes 64 of every 512 of K, and loads both operands
// straight into mma.sync's registers; two lanes share an MX block. Only the sums pass through shared memory.
#pragma once

#include "kernels/sm90/gemm/output.cuh"
#include "kernels/sm90/gemm/planner.hpp"
#include "kernels/sm90/ptx/matrix.cuh"

namespace ulpgate::kernels::sm90 {

inline constexpr u32 kDirectWarps = 8;

// Half an MX block of each of a lane's two rows, and their scales.
template <GemmVariant kVariant>
struct DirectWeights {
  uint2 codes[2];
  uint2 scale_words;

  ULPGATE_DEVICE void load(const Problem& p, u32 first_row, u32 block, u32 lane) {
    const u32 rows[2] = {clamped_row<kVariant>(p, first_row, lane / 4 * 2), clamped_row<kVariant>(p, first_row, lane / 4 * 2 + 1)};
    const u8* first = weight_codes<kVariant>(p, rows[0], block) + lane % 2 * 8;
    codes[0] = load8(first);
    if constexpr (kVariant == kPreshuffled) {
      codes[1] = load8(first + 16);
      const u8* scale = weight_scale<kVariant>(p, rows[0], block);
      scale_words = {load1(scale), load1(scale + 4)};
    } else {
      codes[1] = load8(weight_codes<kVariant>(p, rows[1], block) + lane % 2 * 8);
      scale_words = {load1(weight_scale<kVariant>(p, rows[0], block)), load1(weight_scale<kVariant>(p, rows[1], block))};
    }
  }

  ULPGATE_DEVICE u32 factors() const {
    const u32 scales = scale_words.y * 0x10000 + scale_words.x;
    return spare_zero_blocks(weight_factors(scales), scales, codes[0].x | codes[0].y, codes[1].x | codes[1].y);
  }
};

template <GemmVariant kVariant, int kShape>
__global__ void __launch_bounds__(kDirectWarps * 32, 1) direct_gemm(const __grid_constant__ Problem p) {
  constexpr DirectShape kTile = kDirectShapes[kShape];
  constexpr u32 kTokenTiles = kTile.tokens / 8;
  constexpr u32 kRowTiles = kTile.rows / 16;
  static_assert(kTokenTiles * kRowTiles <= kDirectWarps, "one warp adds up each fragment");
  __shared__ float4 partial[kDirectWarps][kRowTiles * kTokenTiles][32];
  const u32 lane = threadIdx.x % 32;
  const u32 warp = threadIdx.x / 32;
  const u32 first_token = blockIdx.y * kTile.tokens;
  const u32 first_row = blockIdx.x * kTile.rows;

  float4 sums[kRowTiles][kTokenTiles] = {};
#pragma unroll 1
  for (u32 first_block = 0; first_block < p.blocks; first_block += 2 * kDirectWarps) {
    // Past the end of K a lane reads the last block again, with weights of zero.
    const u32 wanted = first_block + warp * 2 + lane / 2 % 2;
    const u32 block = min(wanted, p.blocks - 1);

    // All loads leave before the first use, the activations first.
    uint4 a[kTokenTiles][2];
    ULPGATE_UNROLL for (u32 t = 0; t < kTokenTiles; ++t) {
      const u32 token = min(first_token + t * 8 + lane / 4, p.m - 1);
      ULPGATE_UNROLL for (u32 j = 0; j < 2; ++j) {
        a[t][j] = load_activations<kVariant, kTile.needs_aligned_a>(p, token, block, lane % 2 * 2 + j);
      }
    }
    DirectWeights<kVariant> weights[kRowTiles];
    ULPGATE_UNROLL for (u32 r = 0; r < kRowTiles; ++r) weights[r].load(p, first_row + r * 16, block, lane);

    make_operands<kVariant>(p, a, /*swap=*/false, [](u32 first, u32 second) {
      const u32 own = absmax2(first, second);
      const u32 both = absmax2(own, __shfl_xor_sync(kAllLanes, own, 1));
      return absmax2(splat_low(both), splat_high(both));
    });
    ULPGATE_UNROLL for (u32 r = 0; r < kRowTiles; ++r) {
      const uint2* codes = weights[r].codes;
      const u32 factors = wanted < p.blocks ? weights[r].factors() : 0;
      const WeightSteps words[2] = {{codes[0].x, codes[1].x, factors}, {codes[0].y, codes[1].y, factors}};
      ULPGATE_UNROLL for (u32 t = 0; t < kTokenTiles; ++t) {
        ULPGATE_UNROLL for (u32 j = 0; j < 2; ++j) {
          mma(sums[r][t], words[j].step[0], a[t][j].x, a[t][j].y);
          mma(sums[r][t], words[j].step[1], a[t][j].z, a[t][j].w);
        }
      }
    }
  }

  ULPGATE_UNROLL for (u32 f = 0; f < kRowTiles * kTokenTiles; ++f) partial[warp][f][lane] = sums[f / kTokenTiles][f % kTokenTiles];
  __syncthreads();
  if (warp >= kRowTiles * kTokenTiles) return;
  float4 total[1] = {partial[0][warp][lane]};
  ULPGATE_UNROLL for (u32 w = 1; w < kDirectWarps; ++w) add(total[0], partial[w][warp][lane]);
  write_results<kVariant>(p, Corner(first_token + warp % kTokenTiles * 8, first_row + warp / kTokenTiles * 16, lane), total, 1);
}

}  // namespace ulpgate::kernels::sm90
