// A block's weights for one chunk of K, which is 128, as the copy engine leaves them in shared memory.
// Codes past the end of N or K arrive as zeros. Plain scales are not copied: their rows are not aligned.
#pragma once

#include "kernels/sm90/gemm/problem.cuh"
#include "kernels/sm90/ptx/memory.cuh"
#include "kernels/sm90/ptx/tensor_map.cuh"

namespace ulpgate::kernels::sm90 {

struct WeightMaps {
  CUtensorMap codes;
  CUtensorMap scales;
};

// A tile is 16 rows, and a block's first is kTiles * blockIdx.x.
template <GemmVariant kVariant, u32 kTiles>
struct alignas(1024) CopiedWeights {
  static constexpr bool kIsShuffled = kVariant == kPreshuffled;

  u8 codes[kTiles][1024];      // shuffled ones with the 128-byte swizzle
  u8 scales[kTiles / 2][256];  // tiles of scale_e8m0, each of which serves two chunks

  static cudaError_t encode_maps(const Problem& p, WeightMaps& maps) {
    const u64 blocks = p.blocks;
    if (!kIsShuffled) {
      return encode_map(maps.codes, p.b, blocks * 16, 64, {p.n, blocks * 16, kTiles * 16}, {1, blocks * 16, 1},
                        CU_TENSOR_MAP_SWIZZLE_NONE);
    }
    const cudaError_t status = encode_map(maps.codes, p.b, 128, 128, {blocks * 2, 128, 8},
                                          {p.n / 16, blocks * 256, kTiles}, CU_TENSOR_MAP_SWIZZLE_128B);
    if (status != cudaSuccess) return status;
    return encode_map(maps.scales, p.b_scale, 256, 256, {p.scale_tiles, 256, 1},
                      {ceil_div(p.n, 32U), u64{p.scale_tiles} * 256, kTiles / 2}, CU_TENSOR_MAP_SWIZZLE_NONE);
  }

  // One thread calls it, and arrives at `done`, which then expects `other_bytes` too.
  ULPGATE_DEVICE void load(const WeightMaps& maps, u32 chunk, Barrier done, u32 other_bytes = 0) const {
    done.arrive_expecting(other_bytes + sizeof codes + (kIsShuffled ? sizeof scales : 0));
    if constexpr (kIsShuffled) {
      load_box(shared_address(codes), maps.codes, 0, chunk * 8, blockIdx.x * kTiles, done);
      load_box(shared_address(scales), maps.scales, 0, chunk / 2, blockIdx.x * (kTiles / 2), done);
    } else {
      load_box(shared_address(codes), maps.codes, chunk * 8, blockIdx.x * kTiles * 16, 0, done);
    }
  }

  // In bytes from the start. `row` counts within the tile, and `block` within the chunk.
  static ULPGATE_DEVICE u32 codes_offset(u32 tile, u32 row, u32 block) {
    const u32 line = 2 * block + row / 8;
    return tile * 1024 + (kIsShuffled ? line * 128 + (row % 8 ^ line) * 16 : row * 64 + block * 16);
  }
  // For an even chunk. An odd one's scale is two bytes on.
  static ULPGATE_DEVICE u32 scale_offset(u32 tile, u32 row, u32 block) {
    return sizeof codes + tile / 2 * 256 + block * 64 + row * 4 + tile % 2;
  }
};

}  // namespace ulpgate::kernels::sm90
