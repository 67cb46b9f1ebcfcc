// The GEMM for few tokens. Each wave computes the whole tile over its own steps of K, from registers alone: no part of
// A is loaded or quantized twice in a workgroup, and the loop has no barrier. The waves' sums meet in LDS at the end.
#pragma once

#include "kernels/gfx950/gemm/operands.hpp"
#include "kernels/gfx950/gemm/output.hpp"

namespace ulpgate::kernels::gfx950 {

template <GemmVariant kVariant, size_t kIndex>
__global__ void __launch_bounds__(kGemmShapes[kIndex].waves* kWaveLanes) direct_gemm(const GemmProblem p) {
  constexpr GemmShape kShape = kGemmShapes[kIndex];
  constexpr u32 kDown = kShape.tokens / kFragmentSide;
  constexpr u32 kAcross = kShape.rows / kFragmentSide;
  using Memory = std::conditional_t<kShape.method == GemmMethod::kAny, LongBuffer, Buffer>;
  using A = Activations<kVariant, kDown, Memory>;
  using B = Weights<kVariant, kAcross, Memory>;
  __shared__ f32x4 exchanged[kDown * kAcross][kShape.waves][kWaveLanes];

  if (!has_work(p)) return;
  const GemmTile tile(p, kShape.tokens, kShape.rows);
  const u32 first = tile.split * p.split_steps;
  const u32 end = min(first + p.split_steps, ceil_div(p.blocks, kStepBlocks));
  const u32 wave = wave_index();

  f32x4 sums[kDown][kAcross] = {};
  for_each_step(p, A(p, tile.first_token), B(p, tile.first_row), first + wave, kShape.waves, end,
                [&](const typename A::Step& a, const typename B::Step& b, u32 /*parity*/) {
                  Operand<kVariant> operands[kDown];
                  ULPGATE_UNROLL for (u32 i = 0; i < kDown; ++i) operands[i] = A::operand(p, a.fragments[i]);
                  unrolled<kAcross>([&](auto j) {
                    const Operand<kVariant> weights = B::operand(b, j);
                    ULPGATE_UNROLL for (u32 i = 0; i < kDown; ++i)
                        B::template multiply<j.value>(weights, operands[i], sums[i][j]);
                  });
                });

  ULPGATE_UNROLL for (u32 fragment = 0; fragment < kShape.fragments(); ++fragment) {
    exchanged[fragment][wave][lane_index()] = sums[fragment / kAcross][fragment % kAcross];
  }
  lds_barrier();
#pragma nounroll
  for (u32 fragment = wave; fragment < kShape.fragments(); fragment += kShape.waves) {
    const u32 token = tile.first_token + fragment / kAcross * kFragmentSide;
    const u32 row = tile.first_row + fragment % kAcross * kFragmentSide;
    if (token >= p.m || row >= p.n) continue;
    f32x4 total = exchanged[fragment][0][lane_index()];
    ULPGATE_UNROLL for (u32 other = 1; other < kShape.waves; ++other) total += exchanged[fragment][other][lane_index()];
    if (kShape.max_splits > 1 && p.splits > 1 &&
        !add_splits<kShape.max_splits>(p, u64{tile.index} * kShape.fragments() + fragment, tile.split, total)) {
      continue;
    }
    store_fragment(p, token, row, total);
  }
}

}  // namespace ulpgate::kernels::gfx950
