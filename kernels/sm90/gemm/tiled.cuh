// The GEMM for long K or many tokens, on wgmma.
//
// A block computes kTiledShapes[kShape] over its share of K, in chunks of 128. Its first warps turn activations into
// operands, 8 tokens of a chunk at a time, and pass them through a ring of stages. Each warp after those streams
// 16 rows of weights, unpacks them in registers and multiplies. The blocks of a cluster split K.
#pragma once

#include "kernels/sm90/gemm/output.cuh"
#include "kernels/sm90/gemm/planner.hpp"
#include "kernels/sm90/gemm/split_k.cuh"
#include "kernels/sm90/gemm/weight_ring.cuh"

namespace ulpgate::kernels::sm90 {

template <GemmVariant kVariant, int kShape>
class TiledBlock {
 public:
  static constexpr TiledShape kTile = kTiledShapes[kShape];
  static constexpr u32 kFragments = kTile.tokens / 8;  // of a warp; also the pieces of a chunk of activations
  static constexpr u32 kMultipliers = kTile.rows / 16;
  static constexpr u32 kQuantizers = kTile.quantizers;
  static constexpr u32 kStages = kTile.stages;
  static constexpr u32 kDepth = kTile.depth;
  static constexpr u32 kEarly = kTile.early;
  static constexpr u32 kThreads = (kQuantizers + kMultipliers) * 32;
  static constexpr u32 kSlabBytes = kTile.tokens * 128;
  static_assert(kQuantizers % 4 == 0, "warpgroups start at multiples of 4 warps");
  static_assert(kQuantizers <= kFragments * kStages, "a quantizer must not run two phases ahead of a stage's barrier");
  static_assert(kEarly < kDepth);

  // The inbox of split_k.cuh follows it.
  struct alignas(16) Shared {
    u8 activations[kStages][2][kSlabBytes];
    WeightSlot weights[kMultipliers][kDepth];
    u64 filled[kStages];
    u64 drained[kStages];
    u64 received[kMultipliers];
  };

  static constexpr u32 shared_bytes(u32 splits) { return sizeof(Shared) + inbox_bytes(kMultipliers * kFragments, splits); }

  ULPGATE_DEVICE TiledBlock(const Problem& p, Shared& shared) : p_(p), shared_(shared) {
    first_row_ = blockIdx.x * kTile.rows;
    first_chunk_ = split_ * p.split_chunks + min(split_, p.longer_splits);
    chunks_ = p.split_chunks + (split_ < p.longer_splits ? 1 : 0);
  }

  // Lane (token, word) holds that word of all four MX blocks of a chunk. Two pieces are always in flight.
  ULPGATE_DEVICE void quantize(u32 warp) const {
    const u32 pieces = chunks_ * kFragments;
    uint4 ahead[2][2][2] = {};
    ULPGATE_UNROLL for (u32 i = 0; i < 2; ++i) load_piece(ahead[i], warp, warp + i * kQuantizers);
    if (warp == 0 && elect()) init_barriers();
    start_together();
#pragma unroll 1
    for (u32 first = warp; first < pieces; first += 2 * kQuantizers) {
      ULPGATE_UNROLL for (u32 i = 0; i < 2; ++i) {
        const u32 piece = first + i * kQuantizers;
        if (piece >= pieces) break;
        store_piece(ahead[i], warp, piece);
        load_piece(ahead[i], warp, piece + 2 * kQuantizers);
      }
    }
  }

  ULPGATE_DEVICE void multiply(u32 warp) const {
    const u32 first_row = first_row_ + warp * 16;
    const WeightRing<kVariant, kDepth> ring(p_, shared_.weights[warp], first_row, first_chunk_, first_chunk_ + chunks_);
    // Activations are on the critical path, and would queue behind a flood of weights.
    ULPGATE_UNROLL for (u32 i = 0; i < kEarly; ++i) ring.request(first_chunk_ + i);
    start_together();
    if (kEarly < kDepth - 1 && chunks_ > 0) filled()[0].wait(0);
    ULPGATE_UNROLL for (u32 i = kEarly; i < kDepth - 1; ++i) ring.request(first_chunk_ + i);

    float4 sums[kFragments] = {};
    pin(sums);
#pragma unroll 1
    for (u32 i = 0; i < chunks_; ++i) {
      const WeightChunk weights = ring.take(first_chunk_ + i);
      ring.request(first_chunk_ + i + kDepth - 1);
      const uint2 words[4] = {{weights.first_row.x, weights.second_row.x}, {weights.first_row.y, weights.second_row.y},
                              {weights.first_row.z, weights.second_row.z}, {weights.first_row.w, weights.second_row.w}};
      const u64 slabs = slab_descriptor(shared_address(shared_.activations[i % kStages]));
      ULPGATE_UNROLL for (u32 j = 0; j < 4; ++j) {
        WeightSteps steps(words[j].x, words[j].y, weights.factors);
        pin(steps.step[0]);
        pin(steps.step[1]);
        if (j == 0) filled()[i % kStages].wait(i / kStages);
        const u64 slab = slabs + j / 2 * kSlabBytes / 16 + j % 2 * 4;
        wgmma_fence();
        wgmma(sums, steps.step[0], slab);
        wgmma(sums, steps.step[1], slab + 2);
        wgmma_commit();
        wgmma_wait<2>();
        // Only this chunk's two groups are now in flight, so the stage before it is free.
        if (j == 1) drained()[(i - 1) % kStages].arrive_for_warp(i > 0);
      }
    }
    wgmma_wait<0>();
    pin(sums);

    u32 owned = (1U << kFragments) - 1;
    if (p_.splits > 1) {
      owned = add_up_splits(p_, split_, warp, sums, reinterpret_cast<const float4*>(&shared_ + 1), received()[warp]);
    }
    write_results<kVariant>(p_, Corner(first_token(), first_row, threadIdx.x % 32), sums, owned);
  }

