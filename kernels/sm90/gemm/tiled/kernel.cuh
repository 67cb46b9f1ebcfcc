// The GEMM on wgmma, fed by the copy engine.
//
// A block computes kTiledShapes[kShape] over its share of K; the blocks of a cluster split K. Its warps have roles:
// multipliers, in teams that take chunks in turn; and quantizers, which turn activations into operands in place, and
// keep the ring full. Two neighbouring blocks may each quantize half of the tokens for both.
// Where make_all_operands has run before, one warp that only feeds the ring stands in for the quantizers.
#pragma once

#include "kernels/sm90/gemm/tiled/multiplier.cuh"

namespace ulpgate::kernels::sm90 {

template <GemmVariant kVariant, int kShape>
class TiledFeed {
 public:
  using Layout = TiledLayout<kVariant, kShape>;

  ULPGATE_DEVICE TiledFeed(const Problem& p, const TiledMaps& maps, Layout& shared, const Share& share)
      : p_(p), maps_(maps), shared_(shared), share_(share) {}

  // Four warps share it, so that the first copies leave at once. An if-else chain would become a slow jump table.
  ULPGATE_DEVICE void set_up(u32 warp) const {
    if (warp == 0 && elect()) {
      shared_.ready().init(kReadyArrivals);
      publish_barriers();
      if (share_.chunks > 0) load_weights(0, 0);
    }
    if (Layout::kIsFused && warp == 1 && elect()) {
      shared_.raw().init(1);
      publish_barriers();
      if (share_.chunks > 0) load_activations(0, 0);
      ULPGATE_UNROLL for (u32 i = 1; i < kSlots; ++i) shared_.raw()[i].init(1);
      publish_barriers();
    }
    if (warp == 2 && elect()) {
      ULPGATE_UNROLL for (u32 i = 1; i < kSlots; ++i) shared_.ready()[i].init(kReadyArrivals);
      ULPGATE_UNROLL for (u32 i = 0; i < kSlots; ++i) shared_.free()[i].init(Layout::kTeamWarps);
      publish_barriers();
    }
    if (warp == 3 && elect()) {
      ULPGATE_UNROLL for (u32 i = 0; i < Layout::Teams::kOwners; ++i) shared_.received()[i].init(1);
      publish_barriers();
    }
  }

  // The one warp that is not a multiplier, after a first pass. Weights need not wait for that pass, but many of them
  // would delay it.
  ULPGATE_DEVICE void feed() const {
    const u32 early = min(kAhead, share_.chunks);
#pragma unroll 1
    for (u32 chunk = 1; chunk < early; ++chunk) {
      if (elect()) load_weights(chunk, chunk);
    }
    wait_for_last_kernel();
    RingPosition<kSlots> at{.parity = 1};
#pragma unroll 1
    for (u32 chunk = 0; chunk < share_.chunks; ++chunk, at.advance()) {
      shared_.free()[at.slot].wait(at.parity);
      if (elect()) {
        load_activations(at.slot, chunk);
        if (chunk >= early) load_weights(at.slot, chunk);
      }
    }
  }

