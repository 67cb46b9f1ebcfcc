// One call of the layer is three kernels. The second and third are launched while the one before them ends, but the
// first is an ordinary launch, so nothing overlaps the call before.
#include "kernels/common/moe/finish.cuh"
#include "kernels/common/moe/launch.hpp"
#include "kernels/sm90/device.hpp"
#include "kernels/sm90/extended_launch.cuh"
#include "kernels/sm90/moe/layer.cuh"
#include "kernels/sm90/moe/prologue.cuh"

namespace ulpgate::kernels::moe {
namespace {

using namespace hopper;

// The maps end where K does, so padding is not read.
cudaError_t encode_maps(const ExpertWeights& w, int experts, u64 blocks, CUtensorMap& codes, CUtensorMap& scales) {
  const u64 rows = w.first_row(experts);
  const u64 row_bytes = u64{16} * w.blocks;
  if (!w.is_shuffled) {
    return encode_map(codes, w.codes, blocks * 16, 128, {rows, row_bytes, kUpColumns}, {1, rows * row_bytes, 1},
                      CU_TENSOR_MAP_SWIZZLE_128B);
  }
  const cudaError_t status = encode_map(codes, w.codes, 128, 128, {2 * blocks, 128, 16},
                                        {rows / 16, 16 * row_bytes, kUpColumns / 16}, CU_TENSOR_MAP_SWIZZLE_128B);
  if (status != cudaSuccess) return status;
  const u64 across = ceil_div(w.blocks, 8);
  return encode_map(scales, w.scales, 256, 256, {across, 256, 1}, {rows / 32, across * 256, kUpColumns / 32},
                    CU_TENSOR_MAP_SWIZZLE_NONE);
}

cudaError_t launch_kernels(const Problem& p, cudaStream_t stream) {
  const MoeArguments& a = p.a;
  WeightMaps maps{};
  int multiprocessors = 0;
  cudaError_t status = encode_maps(a.w1, a.experts, a.hidden / 32, maps.codes[0], maps.scales[0]);
  if (status == cudaSuccess) status = encode_maps(a.w2, a.experts, a.width / 32, maps.codes[1], maps.scales[1]);
  if (status == cudaSuccess) status = static_cast<cudaError_t>(sm90::count_sms(multiprocessors));
  if (status == cudaSuccess)
    status = cudaFuncSetAttribute(layer, cudaFuncAttributeMaxDynamicSharedMemorySize, kSharedBytes);
  if (status != cudaSuccess) return status;

  prologue<<<p.list.sorters + sampling_blocks(p) + a.routing.tokens, kListThreads, shared_table_bytes(a.routing),
             stream>>>(p);
  status = cudaGetLastError();
  const int64_t most_items =
      int64_t{p.list.capacity} * (p.schedule.up_tiles * p.schedule.splits + p.schedule.late.items);
  const auto blocks = static_cast<u32>(std::min<int64_t>(multiprocessors, most_items));
  const sm90::ExtendedLaunch second{.grid = blocks,
                                    .block = kLayerThreads,
                                    .shared_bytes = kSharedBytes,
                                    .stream = stream,
                                    .overlaps_previous = true};
  if (status == cudaSuccess) status = second.run(layer, p, maps);
  if (status != cudaSuccess) return status;
  const FinishProblem finish(a, p.sums);
  const sm90::ExtendedLaunch third{
      .grid = finish.workgroups(p.reduces), .block = kFinishThreads, .stream = stream, .overlaps_previous = true};
  return third.run(p.reduces ? add_terms : round_sums, finish);
}

}  // namespace

const std::vector<MoeConfig>& layer_configs() { return configs(); }

MoeConfig choose_layer_config(const MoeArguments& arguments) { return choose_config(arguments); }

size_t layer_workspace_bytes(const MoeArguments& arguments, MoeConfig config) {
  Arena arena(nullptr);
  const Problem measured(arguments, config, make_schedule(arguments, config), arena);
  return arena.bytes();
}

int launch_layer(const MoeArguments& arguments, MoeConfig config, void* stream) {
  Arena arena(arguments.workspace);
  return launch_kernels({arguments, config, make_schedule(arguments, config), arena},
                        static_cast<cudaStream_t>(stream));
}

}  // namespace ulpgate::kernels::moe
