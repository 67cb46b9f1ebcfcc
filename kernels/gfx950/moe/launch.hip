// One call of the layer is four kernels in a row. No workgroup waits for another.
#include "kernels/common/moe/finish.cuh"
#include "kernels/common/moe/launch.hpp"
#include "kernels/gfx950/moe/stage_one.hpp"
#include "kernels/gfx950/moe/stage_two.hpp"

namespace ulpgate::kernels::moe {
namespace {

using namespace cdna;

template <bool kIsMxfp4, int kBlockM = kBlockMs.front()>
void launch_stages(const Problem& p, Stream stream) {
  if constexpr (kBlockM < (kIsMxfp4 ? kBlockMs.back() : kWidestBf16)) {
    if (p.config.block_m > kBlockM) return launch_stages<kIsMxfp4, 2 * kBlockM>(p, stream);
  }
  const int splits = p.config.splits;
  const dim3 up_grid = p.grid(ceil_div(p.h.blocks * splits, up_waves(splits)));
  stage_one<kIsMxfp4, kBlockM / 16><<<up_grid, up_waves(splits) * kLanes, exchange_bytes(splits), stream>>>(p);
  const dim3 down_grid = p.grid(ceil_div(p.a.hidden, kLeastWaves * kDownColumns));
  stage_two<kIsMxfp4, kBlockM / 16><<<down_grid, kLeastWaves * kLanes, 0, stream>>>(p);
}

}  // namespace

const std::vector<MoeConfig>& layer_configs() { return configs(); }

MoeConfig choose_layer_config(const MoeArguments& arguments) { return choose_config(arguments); }

size_t layer_workspace_bytes(const MoeArguments& arguments, MoeConfig config) {
  Arena arena(nullptr);
  const Problem measured(arguments, config, arena);
  return arena.bytes();
}

int launch_layer(const MoeArguments& arguments, MoeConfig config, void* stream) {
  auto* const queue = static_cast<Stream>(stream);
  Arena arena(arguments.workspace);
  const Problem p(arguments, config, arena);
  const auto workgroups = static_cast<u32>(p.list.sorters + ceil_div<int64_t>(octets_of_x(arguments), kListThreads));
  prologue<<<workgroups, kListThreads, shared_table_bytes(arguments.routing), queue>>>(p);
  (arguments.format.is_mxfp4 ? launch_stages<true> : launch_stages<false>)(p, queue);
  const FinishProblem finish(arguments, p.sums);
  (config.reduces ? add_terms : round_sums)<<<finish.workgroups(config.reduces), kFinishThreads, 0, queue>>>(finish);
  return launch_status();
}

}  // namespace ulpgate::kernels::moe