  // Quantizers also keep the ring full. Chunks are asked for only kAhead in advance: all at once would put every
  // block's first chunk behind other blocks' later ones.
  template <bool kAnyRule>
  ULPGATE_DEVICE void quantize(u32 warp) const {
    constexpr u32 kPieces = Layout::kOwnPieces;
    const u32 from = Layout::raw_offset(threadIdx.x % 32);
    for (u32 chunk = warp + 1; chunk < kAhead; chunk += Layout::kQuantizers) ask_for(chunk);
    if (Layout::kSharers > 1) cluster_wait();
    RingPosition<Layout::kSlots * kPieces> at{.slot = warp};
#pragma unroll 1
    for (u32 piece = warp; piece < share_.chunks * kPieces;
         piece += Layout::kQuantizers, at.advance(Layout::kQuantizers)) {
      const u32 slot = at.slot / kPieces;
      const u32 place = Layout::first_own_piece() + at.slot % kPieces;
      const u8* bytes = shared_.activations[slot * Layout::kPieces + place];
      uint4 x[4];
      if constexpr (kVariant == kA4w4) {
        load_piece<kVariant>(p_, blockIdx.y * Layout::kTile.tokens + place * 8, share_.first_chunk + piece / kPieces,
                             x);
      }
      shared_.raw()[slot].wait(at.parity);
      if constexpr (kVariant != kA4w4) {
        ULPGATE_UNROLL for (u32 j = 0; j < 4; ++j) x[j] = *reinterpret_cast<const uint4*>(bytes + (from ^ j * 16));
        make_operands<kVariant, kAnyRule, 1>(p_, x);
        __syncwarp();
      }
      store_piece(shared_address(bytes), x);
      publish_to_matrix_units();
      __syncwarp();
      if (Layout::kSharers > 1 && elect()) {
        copy_to_peer(blockIdx.z * 2 + 1 - blockIdx.x % 2, shared_address(bytes), kPieceBytes, shared_.ready()[slot]);
      }
      shared_.ready()[slot].arrive_for_warp();
      if (const u32 chunk = piece / kPieces; piece % kPieces == chunk % kPieces) ask_for(chunk + kAhead);
    }
    if (Layout::kSharers > 1) cluster_arrive();
  }

 private:
  static constexpr u32 kSlots = Layout::kSlots;
  static constexpr u32 kAhead = Layout::kTile.ahead;
  // A quantizer sees every kStride-th chunk arrive, and so knows of those kAhead before them.
  static constexpr u32 kStride = std::max(1U, Layout::kQuantizers / Layout::kOwnPieces);
  static_assert(kAhead % kStride == 0 || (kSlots >= 2 * kAhead && 2 * kAhead % kStride == 0),
                "who fills a slot must know that its last chunk came, or it could mistake the phase of `free`");
  static constexpr u32 kReadyArrivals = 1 + (Layout::kIsFused ? Layout::kOwnPieces : 1);

  ULPGATE_DEVICE void load_weights(u32 slot, u32 chunk) const {
    shared_.load_weights(maps_, slot, share_.first_chunk + chunk);
  }
  ULPGATE_DEVICE void load_activations(u32 slot, u32 chunk) const {
    shared_.load_activations(p_, maps_, slot, share_.first_chunk + chunk);
  }

  ULPGATE_DEVICE void ask_for(u32 chunk) const {
    if (chunk >= share_.chunks) return;
    const u32 slot = chunk % kSlots;
    if (chunk >= kSlots) shared_.free()[slot].wait((chunk / kSlots - 1) % 2);
    if (elect()) {
      load_activations(slot, chunk);
      load_weights(slot, chunk);
    }
    __syncwarp();
  }

  const Problem& p_;
  const TiledMaps& maps_;
  Layout& shared_;
  Share share_;
};

template <GemmVariant kVariant, int kShape>
__global__ void __launch_bounds__(TiledLayout<kVariant, kShape>::kWarps * 32, 1)
    tiled_gemm(const __grid_constant__ Problem p, const __grid_constant__ TiledMaps maps) {
  using Layout = TiledLayout<kVariant, kShape>;
  const auto [warp, layout] = warp_and_shared<Layout>();
  Layout& shared = *layout;
  const Share share = Share::of_block(p);
  const TiledFeed<kVariant, kShape> feed(p, maps, shared, share);
  feed.set_up(warp);
  __syncthreads();
  if (Layout::kSharers > 1 || p.splits > 1) cluster_arrive();

  if (warp < Layout::kMultipliers) {
    TiledMultiplier<kVariant, kShape>(p, shared, share, warp).run();
  } else if constexpr (!Layout::kIsFused) {
    feed.feed();
  } else if (!quantizes_a(kVariant) || p.rule_is_carry != 0) {
    feed.template quantize<false>(warp - Layout::kMultipliers);
  } else {
    feed.template quantize<true>(warp - Layout::kMultipliers);
  }
  // With sharers this is a second meeting, since a block's pieces must outlive their copying.
  if (Layout::kSharers > 1 || (p.splits > 1 && warp >= Layout::kMultipliers)) cluster_wait();
}

}  // namespace ulpgate::kernels::sm90
