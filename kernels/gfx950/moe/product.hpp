// One wave's product of 64 rows of weights and a chunk's tokens, from registers alone and with no barrier.
//
// In a step, lane l holds MX block l / 16 of row l % 16 of each fragment, as the scaled instruction takes it.
// Each weight is loaded once, in place. The waves of a workgroup load the same activations, which L1 serves.
#pragma once

#include <type_traits>

#include "kernels/gfx950/isa/matrix.hpp"
#include "kernels/gfx950/isa/memory.hpp"
#include "kernels/gfx950/moe/problem.hpp"
#include "kernels/gfx950/mx_block.hpp"

namespace ulpgate::kernels::moe::cdna {

// Two fragments of weights, in either layout. What does not exist is not read: it becomes zero codes under scale 0.
class RowGroup {
 public:
  // `first_row` is a multiple of 32.
  ULPGATE_DEVICE RowGroup(const ExpertWeights& w, u64 first_row, bool exists)
      : w_(w),
        codes_(w.codes + w.code_offset(first_row, 0), exists ? static_cast<u32>(w.code_offset(kGroupRows, 0)) : 0),
        scales_(w.scales + w.scale_offset(first_row, 0), exists ? static_cast<u32>(w.scale_offset(kGroupRows, 0)) : 0),
        own_codes_(static_cast<u32>(w.code_offset(own_lane() % 16, own_lane() / 16))),
        own_scale_(static_cast<u32>(w.scale_offset(own_lane() % 16, own_lane() / 16))) {}

  // In both layouts, the offsets of a lane, a step and a fragment add up.
  template <Cache kCache>
  ULPGATE_DEVICE Fp4Block load(u32 step, u32 fragment, bool is_inside) const {
    const u32 codes = step * (w_.is_shuffled ? 1024 : 64) + fragment * 256 * w_.blocks;
    const u32 scale =
        w_.is_shuffled ? step / 2 * 256 + step % 2 * 2 + fragment : step * kStepBlocks + fragment * 16 * w_.blocks;
    return {codes_.load<u32x4, kCache>((is_inside ? own_codes_ : Buffer::kOutside) + codes),
            scales_.load<u8>((is_inside ? own_scale_ : Buffer::kOutside) + scale)};
  }

 private:
  const ExpertWeights& w_;
  Buffer codes_;
  Buffer scales_;
  u32 own_codes_;
  u32 own_scale_;
};

// With kTokensFirst the tokens are the instruction's A, so a lane's four sums are four tokens. Else they are four rows.
template <bool kIsMxfp4, int kFragments, bool kTokensFirst>
class Product {
 public:
  using Sums = f32x4[kFragments][4];

  // row_of(fragment) is the row of `tokens` that the lane takes.
  template <class RowOf>
  ULPGATE_DEVICE Product(RowGroup first, RowGroup second, const ActivationRows& tokens, RowOf row_of)
      : groups_{first, second}, tokens_(tokens) {
    ULPGATE_UNROLL for (int i = 0; i < kFragments; ++i) first_blocks_[i] =
        u64{row_of(i)} * static_cast<u32>(tokens.blocks);
  }

  // The steps from `step` up to `end`. The loads run ahead through a ring of registers, since a copy would wait.
  ULPGATE_DEVICE void run(u32 step, u32 end, Sums& sums) const {
    const u32 end_block = smaller<u32>(end * kStepBlocks, tokens_.blocks);
    Step ring[kDepth];
    ULPGATE_UNROLL for (u32 i = 0; i + 1 < kDepth; ++i) ring[i] = load(step + i, end_block);
    for (; step + kDepth <= end; step += kDepth) {
      ULPGATE_UNROLL for (u32 i = 0; i < kDepth; ++i) {
        ring[(i + kDepth - 1) % kDepth] = load(step + i + kDepth - 1, end_block);
        multiply(ring[i], sums);
      }
    }
    ULPGATE_UNROLL for (u32 i = 0; i + 1 < kDepth; ++i) {
      if (step + i < end) multiply(ring[i], sums);
    }
    ULPGATE_UNROLL for (int i = 0; i < 4 * kFragments; ++i) settle(sums[i / 4][i % 4]);
  }

 private:
  using Operand = std::conditional_t<kIsMxfp4, Fp4Block, Bf16Block>;
  // Stage 1 at few tokens has few, long waves, so each keeps more in flight.
  static constexpr u32 kDepth = kFragments == 1 && !kTokensFirst ? 4 : 2;
  static constexpr Cache kWeightCache = kFragments == 1 ? Cache::kOnce : Cache::kNormal;

  struct Step {
    Fp4Block weights[4];
    Operand tokens[kFragments];
  };

  // Past the end the weights are zero, so the last block of activations serves again.
  ULPGATE_DEVICE Step load(u32 step, u32 end_block) const {
    const u32 block = step * kStepBlocks + own_lane() / 16;
    Step loaded;
    ULPGATE_UNROLL for (u32 i = 0; i < 4; ++i) {
      loaded.weights[i] = groups_[i / 2].template load<kWeightCache>(step, i % 2, block < end_block);
    }
    ULPGATE_UNROLL for (int i = 0; i < kFragments; ++i) {
      const u64 at = first_blocks_[i] + smaller<u32>(block, tokens_.blocks - 1);
      if constexpr (kIsMxfp4) {
        loaded.tokens[i] = {reinterpret_cast<const u32x4*>(tokens_.values)[at], tokens_.scales[at]};
      } else {
        loaded.tokens[i] = reinterpret_cast<const Bf16Block*>(tokens_.values)[at];
      }
    }
    pin_loads();
    return loaded;
  }

  ULPGATE_DEVICE static void multiply(const Step& step, Sums& sums) {
    ULPGATE_UNROLL for (int j = 0; j < 4; ++j) {
      Operand weights;
      if constexpr (kIsMxfp4) {
        weights = step.weights[j];
      } else {
        weights = widen(step.weights[j]);
      }
      ULPGATE_UNROLL for (int i = 0; i < kFragments; ++i) {
        multiply_add(kTokensFirst ? step.tokens[i] : weights, kTokensFirst ? weights : step.tokens[i], sums[i][j]);
      }
    }
  }

  ULPGATE_DEVICE static void multiply_add(Fp4Block a, Fp4Block b, f32x4& sums) {
    sums = mfma_fp4(a.codes, a.scale, b.codes, b.scale, sums);
  }
  // The order of K is free, so each instruction takes one octet of every lane's block.
  ULPGATE_DEVICE static void multiply_add(Bf16Block a, Bf16Block b, f32x4& sums) {
    ULPGATE_UNROLL for (int i = 0; i < 4; ++i) sums = mfma_bf16(a.octets[i], b.octets[i], sums);
  }

  RowGroup groups_[2];
  ActivationRows tokens_;
  u64 first_blocks_[kFragments];
};

}  // namespace ulpgate::kernels::moe::cdna
