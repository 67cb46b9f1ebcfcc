// A piece is 8 tokens by 128 of K, as two slabs for wgmma.
// A warp makes one: lane l takes MX block l % 4 of token l / 4.
#pragma once

#include "kernels/sm90/gemm/operands.cuh"
#include "kernels/sm90/gemm/planner.hpp"
#include "kernels/sm90/ptx/memory.cuh"
#include "kernels/sm90/ptx/sync.cuh"

namespace ulpgate::kernels::sm90 {

// The lane's MX block from global memory, with zeros past the end. Those of a4w4 come as operands, and others raw.
template <GemmVariant kVariant>
ULPGATE_DEVICE void load_piece(const Problem& p, u32 first_token, u32 chunk, uint4 (&x)[4]) {
  const u32 token = first_token + threadIdx.x % 32 / 4;
  const u32 block = chunk * 4 + threadIdx.x % 4;
  const bool is_inside = token <= p.last_token && block < p.blocks;
  const u8* from = p.a + token * p.a_stride_bytes;
  if constexpr (kVariant == kA4w4) {
    const uint4 codes = is_inside ? load16(from + block * 16) : uint4{};
    const u32 scale = is_inside ? load1(p.a_scale + (u64{token} * p.blocks + block)) : 0;
    ULPGATE_UNROLL for (u32 j = 0; j < 4; ++j) x[j] = raise_codes(word_of(codes, j), scale);
  } else {
    ULPGATE_UNROLL for (u32 j = 0; j < 4; ++j) x[j] = is_inside ? load16(from + block * 64 + j * 16) : uint4{};
  }
}

// Unit 4 * j + i of a token holds pair i of word j, for the four blocks.
ULPGATE_DEVICE void store_piece(u32 address, const uint4 (&x)[4]) {
  const u32 lane = threadIdx.x % 32;
  const u32 offset = lane % 8 * 128 + (lane / 8 ^ lane % 8) * 16;
  ULPGATE_UNROLL for (u32 j = 0; j < 4; ++j) store_matrices(address + j / 2 * 1024 + (offset ^ j % 2 * 64), x[j]);
}

inline constexpr u32 kOperandWarps = 4;

// The first of two passes: all pieces into p.operands, by tile of tokens, then by chunk, then by token.
// The grid's x counts kOperandWarps chunks, y the pieces of a tile, and z the tiles.
template <GemmVariant kVariant, bool kAnyRule>
__global__ void __launch_bounds__(kOperandWarps * 32) make_all_operands(const __grid_constant__ Problem p) {
  __shared__ __align__(128) uint4 pieces[kOperandWarps][4][32];
  start_next_kernel();
  const u32 lane = threadIdx.x % 32;
  const u32 warp = threadIdx.x / 32;
  const u32 chunk = blockIdx.x * kOperandWarps + warp;
  if (chunk >= p.chunks) return;
  uint4 x[4];
  load_piece<kVariant>(p, (blockIdx.z * gridDim.y + blockIdx.y) * 8, chunk, x);
  auto* to = reinterpret_cast<uint4*>(p.operands +
                                      ((u64{blockIdx.z} * p.chunks + chunk) * gridDim.y + blockIdx.y) * kPieceBytes);
  if constexpr (kVariant != kA4w4) make_operands<kVariant, kAnyRule, 1>(p, x);
  store_piece(shared_address(pieces[warp]), x);
  __syncwarp();
  ULPGATE_UNROLL for (u32 j = 0; j < 4; ++j) to[j * 32 + lane] = pieces[warp][j][lane];
}

}  // namespace ulpgate::kernels::sm90
