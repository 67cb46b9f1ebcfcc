// The GEMM for long K or many tokens, on wgmma.
//
// A block computes kTiledShapes[kShape] over its share of K; the blocks of a cluster split K. Its warps have roles:
// multipliers unpack 16 rows of weights each, in registers; quantizers turn activations into operands, in place,
// and keep the ring of stages full. Lane t of a quad holds all of MX block t of a chunk, in both operands.
// The time goes by the count of instructions, so the loops hold as little else as they can.
#pragma once

#include "kernels/sm90/gemm/output.cuh"
#include "kernels/sm90/gemm/tiled_layout.cuh"

namespace ulpgate::kernels::sm90 {

template <GemmVariant kVariant, int kShape>
class TiledBlock {
 public:
  using Layout = TiledLayout<kVariant, kShape>;
  static constexpr u32 kPieces = Layout::kPieces;
  static constexpr u32 kStages = Layout::kStages;
  static constexpr u32 kAhead = Layout::kTile.ahead;
  // Words of codes that are unpacked for one group of wgmmas, and the groups in flight meanwhile. Both cost registers,
  // and plain scales take some.
  static constexpr u32 kBatch = Layout::kIsShuffled ? Layout::kTile.batch : 1;
  static constexpr u32 kPending = Layout::kIsShuffled && kBatch == 1 && Layout::kTile.blocks_per_sm == 1 ? 2 : 1;
  static_assert(kAhead + 2 <= kStages, "a quantizer that waits for a free slot must still be a stage ahead");

  ULPGATE_DEVICE TiledBlock(const TiledMaps& maps, const Problem& p, Layout& shared)
      : maps_(maps),
        p_(p),
        shared_(shared),
        first_stage_(blockIdx.z * p.split_stages + min(blockIdx.z, p.longer_splits)),
        stages_(p.split_stages + (blockIdx.z < p.longer_splits ? 1 : 0)) {}

  // Four warps share it, so that the first copies leave at once. An if-else chain would become a slow jump table.
  ULPGATE_DEVICE void set_up(u32 warp) const {
    if (warp == 0 && elect()) {
      ULPGATE_UNROLL for (u32 half = 0; half < 2; ++half) {
        shared_.raw()[half].init(1);
        publish_barriers();
        if (stages_ > 0) shared_.load_activations(maps_, 0, first_stage_, half);
      }
    }
    if (warp == 1 && elect()) {
      shared_.weights()[0].init(1);
      publish_barriers();
      if (stages_ > 0) shared_.load_weights(maps_, 0, first_stage_);
    }
    if (warp == 2 && elect()) {
      prefetch_map(maps_.b);
      ULPGATE_UNROLL for (u32 i = 2; i < 2 * kStages; ++i) shared_.raw()[i].init(1);
      ULPGATE_UNROLL for (u32 i = 1; i < kStages; ++i) shared_.weights()[i].init(1);
      ULPGATE_UNROLL for (u32 i = 0; i < kStages; ++i) shared_.drained()[i].init(Layout::kMultipliers);
      publish_barriers();
    }
    if (warp == 3 && elect()) {
      ULPGATE_UNROLL for (u32 i = 0; i < 2 * kStages; ++i) shared_.ready()[i].init(kPieces);
      ULPGATE_UNROLL for (u32 i = 0; i < Layout::kMultipliers; ++i) shared_.received()[i].init(1);
      publish_barriers();
    }
  }

  // One warp calls it for the block's stage `i`. Stages are asked for only kAhead in advance: all at once would put
  // every block's first stage behind other blocks' later ones.
  ULPGATE_DEVICE void load_stage(u32 i) const {
    const u32 slot = i % kStages;
    if (i >= kStages) shared_.drained()[slot].wait((i / kStages - 1) % 2);
    if (elect()) {
      ULPGATE_UNROLL for (u32 half = 0; half < 2; ++half) shared_.load_activations(maps_, slot, first_stage_ + i, half);
      shared_.load_weights(maps_, slot, first_stage_ + i);
    }
    __syncwarp();
  }

