#include "kernels/gfx950/gemm/launch.hpp"

#include <limits>

#include "kernels/gfx950/gemm/direct.hpp"
#include "kernels/gfx950/gemm/tiled.hpp"

namespace ulpgate::kernels::gfx950 {
namespace {

using GemmKernel = void (*)(GemmProblem);

template <GemmVariant kVariant, size_t kIndex>
constexpr GemmKernel kernel_of() {
  if constexpr (kGemmShapes[kIndex].method == GemmMethod::kTiled) {
    return tiled_gemm<kVariant, kIndex>;
  } else {
    return direct_gemm<kVariant, kIndex>;
  }
}

template <size_t... kIndex>
GemmKernel kernel_for(GemmVariant variant, size_t index, std::index_sequence<kIndex...> /*shapes*/) {
  using enum GemmVariant;
  const std::array kernels{std::array{kernel_of<kPreshuffled, kIndex>()...},
                           std::array{kernel_of<kA16wfp4, kIndex>()...}, std::array{kernel_of<kA4w4, kIndex>()...},
                           std::array{kernel_of<kA16w4, kIndex>()...}};
  return kernels.at(static_cast<size_t>(variant)).at(index);
}

GemmProblem problem_of(const GemmArguments& arguments, const GemmConfig& config, void* workspace, void* state) {
  const auto tiles = static_cast<u32>(config.tiles(arguments));
  const u32 splits = config.used_splits(arguments);
  const bool tokens_are_inner = arguments.m * (arguments.variant == GemmVariant::kA4w4 ? 1 : 4) <= arguments.n;
  const u32 inner_tiles = tokens_are_inner ? ceil_div<u32>(arguments.m, config.shape().tokens)
                                           : ceil_div<u32>(arguments.n, config.shape().rows);
  const u64 item_bytes = arguments.c_is_f32 ? 4 : 2;
  return {
      .a = static_cast<const u8*>(arguments.a),
      .a_scale = static_cast<const u8*>(arguments.a_scale),
      .b = static_cast<const u8*>(arguments.b),
      .b_scale = static_cast<const u8*>(arguments.b_scale),
      .a_stride_bytes = static_cast<u64>(a_stride_bytes(arguments)),
      .m = static_cast<u32>(arguments.m),
      .n = static_cast<u32>(arguments.n),
      .blocks = static_cast<u32>(arguments.k / 32),
      .workgroups = tiles * splits,
      .tokens_are_inner = tokens_are_inner,
      .inner_tiles = inner_tiles,
      .by_inner_tiles = ShortDivider(inner_tiles),
      .by_tiles = ShortDivider(tiles),
      .tiles = tiles,
      .splits = splits,
      .split_steps = config.split_steps(arguments),
      .rounding = {arguments.rule, CodeFormat::kE2m1},
      .c = static_cast<u8*>(arguments.c),
      .c_stride_bytes = arguments.c_stride * item_bytes,
      .c_is_f32 = arguments.c_is_f32,
      .c_takes_quads = arguments.n % 4 == 0 && arguments.c_stride % 4 == 0 && is_aligned(arguments.c, 4 * item_bytes),
      .partial_sums = static_cast<u8*>(workspace),
      .arrivals = static_cast<u32*>(state)};
}

}  // namespace

int launch_gemm(const GemmArguments& arguments, const GemmConfig& config, void* workspace, void* state, void* stream) {
  if (arguments.m == 0 || arguments.n == 0) return hipSuccess;
  const bool has_dwords = is_aligned(arguments.a, 4) && is_aligned(arguments.b, 4) && is_aligned(arguments.b_scale, 4);
  if (!config.takes(arguments) || (!has_dwords && config.shape().method != GemmMethod::kAny) ||
      config.tiles(arguments) * config.splits > std::numeric_limits<int32_t>::max()) {
    return hipErrorInvalidValue;
  }
  const GemmProblem problem = problem_of(arguments, config, workspace, state);
  const GemmKernel kernel = kernel_for(arguments.variant, config.index, std::make_index_sequence<kGemmShapes.size()>());
  const dim3 grid(std::min(problem.workgroups, kGridWidth), ceil_div(problem.workgroups, kGridWidth));
  kernel<<<grid, config.shape().waves * kWaveLanes, 0, static_cast<hipStream_t>(stream)>>>(problem);
  return hipGetLastError();
}

}  // namespace ulpgate::kernels::gfx950
