// One GEMM as the device sees it, and where its weights lie.
#pragma once

#include "kernels/common/mx_format.hpp"
#include "kernels/sm90/ptx/base.cuh"

namespace ulpgate::kernels::sm90 {

using enum GemmVariant;

constexpr bool quantizes_a(GemmVariant variant) { return variant == kPreshuffled || variant == kA16wfp4; }

// m, n and 32 * blocks are each below 2^31. Offsets are formed in 64 bits.
// The first loads need only the first 48 bytes, which share a line of the constant cache.
struct Problem {
  const u8* a;
  const u8* b;
  const u8* b_scale;
  u64 a_stride_bytes;
  u32 last_token;   // m - 1
  u32 last_tile;    // of 16 rows of shuffled weights
  u32 blocks;       // MX blocks in a row
  u32 scale_tiles;  // tiles of scale_e8m0 in a row
  u8* c;
  u64 c_stride_bytes;
  u32 n;
  u32 carry_pair;    // the scale rule's carry, on a pair of bf16
  u32 stores_pairs;  // c is bf16, neighbouring columns make an aligned word, and the stride fits 32 bits
  // Of tiled_gemm: the blocks of a cluster, how the stages of K are shared among them, and then the sums.
  u32 splits;
  u32 split_stages;
  u32 longer_splits;  // the first so many take one stage more
  u32 owned_warps;    // whose sums each block adds up
  u32 owned_inverse;  // warp / owned_warps is warp * owned_inverse >> 16
  u32 rule_is_carry;
  u32 c_is_f32;
  const u8* a_scale;
  ScaleRounding rounding;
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
