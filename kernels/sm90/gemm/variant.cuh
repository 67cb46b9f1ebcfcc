// From a config to a kernel and its grid.
#pragma once

#include <algorithm>
#include <utility>

#include "kernels/sm90/gemm/direct.cuh"
#include "kernels/sm90/gemm/tiled.cuh"
#include "kernels/sm90/gemm/variant.hpp"

namespace ulpgate::kernels::sm90 {

struct GemmKernel {
  void (*function)(Problem);
  int tokens;
  int rows;
  u32 threads;
  u32 shared_bytes = 0;       // dynamic, for this config
  u32 most_shared_bytes = 0;  // for any config, so that launches from several threads agree on the attribute
};

template <GemmVariant kVariant, int kShape>
GemmKernel direct_kernel(u32 /*splits*/) {
  return {direct_gemm<kVariant, kShape>, kDirectShapes[kShape].tokens, kDirectShapes[kShape].rows, kDirectWarps * 32};
}

template <GemmVariant kVariant, int kShape>
GemmKernel tiled_kernel(u32 splits) {
  using Block = TiledBlock<kVariant, kShape>;
  constexpr u32 kMostBytes = [] {
    u32 bytes = 0;
    for (int count = 1; count <= Block::kTile.max_splits; ++count) bytes = std::max(bytes, Block::shared_bytes(count));
    return bytes;
  }();
  static_assert(kMostBytes <= 227 * 1024, "more shared memory than a block can have");
  return {tiled_gemm<kVariant, kShape>, Block::kTile.tokens, Block::kTile.rows, Block::kThreads, Block::shared_bytes(splits), kMostBytes};
}

template <GemmVariant kVariant, int... kDirect, int... kTiled>
GemmKernel kernel_for(const GemmConfig& config, std::integer_sequence<int, kDirect...> /*direct*/,
                      std::integer_sequence<int, kTiled...> /*tiled*/) {
  if (config.method == GemmMethod::kSimple) return {simple_gemm<kVariant>, 1, kSimpleRows, kSimpleRows * 32};
  if (config.method == GemmMethod::kDirect) return std::array{direct_kernel<kVariant, kDirect>...}.at(config.shape)(1);
  return std::array{tiled_kernel<kVariant, kTiled>...}.at(config.shape)(config.splits);
}

inline Problem problem_of(const GemmArguments& arguments, u32 splits) {
  const ScaleRounding rounding(arguments.rule, CodeFormat::kE2m1);
  const auto blocks = static_cast<u32>(arguments.k / 32);
  const u32 chunks = ceil_div(blocks, 4U);
  const bool pairs_align = is_aligned(arguments.c, 4) && arguments.c_stride % 2 == 0 && arguments.n % 2 == 0;
  return {.a = static_cast<const u8*>(arguments.a),
          .b = static_cast<const u8*>(arguments.b),
          .b_scale = static_cast<const u8*>(arguments.b_scale),
          .c = static_cast<u8*>(arguments.c),
          .a_stride_bytes = static_cast<u64>(arguments.a_stride) * (arguments.variant == kA4w4 ? 1 : 2),
          .c_stride_bytes = static_cast<u64>(arguments.c_stride) * (arguments.c_is_f32 ? 4 : 2),
          .m = static_cast<u32>(arguments.m),
          .n = static_cast<u32>(arguments.n),
          .blocks = blocks,
          .scale_tiles = ceil_div(blocks, 8U),
          .carry_pair = both_halves(rounding.carry >> 16),
          .rule_is_unusual = arguments.rule == ScaleRule::kFloor || arguments.rule == ScaleRule::kNearest,
          .stores_pairs = !arguments.c_is_f32 && pairs_align,
          .c_is_f32 = arguments.c_is_f32,
          .splits = splits,
          .split_chunks = chunks / splits,
          .longer_splits = chunks % splits,
          .splits_inverse = 0x10000 / splits + 1,
          .a_scale = static_cast<const u8*>(arguments.a_scale),
          .rounding = rounding};
}

template <GemmVariant kVariant>
int launch_gemm_variant(const GemmArguments& arguments, const GemmConfig& config, void* stream) {
  const GemmKernel kernel = kernel_for<kVariant>(config, std::make_integer_sequence<int, kDirectShapes.size()>(),
                                                 std::make_integer_sequence<int, kTiledShapes.size()>());
  cudaError_t status = cudaSuccess;
  if (kernel.shared_bytes > 0) {
    status = cudaFuncSetAttribute(kernel.function, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(kernel.most_shared_bytes));
  }
  const Problem whole = problem_of(arguments, config.splits);
  cudaLaunchAttribute cluster{};
  cluster.id = cudaLaunchAttributeClusterDimension;
  cluster.val.clusterDim = {1, 1, whole.splits};

  // A grid's y holds at most 65535 tiles of tokens.
  const u32 most_tokens = 65535 * kernel.tokens;
  for (u32 first = 0; first < whole.m && status == cudaSuccess; first += most_tokens) {
    Problem part = whole;
    part.m = std::min(whole.m - first, most_tokens);
    part.a += first * whole.a_stride_bytes;
    part.c += first * whole.c_stride_bytes;
    if (kVariant == kA4w4) part.a_scale += u64{first} * whole.blocks;
    const dim3 grid(ceil_div<u32>(part.n, kernel.rows), ceil_div<u32>(part.m, kernel.tokens), part.splits);
    const cudaLaunchConfig_t launch{grid, kernel.threads, kernel.shared_bytes, static_cast<cudaStream_t>(stream), &cluster, part.splits > 1 ? 1U : 0U};
    status = cudaLaunchKernelEx(&launch, kernel.function, part);
  }
  return status;
}

}  // namespace ulpgate::kernels::sm90