  // Each lane takes one MX block. Unit 4 * j + i of a token then holds pair i of word j, for the four blocks.
  template <bool kAnyRule>
  ULPGATE_DEVICE void quantize(u32 warp) const {
    const u32 lane = threadIdx.x % 32;
    const u32 from = Layout::raw_offset(lane);
    const u32 to = lane % 8 * 128 + (lane / 8 ^ lane % 8) * 16;
    RingPosition<kStages * 2 * kPieces> at{.slot = warp};
#pragma unroll 1
    for (u32 piece = warp; piece < stages_ * 2 * kPieces;
         piece += Layout::kQuantizers, at.advance(Layout::kQuantizers)) {
      const u8* bytes = shared_.activations[at.slot];
      uint4 x[4];
      if constexpr (kVariant == kA4w4) read_packed(piece, x);
      shared_.raw()[at.slot / kPieces].wait(at.parity);
      if constexpr (kVariant != kA4w4) {
        ULPGATE_UNROLL for (u32 j = 0; j < 4; ++j) x[j] = *reinterpret_cast<const uint4*>(bytes + (from ^ j * 16));
        make_operands<kVariant, kAnyRule, 1>(p_, x);
        __syncwarp();
      }
      ULPGATE_UNROLL for (u32 j = 0; j < 4; ++j)
          store_matrices(shared_address(bytes) + j / 2 * 1024 + (to ^ j % 2 * 64), x[j]);
      publish_to_matrix_units();
      __syncwarp();
      shared_.ready()[at.slot / kPieces].arrive_for_warp();
      const u32 wanted = piece / (2 * kPieces) + kAhead;
      if (piece % (2 * kPieces) == wanted % kPieces && wanted < stages_) load_stage(wanted);
    }
  }

  ULPGATE_DEVICE void multiply(u32 warp) const {
    const u32 lane = threadIdx.x % 32;
    const u32 row_in_warp = Layout::first_row_of(lane);
    const u32 row = (blockIdx.x * Layout::kMultipliers + warp) * 16 + row_in_warp;
    if (kAhead > 1 && warp == 0) {
      for (u32 i = 1; i < min(kAhead, stages_); ++i) load_stage(i);
    }
    const SplitSum<kPieces> split_sum(p_, blockIdx.z, warp, shared_.inbox(), shared_.received()[warp]);
    u32 plain_scales[4];
    if constexpr (!Layout::kIsShuffled) read_plain_scales(row, 0, plain_scales);

    // Warpgroups take the last chunk in turn, and the one whose sums stay here goes last. So one's sums travel behind
    // the next one's products. With only two, the one that works alone loses as much as that gains.
    constexpr u32 kGroups = Layout::kMultipliers / 4;
    constexpr bool kTakesTurns = kGroups > 2 && Layout::kIsShuffled;
    const u32 turn = (warp / 4 + 2 * kGroups - 1 - (2 * blockIdx.z + 1) * p_.owned_warps / 8 % kGroups) % kGroups;
    const u32 turn_stage = p_.splits > 1 ? stages_ - 1 : stages_;

    float4 sums[kPieces] = {};
    pin(sums);
    RingPosition<kStages> at;
    u32 last_slot = 0;
#pragma unroll 1
    for (u32 i = 0; i < stages_; ++i, last_slot = at.slot, at.advance()) {
      shared_.weights()[at.slot].wait(at.parity);
      u32 scales[2];  // for each chunk, with a row in each half
      if constexpr (Layout::kIsShuffled) {
        const auto words =
            *reinterpret_cast<const uint2*>(&shared_.scales[at.slot][warp / 2][lane % 4 * 64 + row_in_warp * 4]);
        const u32 bytes = permute(words.x, words.y, 0x6420 + warp % 2 * 0x1111);
        scales[0] = permute(bytes, 0, 0x4240);
        scales[1] = permute(bytes, 0, 0x4341);
      } else {
        ULPGATE_UNROLL for (u32 half = 0; half < 2; ++half) scales[half] =
            plain_scales[2 * half + 1] * 0x10000 + plain_scales[2 * half];
        read_plain_scales(row, i + 1, plain_scales);
      }
      const auto codes_of = [&](u32 half, u32 second) {
        return *reinterpret_cast<const uint4*>(
            &shared_.codes[at.slot][warp][Layout::codes_offset(row_in_warp + second, half * 4 + lane % 4)]);
      };
      u32 factors[2] = {weight_factors(scales[0]), weight_factors(scales[1])};
      if (__any_sync(kAllLanes, has_infinite_factor(factors[0]) || has_infinite_factor(factors[1]))) {
        ULPGATE_UNROLL for (u32 half = 0; half < 2; ++half) {
          // Past the end the codes are zero, and the scales are padding that may hold anything.
          const bool is_inside = row < p_.n && (first_stage_ + i) * kStageBlocks + half * 4 + lane % 4 < p_.blocks;
          const auto any_bits = [](uint4 codes) { return codes.x | codes.y | codes.z | codes.w; };
          factors[half] = spare_zero_blocks(factors[half], is_inside ? scales[half] : 0, any_bits(codes_of(half, 0)),
                                            any_bits(codes_of(half, 1)));
        }
      }

      const u64 slabs = slab_descriptor<kPieceBytes>(shared_address(shared_.activations[at.slot * 2 * kPieces]));
      uint4 first = codes_of(0, 0);
      uint4 second = codes_of(0, 1);
      ULPGATE_UNROLL for (u32 start = 0; start < 8; start += kBatch) {
        const u32 half = start / 4;
        uint4 steps[2 * kBatch];
        ULPGATE_UNROLL for (u32 j = 0; j < kBatch; ++j) {
          const WeightSteps unpacked(first.x, second.x, factors[half]);
          first = start + j == 3 ? codes_of(1, 0) : uint4{first.y, first.z, first.w, 0};
          second = start + j == 3 ? codes_of(1, 1) : uint4{second.y, second.z, second.w, 0};
          ULPGATE_UNROLL for (u32 s = 0; s < 2; ++s) pin(steps[2 * j + s] = unpacked.step[s]);
        }
        if (start % 4 == 0) shared_.ready()[at.slot * 2 + half].wait(at.parity);
        if (kTakesTurns && start == 4) sync_if(i == turn_stage && turn > 0, turn, 256);
        wgmma_fence();
        ULPGATE_UNROLL for (u32 s = 0; s < 2 * kBatch; ++s) {
          const u32 step = start % 4 * 2 + s;
          wgmma(sums, steps[s], slabs + (half * kPieces * kPieceBytes + step / 4 * 1024 + step % 4 * 32) / 16);
        }
        wgmma_commit();
        if (kTakesTurns && start == 6) arrive_if(i == turn_stage && turn + 1 < kGroups, turn + 1, 256);
        wgmma_wait<kPending>();
        // Only this stage's groups are now in flight, so the one before it is free.
        if (start / kBatch + 1 == kPending) shared_.drained()[last_slot].arrive_for_warp(i > 0);
      }
    }
    const Output<kVariant> output(p_, blockIdx.y * Layout::kTile.tokens, row);
    // Not earlier: racecheck holds a thread here until all have come, and the quantizers come only when they are done.
    if (p_.splits > 1) cluster_wait();
    wgmma_wait<0>();
    pin(sums);
    if (split_sum.finish(sums)) output.write(sums);
  }

