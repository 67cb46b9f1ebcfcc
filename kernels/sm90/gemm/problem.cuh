// One GEMM as the device sees it, and where its weights lie.
#pragma once

#include "kernels/common/mx_format.hpp"
#include "kernels/sm90/ptx/base.cuh"

namespace ulpgate::kernels::sm90 {

using enum GemmVariant;

constexpr bool quantizes_a(GemmVariant variant) { return variant == kPreshuffled || variant == kA16wfp4; }

// m, n and 32 * blocks are each below 2^31. Offsets are formed in 64 bits.
// The first loads need little more than the first 48 bytes, which share a line of the constant cache.
struct Problem {
  const u8* a;
  const u8* b;
  const u8* b_scale;
  u64 a_stride_bytes;
  u32 last_token;     // m - 1
  u32 last_tile;      // of 16 rows of shuffled weights
  u32 blocks;         // MX blocks in a row
  u32 scale_tiles;    // tiles of scale_e8m0 in a row
  u32 carry_pair;     // the scale rule's carry, on a pair of bf16
  u32 chunks;         // of 128, in a row
  u32 splits;         // of K among blocks
  u32 split_chunks;   // in each
  u32 longer_splits;  // the first so many take one chunk more
  u32 rule_is_carry;
  u8* c;
  u64 c_stride_bytes;
  u32 n;
  u32 stores_pairs;  // c is bf16, neighbouring columns make an aligned word, and the stride fits 32 bits
  u8* operands;      // A as the first of two passes leaves it
  u8* mailboxes;
  u32 owned_warps;    // whose sums each block of a cluster adds up
  u32 owned_inverse;  // warp / owned_warps is warp * owned_inverse >> 16
  u32 c_is_f32;
  const u8* a_scale;
  ScaleRounding rounding;
};

// A block's part of K.
struct Share {
  u32 first_chunk;
  u32 chunks;

  static ULPGATE_DEVICE Share of_block(const Problem& p) {
    return {blockIdx.z * p.split_chunks + min(blockIdx.z, p.longer_splits),
            p.split_chunks + (blockIdx.z < p.longer_splits ? 1 : 0)};
  }
};

// The 16 bytes of one MX block of weights.
template <GemmVariant kVariant>
ULPGATE_DEVICE const u8* weight_codes(const Problem& p, u32 row, u32 block) {
  if (kVariant == kPreshuffled) return p.b + ((u64{row / 16} * p.blocks + block) * 256 + row % 16 * 16);
  return p.b + (u64{row} * p.blocks + block) * 16;
}

template <GemmVariant kVariant>
ULPGATE_DEVICE const u8* weight_scale(const Problem& p, u32 row, u32 block) {
  if (kVariant == kPreshuffled) return p.b_scale + shuffled_scale_offset(row, block, p.scale_tiles);
  return p.b_scale + (u64{row} * p.blocks + block);
}

}  // namespace ulpgate::kernels::sm90
