// The GEMM for many tokens. Each wave owns some rows of the tile, whose weights go straight to its registers. It also
// quantizes one fragment of A for all the others, which passes through LDS in the order of the lanes.
//
// One barrier a step is enough for two buffers: a wave writes a buffer again only after the next step's barrier,
// which every wave reaches with its reads of that buffer done.
#pragma once

#include "kernels/gfx950/gemm/operands.hpp"
#include "kernels/gfx950/gemm/output.hpp"

namespace ulpgate::kernels::gfx950 {

// One fragment's operand in LDS. Neighbouring lanes take neighbouring words, so no access has a bank conflict.
template <class Block>
struct SharedFragment;

template <>
struct SharedFragment<Fp4Block> {
  u32x4 codes[kWaveLanes];
  u32 scales[kWaveLanes];

  ULPGATE_DEVICE void put(const Fp4Block& block) {
    codes[lane_index()] = block.codes;
    scales[lane_index()] = block.scale;
  }
  ULPGATE_DEVICE Fp4Block get() const { return {codes[lane_index()], scales[lane_index()]}; }
};

template <>
struct SharedFragment<Bf16Block> {
  u32x4 octets[4][kWaveLanes];

  ULPGATE_DEVICE void put(const Bf16Block& block) {
    ULPGATE_UNROLL for (u32 i = 0; i < 4; ++i) octets[i][lane_index()] = block.octets[i];
  }
  ULPGATE_DEVICE Bf16Block get() const {
    Bf16Block block;
    ULPGATE_UNROLL for (u32 i = 0; i < 4; ++i) block.octets[i] = octets[i][lane_index()];
    return block;
  }
};

template <GemmVariant kVariant, size_t kIndex>
__global__ void __launch_bounds__(kGemmShapes[kIndex].waves* kWaveLanes) tiled_gemm(const GemmProblem p) {
  constexpr GemmShape kShape = kGemmShapes[kIndex];
  constexpr u32 kDown = kShape.tokens / kFragmentSide;
  constexpr u32 kAcross = kShape.rows / kShape.waves / kFragmentSide;
  static_assert(kDown == kShape.waves, "each wave quantizes one fragment");
  using A = Activations<kVariant, 1>;
  using B = Weights<kVariant, kAcross>;
  __shared__ SharedFragment<Operand<kVariant>> shared[2][kDown];

  if (!has_work(p)) return;
  const GemmTile tile(p, kShape.tokens, kShape.rows);
  const u32 wave = wave_index();
  const u32 first_row = tile.first_row + wave * kAcross * kFragmentSide;

  f32x4 sums[kDown][kAcross] = {};
  for_each_step(p, A(p, tile.first_token + wave * kFragmentSide), B(p, first_row), 0, 1,
                ceil_div(p.blocks, kStepBlocks), [&](const typename A::Step& a, const typename B::Step& b, u32 parity) {
                  shared[parity][wave].put(A::operand(p, a.fragments[0]));
                  lds_barrier();
                  Operand<kVariant> weights[kAcross];
                  ULPGATE_UNROLL for (u32 j = 0; j < kAcross; ++j) weights[j] = B::operand(b, j);
                  ULPGATE_UNROLL for (u32 i = 0; i < kDown; ++i) {
                    const Operand<kVariant> tokens = shared[parity][i].get();
                    unrolled<kAcross>([&](auto j) { B::template multiply<j.value>(weights[j], tokens, sums[i][j]); });
                  }
                });

  ULPGATE_UNROLL for (auto& row_of_sums : sums) { ULPGATE_UNROLL for (f32x4& fragment : row_of_sums) settle(fragment); }
  ULPGATE_UNROLL for (u32 i = 0; i < kDown; ++i) {
    ULPGATE_UNROLL for (u32 j = 0; j < kAcross; ++j) {
      store_fragment(p, tile.first_token + i * kFragmentSide, first_row + j * kFragmentSide, sums[i][j]);
    }
  }
}

}  // namespace ulpgate::kernels::gfx950
