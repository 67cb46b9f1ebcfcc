// The shared memory of tiled_gemm, and the copies that fill it.
//
// A stage is 256 of K, and a chunk half of that. A piece is 8 tokens of a chunk: 2048 bytes that arrive as raw bf16,
// and are turned in place into two slabs for wgmma. Whatever lies past the end of M, N or K arrives as zeros.
#pragma once

#include "kernels/sm90/gemm/planner.hpp"
#include "kernels/sm90/gemm/problem.cuh"
#include "kernels/sm90/gemm/split_k.cuh"
#include "kernels/sm90/ptx/tensor_map.cuh"

namespace ulpgate::kernels::sm90 {

inline constexpr u32 kPieceBytes = 2048;
inline constexpr u32 kStageBlocks = 8;

// Packed activations and plain scales have no map: their rows are not aligned, or not worth a copy.
struct TiledMaps {
  CUtensorMap a;
  CUtensorMap b;
  CUtensorMap b_scale;
};

template <GemmVariant kVariant, int kShape>
struct alignas(16) TiledLayout {
  static constexpr TiledShape kTile = kTiledShapes[kShape];
  static constexpr bool kIsShuffled = kVariant == kPreshuffled;
  static constexpr u32 kPieces = kTile.tokens / 8;  // of a chunk; also the fragments of a warp
  static constexpr u32 kMultipliers = kTile.rows / 16;
  static constexpr u32 kQuantizers = kTile.quantizers;
  static constexpr u32 kStages = kTile.stages;
  static constexpr u32 kThreads = (kMultipliers + kQuantizers) * 32;
  static_assert(kQuantizers <= kPieces || 2 * kStages * kPieces % kQuantizers == 0,
                "a quantizer must wait on the same barriers in each lap, or it could mistake their phase");

  u8 activations[kStages * 2 * kPieces][kPieceBytes];
  u8 codes[kStages][kMultipliers][2048];      // 16 rows by a stage, with the 128-byte swizzle
  u8 scales[kStages][kMultipliers / 2][256];  // tiles of scale_e8m0
  u64 raw_barriers[kStages * 2];              // a chunk of activations has arrived
  u64 ready_barriers[kStages * 2];            // and is now an operand
  u64 weight_barriers[kStages];               // a stage of weights has arrived
  u64 drained_barriers[kStages];              // a stage has been multiplied
  u64 received_barriers[kMultipliers];        // the peers' sums have arrived
  // The inbox of split_k.cuh follows.

  static constexpr u32 bytes(u32 splits) { return sizeof(TiledLayout) + inbox_bytes(kMultipliers, kPieces, splits); }

  ULPGATE_DEVICE Barrier raw() const { return {shared_address(raw_barriers)}; }
  ULPGATE_DEVICE Barrier ready() const { return {shared_address(ready_barriers)}; }
  ULPGATE_DEVICE Barrier weights() const { return {shared_address(weight_barriers)}; }
  ULPGATE_DEVICE Barrier drained() const { return {shared_address(drained_barriers)}; }
  ULPGATE_DEVICE Barrier received() const { return {shared_address(received_barriers)}; }
  ULPGATE_DEVICE const float4* inbox() const { return reinterpret_cast<const float4*>(this + 1); }

  // A token's chunk of raw activations is 256 bytes, in lines of this length with the swizzle of that width.
  // Only `preshuffled` has a K that the wider line divides.
  static constexpr u32 kLineBytes = kIsShuffled ? 128 : 64;

  static cudaError_t encode_maps(const Problem& p, TiledMaps& maps) {
    const u64 blocks = p.blocks;
    cudaError_t status = cudaSuccess;
    if (kVariant != kA4w4) {
      status = encode_map(maps.a, p.a, kLineBytes, kLineBytes, {blocks * 64 / kLineBytes, kLineBytes, 256 / kLineBytes},
                          {u64{p.last_token} + 1, p.a_stride_bytes, kPieces * 8},
                          kIsShuffled ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B);
    }
    if (status != cudaSuccess) return status;
    if (!kIsShuffled) {
      return encode_map(maps.b, p.b, blocks * 16, 128, {p.n, blocks * 16, kMultipliers * 16}, {1, blocks * 16, 1},
                        CU_TENSOR_MAP_SWIZZLE_128B);
    }
    status = encode_map(maps.b, p.b, 128, 128, {blocks * 2, 128, 16}, {p.n / 16, blocks * 256, kMultipliers},
                        CU_TENSOR_MAP_SWIZZLE_128B);
    if (status != cudaSuccess) return status;
    return encode_map(maps.b_scale, p.b_scale, 256, 256, {p.scale_tiles, 256, 1},
                      {ceil_div(p.n, 32U), u64{p.scale_tiles} * 256, kMultipliers / 2}, CU_TENSOR_MAP_SWIZZLE_NONE);
  }

  // One thread calls these. `stage` counts along all of K.
  ULPGATE_DEVICE void load_activations(const TiledMaps& maps, u32 slot, u32 stage, u32 half) const {
    const Barrier done = raw()[slot * 2 + half];
    done.arrive_expecting(kVariant == kA4w4 ? 0 : kPieces * kPieceBytes);
    if constexpr (kVariant != kA4w4) {
      load_box(shared_address(activations[(slot * 2 + half) * kPieces]), maps.a, 0,
               (stage * 2 + half) * (256 / kLineBytes), blockIdx.y * kTile.tokens, done);
    }
  }

  ULPGATE_DEVICE void load_weights(const TiledMaps& maps, u32 slot, u32 stage) const {
    const Barrier done = weights()[slot];
    done.arrive_expecting(sizeof codes[0] + (kIsShuffled ? sizeof scales[0] : 0));
    if constexpr (kIsShuffled) {
      load_box(shared_address(scales[slot]), maps.b_scale, 0, stage, blockIdx.x * (kMultipliers / 2), done);
      load_box(shared_address(codes[slot]), maps.b, 0, stage * 16, blockIdx.x * kMultipliers, done);
    } else {
      load_box(shared_address(codes[slot]), maps.b, stage * 16, blockIdx.x * kTile.rows, 0, done);
    }
  }

  // Which two rows of its warp's 16 a lane multiplies. The order keeps the reads of `codes` free of bank conflicts.
  static ULPGATE_DEVICE u32 first_row_of(u32 lane) {
    const u32 quad = lane / 4;
    return 2 * (kIsShuffled ? quad / 2 + quad % 2 * 4 : (quad & 4) + quad / 2 % 2 + quad % 2 * 2);
  }

  // Within a warp's codes, for one of the stage's 8 MX blocks.
  static ULPGATE_DEVICE u32 codes_offset(u32 row, u32 block) {
    const u32 linear = kIsShuffled ? block * 256 + row * 16 : row * 128 + block * 16;
    return linear ^ linear / 128 % 8 * 16;
  }

  // Within a raw piece, for the first 16 bytes of MX block `lane % 4` of token `lane / 4`. XOR 16 * i for the others.
  static ULPGATE_DEVICE u32 raw_offset(u32 lane) { return lane * 64 ^ lane / 2 % (kLineBytes / 16) * 16; }
};

}  // namespace ulpgate::kernels::sm90