 private:
  ULPGATE_DEVICE Barrier filled() const { return {shared_address(shared_.filled)}; }
  ULPGATE_DEVICE Barrier drained() const { return {shared_address(shared_.drained)}; }
  ULPGATE_DEVICE Barrier received() const { return {shared_address(shared_.received)}; }
  static ULPGATE_DEVICE u32 first_token() { return blockIdx.y * kTile.tokens; }

  ULPGATE_DEVICE void init_barriers() const {
    ULPGATE_UNROLL for (u32 i = 0; i < kStages; ++i) {
      filled()[i].init(kFragments);
      drained()[i].init(kMultipliers);
    }
    ULPGATE_UNROLL for (u32 i = 0; i < kMultipliers; ++i) received()[i].init(1);
    publish_barriers();
  }

  // Both roles reach it from their own branch, after their first loads have left.
  ULPGATE_DEVICE void start_together() const {
    asm volatile("barrier.sync 0;" ::: "memory");
    if (p_.splits > 1) cluster_arrive();
  }

  // The token within the tile. The quads of a quarter warp are 2 tokens apart, which store_piece's swizzle needs.
  static ULPGATE_DEVICE u32 token_of(u32 warp, u32 piece) {
    const u32 quad = threadIdx.x % 32 / 4;
    return (kQuantizers % kFragments == 0 ? warp : piece) % kFragments * 8 + (quad & 4) + quad % 2 * 2 + quad / 2 % 2;
  }

  ULPGATE_DEVICE void load_piece(uint4 (&x)[2][2], u32 warp, u32 piece) const {
    if (piece >= chunks_ * kFragments) return;
    const u32 token = min(first_token() + token_of(warp, piece), p_.m - 1);
    const u32 first_block = (first_chunk_ + piece / kFragments) * 4;
    ULPGATE_UNROLL for (u32 t = 0; t < 4; ++t) {
      x[t / 2][t % 2] = t == 0 || first_block + t < p_.blocks ? load_activations<kVariant>(p_, token, first_block + t, threadIdx.x % 4) : uint4{};
    }
  }

  // The 16-byte unit 4 * word + i of a token holds pair i of that word, for the four blocks: one for each lane of a quad.
  ULPGATE_DEVICE void store_piece(uint4 (&x)[2][2], u32 warp, u32 piece) const {
    const u32 word = threadIdx.x % 4;
    const u32 slab = word / 2;
    // Lanes of the second slab store their pairs in swapped order, which avoids a bank conflict.
    make_operands<kVariant>(p_, x, /*swap=*/slab == 1, [](u32 first, u32 second) {
      u32 amax = absmax2(permute(first, second, 0x5410), permute(first, second, 0x7632));
      ULPGATE_UNROLL for (int distance = 1; distance < 4; distance *= 2) amax = absmax2(amax, __shfl_xor_sync(kAllLanes, amax, distance));
      return amax;
    });
    const u32 chunk = piece / kFragments;
    if (chunk >= kStages) drained()[chunk % kStages].wait(chunk / kStages - 1);
    const u32 token = token_of(warp, piece);
    const u32 offset = token * 128 + ((word % 2 * 4 + slab) ^ token % 8) * 16;
    const auto unit = [&](u32 i) -> uint4& { return *reinterpret_cast<uint4*>(&shared_.activations[chunk % kStages][slab][offset ^ i * 16]); };
    unit(0) = {x[0][0].x, x[0][1].x, x[1][0].x, x[1][1].x};
    unit(1) = {x[0][0].y, x[0][1].y, x[1][0].y, x[1][1].y};
    unit(2) = {x[0][0].z, x[0][1].z, x[1][0].z, x[1][1].z};
    unit(3) = {x[0][0].w, x[0][1].w, x[1][0].w, x[1][1].w};
    publish_to_matrix_units();
    __syncwarp();
    filled()[chunk % kStages].arrive_for_warp();
  }

  const Problem& p_;
  Shared& shared_;
  u32 split_ = blockIdx.z;  // also the rank in the cluster
  u32 first_row_;
  u32 first_chunk_;
  u32 chunks_;
};

template <GemmVariant kVariant, int kShape>
__global__ void __launch_bounds__(TiledBlock<kVariant, kShape>::kThreads, kTiledShapes[kShape].blocks_per_sm)
    tiled_gemm(const __grid_constant__ Problem p) {
  using Block = TiledBlock<kVariant, kShape>;
  extern __shared__ __align__(1024) u8 shared[];
  const Block block(p, *reinterpret_cast<typename Block::Shared*>(shared));
  // Through a shuffle, so that the compiler knows it to be the same in all lanes.
  const u32 warp = __shfl_sync(kAllLanes, threadIdx.x / 32, 0);
  if (warp < Block::kQuantizers) {
    block.quantize(warp);
  } else {
    block.multiply(warp - Block::kQuantizers);
  }
}

}  // namespace ulpgate::kernels::sm90
