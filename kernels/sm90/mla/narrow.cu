// MLA decode for groups of 16 rows, on mma.sync. It is bound by memory. A block is a pipeline of four roles, joined by
// mbarriers: 4 load warps, 8 score warps, 4 softmax warps and 8 value warps. Splits are merged in the same launch.
#include <algorithm>
#include <array>

#include "kernels/sm90/mla/cooperative.cuh"
#include "kernels/sm90/mla/launch.hpp"
#include "kernels/sm90/mla/narrow/load.cuh"
#include "kernels/sm90/mla/narrow/softmax.cuh"
#include "kernels/sm90/mla/narrow/value.cuh"

namespace ulpgate::kernels::sm90 {
namespace attention::narrow {

// By four warps.
template <KvFormat kFormat>
ULPGATE_DEVICE void init_barriers(const Context& c) {
  using L = Layout<kFormat>;
  if (!elect()) return;
  ULPGATE_UNROLL for (u32 first = 0; first < L::kStages; first += 4) {
    const auto tile = Tile<kFormat>::numbered(first + c.warp);
    tile.barrier(L::kLoaded).init(L::kIsMxfp4 ? 1 + 32 + 256 : 1);
    tile.barrier(L::kScored).init(256);
    tile.barrier(L::kWeighted).init(128);
    if (!L::kIsMxfp4) tile.barrier(L::kEmptied).init(256);
    if (L::kIsMxfp4 && first < L::kSlots) release(tile.barrier(L::kLoaded), 256);  // the slots start free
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

template <KvFormat kFormat, bool kIsFp8Query>
__global__ __launch_bounds__(kThreads, 1) void narrow_decode(const __grid_constant__ Arguments p) {
  constexpr bool kIsMxfp4 = Layout<kFormat>::kIsMxfp4;
  extern __shared__ __align__(1024) u8 memory[];
  Header& header = *static_cast<Header*>(__cvta_shared_to_generic(kBase));
  const int thread = static_cast<int>(threadIdx.x);
  const Seat seat(p.schedule, blockIdx.x);
  const Guess first_entry(p, seat, thread);
  const int warp = uniform(thread >> 5);
  const auto role_from = [&](int first_warp) { return Context{p, header, seat, warp - first_warp, thread & 31}; };

  // Each role starts with a trip to memory: for the likely first pages, the likely first queries, the schedule, and the
  // mail's status. No role waits for the score warps' trip.
  if (warp < 4) {
    set_registers<kIsMxfp4 ? 48 : 56, kLaunchRegisters>();
    const Context c = role_from(0);
    Loader<kFormat> loader(c);
    loader.start(first_entry);
    sync_if(true, kSetUpBarrier, 512);
    loader.run();
    return;
  }
  if (warp >= 20) {
    set_registers<kIsMxfp4 ? 32 : 40, kLaunchRegisters>();
    const Context c = role_from(20);
    if (shared_address(memory) != kBase) __trap();
    init_barriers<kFormat>(c);
    if (thread == kThreads - 1 && p.mail_statuses != nullptr) read_mail_status(c);
    if (thread == kThreads - 33) header.cache_scale = tensor_scale<kFormat>(p);
    finish_set_up();
    if (p.mail_statuses != nullptr) prepare_mail_for_next_call(c);
    run_softmax<kFormat>(c);
    return;
  }
  if (warp < 12) {
    const Context c = role_from(4);
    const Item guess = guess_rows(c);
    const QueryRows<kFormat, kIsFp8Query> query(c, guess);
    set_registers<kIsMxfp4 ? 120 : 112, kLaunchRegisters>();
    Scorer<kFormat, kIsFp8Query>(c).run(guess, query);
  } else {
    const Context c = role_from(12);
    find_stretch(p, seat, 32 * c.warp + c.lane, 256, header.stretch, EagerLoad{});
    finish_set_up();
    Accumulator<kFormat>(c).run();
    c.published().arrive_for_warp();
  }
  merge_splits<kFormat>(role_from(4));
}

}  // namespace attention::narrow

int launch_mla_narrow(const mla::DecodeArguments& arguments, const MlaPlan& plan, void* stream) {
  using namespace attention::narrow;
  using enum mla::KvFormat;
  struct Variant {
    void (*kernel)(Arguments);
    int bytes;
  };
  const std::array<Variant, 4> variants{{{narrow_decode<kBf16, false>, Layout<kBf16>::kBytes},
                                         {narrow_decode<kFp8, false>, Layout<kFp8>::kBytes},
                                         {narrow_decode<kMxfp4, false>, Layout<kMxfp4>::kBytes},
                                         {narrow_decode<kFp8, true>, Layout<kFp8>::kBytes}}};
  const auto [kernel, bytes] = variants.at(arguments.q_is_fp8 ? 3 : static_cast<size_t>(arguments.format));
  const int64_t likely_pages = std::min<int64_t>(
      arguments.index_count, arguments.batch * ceil_div<int64_t>(arguments.kv_len, arguments.page_size));
  const Arguments p{{arguments, plan.schedule},
                    static_cast<u32>(256 * likely_pages * arguments.page_size / plan.schedule.teams),
                    static_cast<u32>(ceil_div<int64_t>(int64_t{arguments.batch} << 16, plan.schedule.teams)),
                    plan.in_flight,
                    plan.guessed_tiles,
                    mail_statuses(arguments.state, plan.schedule)};
  return attention::launch_decode(kernel, p, kThreads, bytes, stream);
}

}  // namespace ulpgate::kernels::sm90
