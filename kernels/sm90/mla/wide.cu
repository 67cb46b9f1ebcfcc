// MLA decode for groups of 64 rows, on wgmma. It is bound by arithmetic. A block is a pipeline of four warpgroups,
// joined by mbarriers: one loads, one makes the weights, and two add up the values. A second launch merges the splits.
#include <array>

#include "kernels/sm90/mla/launch.hpp"
#include "kernels/sm90/mla/wide/load.cuh"
#include "kernels/sm90/mla/wide/score.cuh"
#include "kernels/sm90/mla/wide/value.cuh"

namespace ulpgate::kernels::sm90 {
namespace attention::wide {

static_assert(sizeof(Shared) <= 227 * 1024);

template <KvFormat kFormat>
__global__ __launch_bounds__(kThreads, 1) void wide_decode(const __grid_constant__ DecodeProblem p) {
  extern __shared__ __align__(1024) u8 memory[];
  const int thread = static_cast<int>(threadIdx.x);
  const int role = __shfl_sync(kAllLanes, thread >> 7, 0);
  const Context c{p, *reinterpret_cast<Shared*>(memory), Seat(p.schedule, blockIdx.x), thread & 127};
  if (role == 3 && c.thread < kStages) {
    c.loaded()[c.thread].init(128);
    c.weighted()[c.thread].init(128);
    c.emptied()[c.thread].init(256);
  }
  find_stretch(p, c.seat, thread, kThreads, c.shared.stretch, EagerLoad{});
  __syncthreads();
  if (thread == kThreads - 1 && p.schedule.may_split()) Partials(p).last_items()[blockIdx.x] = c.shared.stretch.last;

  if (role == 0) {
    set_registers<104, kLaunchRegisters>();
    Loader<kFormat>(c).run();
  } else if (role == 1) {
    set_registers<72, kLaunchRegisters>();
    Scorer<kFormat>(c).run();
  } else {
    set_registers<168, kLaunchRegisters>();
    run_values<kFormat>(c, role - 2);
  }
}

}  // namespace attention::wide

int launch_mla_wide(const mla::DecodeArguments& arguments, const MlaPlan& plan, void* stream) {
  using namespace attention::wide;
  using enum mla::KvFormat;
  const auto kernel =
      std::array{wide_decode<kBf16>, wide_decode<kFp8>, wide_decode<kMxfp4>}.at(static_cast<size_t>(arguments.format));
  const mla::DecodeProblem p{arguments, plan.schedule};
  cudaError_t status = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Shared));
  if (status != cudaSuccess) return status;
  kernel<<<plan.schedule.blocks(), kThreads, sizeof(Shared), static_cast<cudaStream_t>(stream)>>>(p);
  status = cudaGetLastError();
  return status != cudaSuccess ? status : mla::launch_merge_partials(p, stream);
}

}  // namespace ulpgate::kernels::sm90
