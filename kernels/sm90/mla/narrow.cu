// MLA decode for groups of 16 rows, on mma.sync. It is bound by memory. A block is a pipeline of four roles, joined by
// mbarriers: 4 load warps, 8 score warps, 4 softmax warps and 8 value warps. Splits are merged in the same launch.
#include <algorithm>
#include <array>

#include "kernels/sm90/mla/launch.hpp"
#include "kernels/sm90/mla/narrow/load.cuh"
#include "kernels/sm90/mla/narrow/softmax.cuh"
#include "kernels/sm90/mla/narrow/value.cuh"

namespace ulpgate::kernels::sm90 {
namespace attention::narrow {

// By four warps.
template <KvFormat kFormat>
ULPGATE_DEVICE void init_barriers(const Context& c) {
  if (!elect()) return;
  ULPGATE_UNROLL for (int half = 0; half < 2; ++half) {
    const int i = 4 * half + c.warp;
    c.loaded()[i].init(kFormat == KvFormat::kMxfp4 ? 1 + 32 : 1);
    c.emptied()[i].init(256);
    c.scored()[i].init(256);
    c.weighted()[i].init(128);
    c.freed()[i].init(256);
  }
  c.turn()[c.warp].init(1);
  if (c.warp == 0) c.published().init(8);
  publish_to_matrix_units();  // and to the copy engine
}

// By the value and softmax warps.
ULPGATE_DEVICE void finish_set_up() {
  __syncwarp();
  arrive_if(true, kScoreSetUpBarrier, 640);
  sync_if(true, kSetUpBarrier, 512);
}

template <KvFormat kFormat>
__global__ __launch_bounds__(kThreads, 1) void narrow_decode(const __grid_constant__ Arguments p) {
  extern __shared__ __align__(1024) u8 memory[];
  Header& header = *reinterpret_cast<Header*>(memory);
  const int thread = static_cast<int>(threadIdx.x);
  const int warp = __shfl_sync(kAllLanes, thread >> 5, 0);
  const Seat seat(p.schedule, blockIdx.x);
  const auto role_from = [&](int first_warp) {
    return Context{p, header, shared_address(memory), seat, warp - first_warp, thread & 31};
  };

  // Each role starts with a trip to memory: for the likely first pages, the likely first queries, the schedule, and the
  // mail's status. No role waits for the score warps' trip.
  if (warp < 4) {
    set_registers<56, kLaunchRegisters>();
    const Context c = role_from(0);
    Loader<kFormat> loader(c, guess_first_tile<kFormat>(p, seat, thread));
    sync_if(true, kSetUpBarrier, 512);
    loader.run();
  } else if (warp < 12) {
    const Context c = role_from(4);
    const auto guess = RawQuery<kFormat>::guess(c);
    set_registers<112, kLaunchRegisters>();
    Scorer<kFormat> scorer(c);
    const float cache_scale = tensor_scale<kFormat>(p);
    sync_if(true, kScoreSetUpBarrier, 640);
    scorer.run(guess);
    merge_splits<kFormat>(c, 0, cache_scale);
  } else if (warp < 20) {
    const Context c = role_from(12);
    find_stretch(p, seat, 32 * c.warp + c.lane, 256, header.stretch, EagerLoad{});
    finish_set_up();
    const float cache_scale = tensor_scale<kFormat>(p);
    Accumulator<kFormat>(c).run(cache_scale);
    c.published().arrive_for_warp();
    merge_splits<kFormat>(c, 1, cache_scale);
  } else {
    set_registers<40, kLaunchRegisters>();
    const Context c = role_from(20);
    init_barriers<kFormat>(c);
    if (thread == kThreads - 1 && p.schedule.may_split()) header.mail_status = *status_of_block(p);
    finish_set_up();
    if (p.schedule.may_split()) prepare_mail_for_next_call(c);
    run_softmax<kFormat>(c);
  }
}

}  // namespace attention::narrow

int launch_mla_narrow(const mla::DecodeArguments& arguments, const MlaPlan& plan, void* stream) {
  using namespace attention::narrow;
  using enum mla::KvFormat;
  struct Variant {
    void (*kernel)(Arguments);
    int bytes;
  };
  const std::array<Variant, 3> variants{{{narrow_decode<kBf16>, Layout<kBf16>::kBytes},
                                         {narrow_decode<kFp8>, Layout<kFp8>::kBytes},
                                         {narrow_decode<kMxfp4>, Layout<kMxfp4>::kBytes}}};
  const auto [kernel, bytes] = variants.at(static_cast<size_t>(arguments.format));
  const cudaError_t status = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  if (status != cudaSuccess) return status;

  const int64_t likely_pages = std::min<int64_t>(
      arguments.index_count, arguments.batch * ceil_div<int64_t>(arguments.kv_len, arguments.page_size));
  const Arguments p{{arguments, plan.schedule},
                    static_cast<u32>(256 * likely_pages * arguments.page_size / plan.schedule.teams),
                    static_cast<u32>(ceil_div<int64_t>(int64_t{arguments.batch} << 16, plan.schedule.teams)),
                    plan.in_flight};
  cudaLaunchAttribute cooperative{};
  cooperative.id = cudaLaunchAttributeCooperative;
  cooperative.val.cooperative = plan.schedule.may_split() ? 1 : 0;
  cudaLaunchConfig_t launch{};
  launch.gridDim = static_cast<u32>(plan.schedule.blocks());
  launch.blockDim = kThreads;
  launch.dynamicSmemBytes = bytes;
  launch.stream = static_cast<cudaStream_t>(stream);
  launch.attrs = &cooperative;
  launch.numAttrs = 1;
  return cudaLaunchKernelEx(&launch, kernel, p);
}

}  // namespace ulpgate::kernels::sm90