 private:
  // The lane's MX block of an a4w4 piece, as operands.
  ULPGATE_DEVICE void read_packed(u32 piece, uint4 (&x)[4]) const {
    const u32 token = blockIdx.y * Layout::kTile.tokens + piece % kPieces * 8 + threadIdx.x % 32 / 4;
    const u32 block = first_stage_ * kStageBlocks + piece / kPieces * 4 + threadIdx.x % 4;
    uint4 codes{};
    u32 scale = 0;
    if (token <= p_.last_token && block < p_.blocks) {
      codes = load16(p_.a + token * p_.a_stride_bytes + block * 16);
      scale = load1(p_.a_scale + (u64{token} * p_.blocks + block));
    }
    const u32 words[4] = {codes.x, codes.y, codes.z, codes.w};
    ULPGATE_UNROLL for (u32 j = 0; j < 4; ++j) x[j] = raise_codes(words[j], scale);
  }

  // For the block's stage `i`, by chunk and then by row. Past the end it reads the last ones again.
  ULPGATE_DEVICE void read_plain_scales(u32 row, u32 i, u32 (&scales)[4]) const {
    ULPGATE_UNROLL for (u32 e = 0; e < 4; ++e) {
      const u32 block = (first_stage_ + i) * kStageBlocks + e / 2 * 4 + threadIdx.x % 4;
      scales[e] = load1(weight_scale<kVariant>(p_, min(row + e % 2, p_.n - 1), min(block, p_.blocks - 1)));
    }
  }

  const TiledMaps& maps_;
  const Problem& p_;
  Layout& shared_;
  u32 first_stage_;
  u32 stages_;
};

template <GemmVariant kVariant, int kShape>
__global__ void __launch_bounds__(TiledLayout<kVariant, kShape>::kThreads, kTiledShapes[kShape].blocks_per_sm)
    tiled_gemm(const __grid_constant__ Problem p, const __grid_constant__ TiledMaps maps) {
  using Layout = TiledLayout<kVariant, kShape>;
  extern __shared__ __align__(1024) u8 shared[];
  const TiledBlock<kVariant, kShape> block(maps, p, *reinterpret_cast<Layout*>(shared));
  // Through a shuffle, so that the compiler knows it to be the same in all lanes.
  const u32 warp = __shfl_sync(kAllLanes, threadIdx.x / 32, 0);
  block.set_up(warp);
  __syncthreads();
  if (p.splits > 1) cluster_arrive();

  if (warp < Layout::kMultipliers) {
    block.multiply(warp);
    return;
  }
  if (!quantizes_a(kVariant) || p.rule_is_carry != 0) {
    block.template quantize<false>(warp - Layout::kMultipliers);
  } else {
    block.template quantize<true>(warp - Layout::kMultipliers);
  }
  if (p.splits > 1) cluster_wait();
}

}  // namespace ulpgate::kernels::sm90
