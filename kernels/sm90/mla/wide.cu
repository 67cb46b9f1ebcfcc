// MLA decode for groups of 64 rows, on wgmma. It is bound by arithmetic. A block is a pipeline of four warpgroups,
// joined by mbarriers: one loads, one makes the weights, and two add up the values. Splits merge in the same launch.
#include "kernels/sm90/mla/cooperative.cuh"
#include "kernels/sm90/mla/launch.hpp"
#include "kernels/sm90/mla/wide/load.cuh"
#include "kernels/sm90/mla/wide/merge.cuh"
#include "kernels/sm90/mla/wide/score.cuh"
#include "kernels/sm90/mla/wide/value.cuh"

namespace ulpgate::kernels::sm90 {
namespace attention::wide {

// nvcc cannot take a Design as a kernel's template argument.
template <KvFormat kFormat, bool kIsPaired>
__global__ __launch_bounds__(kThreads, 1) void wide_decode(const __grid_constant__ DecodeProblem p) {
  constexpr Design kDesign = design_of(kFormat, kIsPaired);
  using Memory = Shared<kDesign>;
  static_assert(sizeof(Memory) <= 227 * 1024);
  extern __shared__ __align__(1024) u8 memory[];
  const int thread = static_cast<int>(threadIdx.x);
  const int role = uniform(thread >> 7);
  const Context<kDesign> c{p, *reinterpret_cast<Memory*>(memory), Seat(p.schedule, blockIdx.x), thread & 127};
  if (role == 3 && c.thread < Memory::kStages) {
    c.loaded()[c.thread].init(128);
    c.weighted()[c.thread].init(128);
    c.emptied()[c.thread].init(kIsPaired ? 512 : 256);
    if (kIsPaired) publish_barriers();
  }
  if (role == 2 && c.thread < 4 * Memory::kRawSlots) {
    c.landed()[c.thread].init(8);
    publish_to_matrix_units();  // and to the copy engine
  }
  if (kIsPaired) cluster_arrive();
  // Three trips to memory at once. The first warps find the stretch.
  if (thread == kThreads - 33) c.shared.cache_scale = tensor_scale<kFormat>(p);
  if (thread == kThreads - 1 && p.schedule.may_split()) c.shared.goal = Counts(p).goal();
  find_stretch(p, c.seat, thread, kThreads, c.shared.stretch, EagerLoad{});
  __syncthreads();
  if (kIsPaired) cluster_wait();
  if (thread == kThreads - 1 && p.schedule.may_split()) Counts(p).skip_unused(c.shared.stretch, c.shared.goal);

  if (role == 0) {
    set_registers<kDesign.load_registers(), kLaunchRegisters>();
    Loader<kDesign>(c).run();
  } else if (role == 1) {
    set_registers<kDesign.score_registers(), kLaunchRegisters>();
    Scorer<kDesign>(c).run();
  } else {
    set_registers<kValueRegisters, kLaunchRegisters>();
    run_values<kDesign>(c, role - 2);
    merge_shares(c.afresh(), role - 2);
  }
}

template <KvFormat kFormat, bool kIsPaired = false>
int launch(const DecodeProblem& p, void* stream) {
  constexpr int kBytes = sizeof(Shared<design_of(kFormat, kIsPaired)>);
  return launch_decode(wide_decode<kFormat, kIsPaired>, p, kThreads, kBytes, stream, kIsPaired ? 2 : 1);
}

}  // namespace attention::wide

int launch_mla_wide(const mla::DecodeArguments& arguments, const MlaPlan& plan, void* stream) {
  using attention::wide::launch;
  using enum mla::KvFormat;
  const mla::DecodeProblem p{arguments, plan.schedule};
  if (p.format == kBf16) return launch<kBf16>(p, stream);
  if (p.format == kFp8) return launch<kFp8>(p, stream);
  return plan.is_paired ? launch<kMxfp4, true>(p, stream) : launch<kMxfp4>(p, stream);
}

}  // namespace ulpgate::kernels::sm90
