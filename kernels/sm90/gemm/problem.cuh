// One GEMM as the device sees it, and where its weights lie.
#pragma once

#include "kernels/common/mx_format.hpp"
#include "kernels/sm90/ptx/base.cuh"

namespace ulpgate::kernels::sm90 {

using enum GemmVariant;

constexpr bool quantizes_a(GemmVariant variant) { return variant == kPreshuffled || variant == kA16wfp4; }

// m, n and 32 * blocks are each below 2^31. Offsets are formed in 64 bits.
struct Problem {
  const u8* a;
  const u8* b;
  const u8* b_scale;
  u8* c;
  u64 a_stride_bytes;
  u64 c_stride_bytes;
  u32 m;
  u32 n;
  u32 blocks;       // MX blocks in a row
  u32 scale_tiles;  // tiles of scale_e8m0 in a row
  // The scale rule: its carry on a pair of bf16, and whether it needs more than that (floor and nearest do).
  u32 carry_pair;
  u32 rule_is_unusual;
  u32 stores_pairs;  // c is bf16, and neighbouring columns can be written as one aligned word
  u32 c_is_f32;
  // Of tiled_gemm: the blocks of a cluster, and how the chunks of K are shared among them.
  u32 splits;
  u32 split_chunks;
  u32 longer_splits;   // the first so many take one chunk more
  u32 splits_inverse;  // x / splits is x * splits_inverse >> 16, for x below 1024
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

// A lane's two rows of a fragment are neighbours, so that its results pack into words with no shuffle.
// Rows past the end stand in for the last ones, and their results are dropped.
template <GemmVariant kVariant>
ULPGATE_DEVICE u32 clamped_row(const Problem& p, u32 first_row, u32 row_in_tile) {
  return kVariant == kPreshuffled ? min(first_row, p.n - 16) + row_in_tile : min(first_row + row_in_tile, p.n - 1);
}

}  // namespace ulpgate::kernels::sm90
