// The GEMM for short K, where the time is all latency and every instruction before the first load counts.
//
// A block computes kDirectShapes[kShape]. Each of its 8 warps takes 64 of every 512 of K, and loads both operands
// straight into mma.sync's registers; two lanes share an MX block. Only the sums pass through shared memory.
// Tokens and rows past the end stand in for the last ones, and their results are dropped.
#pragma once

#include <type_traits>

#include "kernels/sm90/gemm/output.cuh"
#include "kernels/sm90/gemm/planner.hpp"
#include "kernels/sm90/ptx/matrix.cuh"

namespace ulpgate::kernels::sm90 {

inline constexpr u32 kDirectWarps = 8;

// Half an MX block of one token.
template <GemmVariant kVariant, bool kIsLean>
struct DirectActivations {
  uint4 words[2];

  ULPGATE_DEVICE void load(const Problem& p, u32 token, u32 half_block) {
    const u64 stride = kIsLean ? static_cast<u32>(p.a_stride_bytes) : p.a_stride_bytes;
    const u8* from = p.a + half_block * (kVariant == kA4w4 ? 8 : 32) + token * stride;
    if constexpr (kVariant == kA4w4) {
      const uint2 codes = kIsLean ? load8(from) : uint2{unaligned_word(from), unaligned_word(from + 4)};
      words[0] = {codes.x, codes.y, load1(p.a_scale + (u64{token} * p.blocks + half_block / 2)), 0};
    } else {
      ULPGATE_UNROLL for (int i = 0; i < 2; ++i, from += 16) {
        words[i] = kIsLean ? load16(from)
                           : uint4{unaligned_word(from), unaligned_word(from + 4), unaligned_word(from + 8),
                                   unaligned_word(from + 12)};
      }
    }
  }

  ULPGATE_DEVICE void convert(const Problem& p) {
    if constexpr (kVariant == kA4w4) {
      words[1] = raise_codes(words[0].y, words[0].z);
      words[0] = raise_codes(words[0].x, words[0].z);
    } else {
      make_operands<kVariant, !kIsLean, 2>(p, words);
    }
  }

 private:
  static ULPGATE_DEVICE u32 unaligned_word(const u8* from) {
    if (kVariant == kA4w4) return from[0] | from[1] << 8 | from[2] << 16 | from[3] << 24;
    const auto* halves = reinterpret_cast<const u16*>(from);
    return halves[0] | halves[1] << 16;
  }
};

// Half an MX block of each of a lane's two rows, and their scales.
template <GemmVariant kVariant, bool kIsLean>
struct DirectWeights {
  uint2 codes[2];
  u32 scale[2];

  // Rows `quad` and `quad` + 8 of the 16 in `tile`, so that each load takes whole sectors.
  ULPGATE_DEVICE void load(const Problem& p, u32 tile, u32 quad, u32 half_block) {
    const u32 block = half_block / 2;
    if constexpr (kVariant == kPreshuffled) {
      // The lane's part of each address comes first, as it is the same for every tile.
      using Offset = std::conditional_t<kIsLean, u32, u64>;
      const u32 inside = min(tile, p.last_tile);
      const u8* from = p.b + (Offset{block} * 256 + quad * 16 + half_block % 2 * 8 + inside * (Offset{p.blocks} * 256));
      const u8* scales = p.b_scale + (block / 8 * 256 + (block & 4) / 2 + block % 4 * 64 + quad * 4 +
                                      (inside / 2 * (Offset{p.scale_tiles} * 256) + inside % 2));
      ULPGATE_UNROLL for (int i = 0; i < 2; ++i) codes[i] = load8(from + 128 * i);
      ULPGATE_UNROLL for (int i = 0; i < 2; ++i) scale[i] = load1(scales + 32 * i);
    } else {
      ULPGATE_UNROLL for (int i = 0; i < 2; ++i) {
        const u32 row = min(tile * 16 + quad + 8 * i, p.n - 1);
        codes[i] = load8(weight_codes<kVariant>(p, row, block) + half_block % 2 * 8);
        scale[i] = load1(weight_scale<kVariant>(p, row, block));
      }
    }
  }

