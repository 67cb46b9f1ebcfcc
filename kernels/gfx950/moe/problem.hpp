// What the layer's kernels are given, and where it lies in the workspace.
#pragma once

#include <algorithm>

#include "kernels/common/moe/workgroup.cuh"
#include "kernels/gfx950/moe/planner.hpp"

namespace ulpgate::kernels::moe::cdna {

// Rows of activations, dense: MXFP4 codes and scales, or bf16 values alone.
struct ActivationRows {
  u8* values;
  u8* scales;
  int blocks;  // in a row
};

// Chunks are numbered along a grid's second axis, and wrap into its third.
inline constexpr u32 kGridHeight = 1 << 15;

struct Problem {
  MoeArguments a;
  MoeConfig config;
  ChunkList list;
  ActivationRows x;  // [T]
  ActivationRows h;  // [T * k], by pair; the outputs themselves where h is exposed
  float* sums;

  Problem(const MoeArguments& arguments, MoeConfig wanted, Arena& arena) : a(arguments), config(wanted) {
    if (!a.format.is_mxfp4) config.block_m = std::min(config.block_m, kWidestBf16);
    list = take_chunk_list(arena, a, config.block_m);
    const auto take_rows = [&](int64_t rows, int blocks) {
      u8* const values = arena.take<u8>(rows * blocks * (a.format.is_mxfp4 ? 16 : 64));
      return ActivationRows{values, arena.take<u8>(a.format.is_mxfp4 ? rows * blocks : 0), blocks};
    };
    x = {reinterpret_cast<u8*>(const_cast<u16*>(a.x)), nullptr, a.hidden / 32};
    if (a.format.is_mxfp4) x = take_rows(a.routing.tokens, x.blocks);
    h = take_rows(a.routing.pairs(), a.width / 32);
    if (a.exposed_h != nullptr) h = {a.exposed_h, a.exposed_scales, h.blocks};
    sums = take_sums(arena, a, config);
  }

  dim3 grid(int workgroups_of_chunk) const {
    const auto chunks = static_cast<u32>(list.capacity);
    return {static_cast<u32>(workgroups_of_chunk), std::min(chunks, kGridHeight), ceil_div(chunks, kGridHeight)};
  }

  // The grid is sized for any routing. A workgroup past the last chunk gets one without tokens.
  ULPGATE_DEVICE Chunk own_chunk() const {
    const auto number = static_cast<int>(blockIdx.z * kGridHeight + blockIdx.y);
    return number < list.counts->all ? list.chunks[number] : Chunk{};
  }

  // The lane's token in a fragment of 16. Past the chunk's end, its last again.
  ULPGATE_DEVICE SortedPair own_pair(const Chunk& chunk, int fragment) const {
    return list.sorted[chunk.first + smaller(fragment * 16 + own_lane() % 16, chunk.count - 1)];
  }
};

}  // namespace ulpgate::kernels::moe::cdna
