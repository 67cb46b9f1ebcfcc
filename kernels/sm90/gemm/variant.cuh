// From a config to a kernel and its grid.
#pragma once

#include <algorithm>
#include <utility>

#include "kernels/sm90/extended_launch.cuh"
#include "kernels/sm90/gemm/direct.cuh"
#include "kernels/sm90/gemm/streamed.cuh"
#include "kernels/sm90/gemm/tiled/kernel.cuh"
#include "kernels/sm90/gemm/variant.hpp"

namespace ulpgate::kernels::sm90 {

inline dim3 grid_for(const Problem& p, u32 tokens, u32 rows) {
  return {ceil_div(p.n, rows), p.last_token / tokens + 1, p.splits};
}

template <GemmVariant kVariant>
cudaError_t launch_simple(Problem p, cudaStream_t stream) {
  simple_gemm<kVariant><<<grid_for(p, 1, kSimpleRows), kSimpleRows * 32, 0, stream>>>(p);
  return cudaGetLastError();
}

template <GemmVariant kVariant, int kShape>
cudaError_t launch_direct(Problem p, cudaStream_t stream) {
  const dim3 grid = grid_for(p, kDirectShapes[kShape].tokens, kDirectShapes[kShape].rows);
  direct_gemm<kVariant, kShape><<<grid, kDirectWarps * 32, 0, stream>>>(p);
  return cudaGetLastError();
}

template <GemmVariant kVariant, int kShape>
cudaError_t launch_streamed(Problem p, cudaStream_t stream) {
  constexpr u32 kRounds = kStreamedRounds[kShape];
  using Layout = StreamedLayout<kVariant, kRounds>;
  const auto kernel = streamed_gemm<kVariant, kRounds>;
  WeightMaps maps{};
  cudaError_t status =
      StreamedWarp<kVariant, kRounds>::kCopies ? CopiedWeights<kVariant, 4>::encode_maps(p, maps) : cudaSuccess;
  if (status == cudaSuccess)
    status = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Layout));
  if (status != cudaSuccess) return status;
  kernel<<<grid_for(p, 16, 64), kStreamedWarps * 32, sizeof(Layout), stream>>>(p, maps);
  return cudaGetLastError();
}

template <GemmVariant kVariant>
cudaError_t launch_first_pass(const Problem& p, u32 tile_tokens, cudaStream_t stream) {
  const auto kernel =
      p.rule_is_carry != 0 ? make_all_operands<kVariant, false> : make_all_operands<kVariant, quantizes_a(kVariant)>;
  // So that an SM need not drain before it can take a block of the second pass.
  const cudaError_t status =
      cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, cudaSharedmemCarveoutMaxShared);
  if (status != cudaSuccess) return status;
  const dim3 grid{ceil_div(p.chunks, kOperandWarps), tile_tokens / 8, p.last_token / tile_tokens + 1};
  kernel<<<grid, kOperandWarps * 32, 0, stream>>>(p);
  return cudaGetLastError();
}

template <GemmVariant kVariant, int kShape>
cudaError_t launch_tiled(Problem p, cudaStream_t stream) {
  using Layout = TiledLayout<kVariant, kShape>;
  // The same for every count of splits, so that launches from several threads agree on the attribute.
  constexpr int kMostBytes = [] {
    u32 bytes = 0;
    for (int splits = 1; splits <= Layout::kTile.max_splits; ++splits) bytes = std::max(bytes, Layout::bytes(splits));
    return static_cast<int>(bytes);
  }();
  static_assert(kMostBytes <= 227 * 1024, "more shared memory than a block can have");
  p.owned_warps = ceil_div(Layout::Teams::kOwners, p.splits);
  p.owned_inverse = 0x10000 / p.owned_warps + 1;

  const auto kernel = tiled_gemm<kVariant, kShape>;
  TiledMaps maps{};
  cudaError_t status = Layout::encode_maps(p, maps);
  if (status == cudaSuccess)
    status = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kMostBytes);
  if (status == cudaSuccess && !Layout::kIsFused) status = launch_first_pass<kVariant>(p, Layout::kTile.tokens, stream);
  if (status != cudaSuccess) return status;

  dim3 grid = grid_for(p, Layout::kTile.tokens, Layout::kTile.rows * Layout::kSharers);
  grid.x *= Layout::kSharers;
  const ExtendedLaunch launch{.grid = grid,
                              .block = Layout::kWarps * 32,
                              .shared_bytes = Layout::bytes(p.splits),
                              .stream = stream,
                              .cluster = {Layout::kSharers, 1, p.splits},
                              .overlaps_previous = !Layout::kIsFused};  // the first pass, and nothing else
  return launch.run(kernel, p, maps);
}

