// The shared memory of tiled_gemm, and the copies that fill it.
//
// A chunk is 128 of K, and has a slot in a ring. Whatever lies past the end of M, N or K arrives as zeros.
#pragma once

#include "kernels/sm90/gemm/copied_weights.cuh"
#include "kernels/sm90/gemm/tiled/piece.cuh"
#include "kernels/sm90/gemm/tiled/split_k.cuh"

namespace ulpgate::kernels::sm90 {

// Packed activations have no map: they are not worth a copy.
struct TiledMaps {
  CUtensorMap a;
  WeightMaps b;
};

template <GemmVariant kVariant, int kShape>
struct TiledLayout {
  static constexpr TiledShape kTile = kTiledShapes[kShape];
  static constexpr bool kIsShuffled = kVariant == kPreshuffled;
  static constexpr bool kIsFused = kTile.quantizers > 0;
  static constexpr u32 kPieces = kTile.tokens / 8;  // of a chunk; also the fragments of a warp
  static constexpr u32 kTeams = kTile.teams;
  static constexpr u32 kTeamWarps = kTile.rows / 16;
  static constexpr u32 kMultipliers = kTeams * kTeamWarps;
  static constexpr u32 kQuantizers = kTile.quantizers;
  static constexpr u32 kWarps = kMultipliers + (kIsFused ? kQuantizers : 1);
  static constexpr u32 kSlots = kTile.slots;
  static constexpr u32 kSharers = kTile.sharers;
  static constexpr u32 kOwnPieces = kPieces / kSharers;  // that this block quantizes
  using Teams = TeamSum<kTeams, kTeamWarps, kPieces>;
  using Weights = CopiedWeights<kVariant, kTeamWarps>;
  static_assert(kSlots % kTeams == 0 && (kQuantizers <= kOwnPieces || kSlots * kOwnPieces % kQuantizers == 0),
                "a warp must wait on the same barriers in each lap, or it could mistake their phase");
  static_assert(kSlots >= 2 * kTeams && kTile.ahead + (kIsFused ? kTeams : 0) < kSlots,
                "a team frees a chunk only once it has the next");
  static_assert(kSharers == 1 || (kSharers == 2 && kIsFused), "pieces go to one peer");

  u8 activations[kSlots * kPieces][kPieceBytes];
  Weights weights[kSlots];
  u64 raw_barriers[kSlots];               // a chunk of activations has arrived
  u64 ready_barriers[kSlots];             // it is an operand, and the weights have arrived
  u64 free_barriers[kSlots];              // it has been multiplied
  u64 received_barriers[Teams::kOwners];  // the peers' sums have arrived
  // The exchange of TeamSum follows, and then the inbox of ClusterSum.

  static constexpr u32 bytes(u32 cluster_blocks) {
    return sizeof(TiledLayout) + Teams::kBytes + inbox_bytes(Teams::kOwners, Teams::kOwned, cluster_blocks);
  }

  static ULPGATE_DEVICE u32 first_own_piece() { return blockIdx.x % kSharers * kOwnPieces; }

  ULPGATE_DEVICE Barrier raw() const { return {shared_address(kIsFused ? raw_barriers : ready_barriers)}; }
  ULPGATE_DEVICE Barrier ready() const { return {shared_address(ready_barriers)}; }
  ULPGATE_DEVICE Barrier free() const { return {shared_address(free_barriers)}; }
  ULPGATE_DEVICE Barrier received() const { return {shared_address(received_barriers)}; }
  ULPGATE_DEVICE float4* exchange() { return reinterpret_cast<float4*>(this + 1); }
  ULPGATE_DEVICE const float4* inbox() { return exchange() + Teams::kBytes / kFragmentBytes * 32; }

  // A token's chunk of raw activations is 256 bytes, in lines of this length with the swizzle of that width.
  // Only `preshuffled` has a K that the wider line divides.
  static constexpr u32 kLineBytes = kIsShuffled ? 128 : 64;

  static cudaError_t encode_maps(const Problem& p, TiledMaps& maps) {
    const u64 blocks = p.blocks;
    cudaError_t status = cudaSuccess;
    if (kIsFused && kVariant != kA4w4) {
      status = encode_map(maps.a, p.a, kLineBytes, kLineBytes, {blocks * 64 / kLineBytes, kLineBytes, 256 / kLineBytes},
                          {u64{p.last_token} + 1, p.a_stride_bytes, kOwnPieces * 8},
                          kIsShuffled ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B);
    }
    return status != cudaSuccess ? status : Weights::encode_maps(p, maps.b);
  }

  // One thread calls these. `chunk` counts along all of K.
  ULPGATE_DEVICE void load_activations(const Problem& p, const TiledMaps& maps, u32 slot, u32 chunk) const {
    constexpr u32 kBytes = kOwnPieces * kPieceBytes;
    const Barrier done = raw()[slot];
    const u32 to = shared_address(activations[slot * kPieces + first_own_piece()]);
    done.arrive_expecting(kIsFused && kVariant == kA4w4 ? 0 : kBytes);
    if constexpr (!kIsFused) {
      load_bytes(to, p.operands + (u64{blockIdx.y} * p.chunks + chunk) * kBytes, kBytes, done);
    } else if constexpr (kVariant != kA4w4) {
      load_box(to, maps.a, 0, chunk * (256 / kLineBytes), blockIdx.y * kTile.tokens + first_own_piece() * 8, done);
    }
  }

  ULPGATE_DEVICE void load_weights(const TiledMaps& maps, u32 slot, u32 chunk) const {
    weights[slot].load(maps.b, chunk, ready()[slot], (kPieces - kOwnPieces) * kPieceBytes);
  }

  // Within a raw piece, for the first 16 bytes of MX block `lane % 4` of token `lane / 4`. XOR 16 * i for the others.
  static ULPGATE_DEVICE u32 raw_offset(u32 lane) { return lane * 64 ^ lane / 2 % (kLineBytes / 16) * 16; }
};

}  // namespace ulpgate::kernels::sm90
