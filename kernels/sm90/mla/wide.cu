// MLA decode for groups of 64 rows, on wgmma. It is bound by arithmetic. A block is a pipeline of four warpgroups,
// joined by mbarriers: one loads, one makes the weights, and two add up the values. Splits merge in the same launch.
#include <array>

#include "kernels/sm90/mla/cooperative.cuh"
#include "kernels/sm90/mla/launch.hpp"
#include "kernels/sm90/mla/wide/load.cuh"
#include "kernels/sm90/mla/wide/merge.cuh"
#include "kernels/sm90/mla/wide/score.cuh"
#include "kernels/sm90/mla/wide/value.cuh"

namespace ulpgate::kernels::sm90 {
namespace attention::wide {

template <KvFormat kFormat>
__global__ __launch_bounds__(kThreads, 1) void wide_decode(const __grid_constant__ DecodeProblem p) {
  using Memory = Shared<kFormat>;
  static_assert(sizeof(Memory) <= 227 * 1024);
  extern __shared__ __align__(1024) u8 memory[];
  const int thread = static_cast<int>(threadIdx.x);
  const int role = uniform(thread >> 7);
  const Context<kFormat> c{p, *reinterpret_cast<Memory*>(memory), Seat(p.schedule, blockIdx.x), thread & 127};
  if (role == 3 && c.thread < Memory::kStages) {
    c.loaded()[c.thread].init(128);
    c.weighted()[c.thread].init(128);
    c.emptied()[c.thread].init(256);
  }
  if (role == 2 && c.thread < 4 * Memory::kRawSlots) {
    c.landed()[c.thread].init(8);
    publish_to_matrix_units();  // and to the copy engine
  }
  // Three trips to memory at once. The first warps find the stretch.
  if (thread == kThreads - 33) c.shared.cache_scale = tensor_scale<kFormat>(p);
  if (thread == kThreads - 1 && p.schedule.may_split()) c.shared.goal = Counts(p).goal();
  find_stretch(p, c.seat, thread, kThreads, c.shared.stretch, EagerLoad{});
  __syncthreads();
  if (thread == kThreads - 1 && p.schedule.may_split()) Counts(p).skip_unused(c.shared.stretch, c.shared.goal);

  if (role == 0) {
    set_registers<kBudget<kFormat>.load_registers(), kLaunchRegisters>();
    Loader<kFormat>(c).run();
  } else if (role == 1) {
    set_registers<kBudget<kFormat>.score_registers(), kLaunchRegisters>();
    Scorer<kFormat>(c).run();
  } else {
    set_registers<kValueRegisters, kLaunchRegisters>();
    run_values<kFormat>(c, role - 2);
    merge_shares(c.afresh(), role - 2);
  }
}

}  // namespace attention::wide

int launch_mla_wide(const mla::DecodeArguments& arguments, const MlaPlan& plan, void* stream) {
  using namespace attention::wide;
  using enum mla::KvFormat;
  const auto format = static_cast<size_t>(arguments.format);
  const auto kernel = std::array{wide_decode<kBf16>, wide_decode<kFp8>, wide_decode<kMxfp4>}.at(format);
  const int bytes =
      std::to_array<int>({sizeof(Shared<kBf16>), sizeof(Shared<kFp8>), sizeof(Shared<kMxfp4>)}).at(format);
  return attention::launch_decode(kernel, mla::DecodeProblem{arguments, plan.schedule}, kThreads, bytes, stream);
}

}  // namespace ulpgate::kernels::sm90