  ULPGATE_DEVICE u32 scales() const { return scale[1] * 0x10000 + scale[0]; }
  ULPGATE_DEVICE u32 careful_factors() const {
    return spare_zero_blocks(weight_factors(scales()), scales(), codes[0].x | codes[0].y, codes[1].x | codes[1].y);
  }
};

template <GemmVariant kVariant, int kShape>
__global__ void __launch_bounds__(kDirectWarps * 32, 1) direct_gemm(const __grid_constant__ Problem p) {
  constexpr DirectShape kTile = kDirectShapes[kShape];
  constexpr u32 kTokenTiles = kTile.tokens / 8;
  constexpr u32 kRowTiles = kTile.rows / 16;
  static_assert(kTokenTiles * kRowTiles <= kDirectWarps, "one warp adds up each fragment");
  __shared__ float4 partial[kDirectWarps][kRowTiles * kTokenTiles][32];
  __shared__ ParkedOutput parked[kRowTiles * kTokenTiles * 32];
  const u32 lane = threadIdx.x % 32;
  const u32 warp = threadIdx.x / 32;
  const u32 first_token = blockIdx.y * kTile.tokens;
  const u32 first_tile = blockIdx.x * kRowTiles;

  DirectActivations<kVariant, kTile.is_lean> a[kTokenTiles];
  DirectWeights<kVariant, kTile.is_lean> weights[kRowTiles];
  float4 sums[kRowTiles][kTokenTiles] = {};

  // Past the end of K a lane reads earlier data again, and gives it weights of zero. Where K is a multiple of 64,
  // whole warps do.
  const auto load = [&](u32 first) {
    const u32 half_block =
        kVariant == kPreshuffled ? min(first, 2 * p.blocks - 4) + lane % 4 : min(first + lane % 4, 2 * p.blocks - 1);
    ULPGATE_UNROLL for (u32 t = 0; t < kTokenTiles; ++t) a[t].load(p, min(first_token + t * 8 + lane / 4, p.last_token),
                                                                   half_block);
    ULPGATE_UNROLL for (u32 r = 0; r < kRowTiles; ++r) weights[r].load(p, first_tile + r, lane / 4, half_block);
  };
  const auto multiply = [&](u32 r, u32 factors) {
    const uint2* codes = weights[r].codes;
    const WeightSteps words[2] = {{codes[0].x, codes[1].x, factors}, {codes[0].y, codes[1].y, factors}};
    ULPGATE_UNROLL for (u32 t = 0; t < kTokenTiles; ++t) {
      ULPGATE_UNROLL for (u32 j = 0; j < 2; ++j) {
        mma(sums[r][t], words[j].step[0], a[t].words[j].x, a[t].words[j].y);
        mma(sums[r][t], words[j].step[1], a[t].words[j].z, a[t].words[j].w);
      }
    }
  };
  const auto is_past_k = [&](u32 first) { return first + lane % 4 >= 2 * p.blocks; };
  const auto multiply_carefully = [&](u32 first) {
    ULPGATE_UNROLL for (u32 r = 0; r < kRowTiles; ++r) multiply(r, is_past_k(first) ? 0 : weights[r].careful_factors());
  };

  // A warp takes four half blocks at a time.
  if constexpr (kTile.is_lean) load(warp * 4);
  Output<kVariant> output(p, first_token + warp % kTokenTiles * 8,
                          (first_tile + warp / kTokenTiles) * 16 + lane / 4 * 2);
  if constexpr (kTile.parks) {
    if (warp < kRowTiles * kTokenTiles) output.park(parked[threadIdx.x]);
    __syncwarp();
  }
  if constexpr (kTile.is_lean) {
    ULPGATE_UNROLL for (auto& of_token : a) of_token.convert(p);
    // The test comes after the products, where it delays nothing. If it fails, they are made again.
    bool is_unusual = is_past_k(warp * 4);
    ULPGATE_UNROLL for (u32 r = 0; r < kRowTiles; ++r) {
      const u32 factors = weight_factors(weights[r].scales());
      is_unusual |= has_infinite_factor(factors);
      multiply(r, factors);
    }
    if (__builtin_expect(__any_sync(kAllLanes, is_unusual), 0)) {
      ULPGATE_UNROLL for (u32 f = 0; f < kRowTiles * kTokenTiles; ++f) sums[f / kTokenTiles][f % kTokenTiles] = {};
      multiply_carefully(warp * 4);
    }
  } else {
#pragma unroll 1
    for (u32 first = warp * 4; first < 2 * p.blocks; first += 4 * kDirectWarps) {
      load(first);
      ULPGATE_UNROLL for (auto& of_token : a) of_token.convert(p);
      multiply_carefully(first);
    }
  }

  ULPGATE_UNROLL for (u32 f = 0; f < kRowTiles * kTokenTiles; ++f) {
    store_as_neighbours(partial[warp][f], sums[f / kTokenTiles][f % kTokenTiles]);
  }
  __syncthreads();
  if (warp >= kRowTiles * kTokenTiles) return;
  float4 total[1] = {partial[0][warp][lane]};
  ULPGATE_UNROLL for (u32 w = 1; w < kDirectWarps; ++w) add(total[0], partial[w][warp][lane]);
  if constexpr (kTile.parks) output.restore(parked[threadIdx.x]);
  output.write(total);
}

}  // namespace ulpgate::kernels::sm90