template <GemmVariant kVariant, int... kDirect, int... kStreamed, int... kTiled>
auto launcher_for(const GemmConfig& config, std::integer_sequence<int, kDirect...> /*direct*/,
                  std::integer_sequence<int, kStreamed...> /*streamed*/,
                  std::integer_sequence<int, kTiled...> /*tiled*/) {
  if (config.method == GemmMethod::kSimple) return &launch_simple<kVariant>;
  if (config.method == GemmMethod::kDirect) return std::array{&launch_direct<kVariant, kDirect>...}.at(config.shape);
  if (config.method == GemmMethod::kTiled) return std::array{&launch_tiled<kVariant, kTiled>...}.at(config.shape);
  return std::array{&launch_streamed<kVariant, kStreamed>...}.at(config.shape);
}

// For `count` tokens from `first` on.
inline Problem problem_of(const GemmArguments& arguments, int64_t first, int64_t count, const GemmConfig& config) {
  const int64_t blocks = arguments.k / 32;
  const int64_t c_stride_bytes = arguments.c_stride * (arguments.c_is_f32 ? 4 : 2);
  const bool pairs_align = is_aligned(arguments.c, 4) && c_stride_bytes % 4 == 0 && arguments.n % 2 == 0;
  Problem p{};
  p.a = static_cast<const u8*>(arguments.a) + first * a_stride_bytes(arguments);
  p.a_scale = static_cast<const u8*>(arguments.a_scale) + (arguments.variant == kA4w4 ? first * blocks : 0);
  p.b = static_cast<const u8*>(arguments.b);
  p.b_scale = static_cast<const u8*>(arguments.b_scale);
  p.c = static_cast<u8*>(arguments.c) + first * c_stride_bytes;
  p.a_stride_bytes = a_stride_bytes(arguments);
  p.c_stride_bytes = c_stride_bytes;
  p.last_token = count - 1;
  p.n = arguments.n;
  p.last_tile = p.n / 16 - 1;
  p.blocks = blocks;
  p.scale_tiles = ceil_div(p.blocks, 8U);
  p.chunks = ceil_div(p.blocks, 4U);
  p.rounding = {arguments.rule, CodeFormat::kE2m1};
  p.carry_pair = both_halves(p.rounding.carry >> 16);
  p.rule_is_carry = static_cast<u32>(is_carry(arguments.rule));
  p.c_is_f32 = static_cast<u32>(arguments.c_is_f32);
  p.stores_pairs = static_cast<u32>(!arguments.c_is_f32 && pairs_align && c_stride_bytes < int64_t{1} << 32);
  p.splits = config.splits;
  p.split_chunks = p.chunks / p.splits;
  p.longer_splits = p.chunks % p.splits;
  p.operands = static_cast<u8*>(arguments.workspace);
  p.mailboxes = static_cast<u8*>(arguments.state);
  return p;
}

template <GemmVariant kVariant>
int launch_gemm_variant(const GemmArguments& arguments, const GemmConfig& config, void* stream) {
  const auto launch = launcher_for<kVariant>(config, std::make_integer_sequence<int, kDirectShapes.size()>(),
                                             std::make_integer_sequence<int, kStreamedRounds.size()>(),
                                             std::make_integer_sequence<int, kTiledShapes.size()>());
  const int64_t most_tokens = config.tokens_at_once(arguments);
  cudaError_t status = cudaSuccess;
  for (int64_t first = 0; first < arguments.m && status == cudaSuccess; first += most_tokens) {
    status = launch(problem_of(arguments, first, std::min(arguments.m - first, most_tokens), config),
                    static_cast<cudaStream_t>(stream));
  }
  return status;
}

}  // namespace ulpgate::kernels::sm90
