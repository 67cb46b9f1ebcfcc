// The decode's second launch, which merges its splits.
#pragma once

#include "kernels/common/mla/merge_row.cuh"
#include "kernels/gfx950/mla/partials.hpp"

namespace ulpgate::kernels::mla {

inline constexpr int kMostRowsAtOnce = 4;  // in a block

// The grid's x is the decode's. Its y and the block's rows of threads share a group's rows.
static __global__ __launch_bounds__(kMostRowsAtOnce* kRowThreads) void merge_partials(DecodeProblem p) {
  const Partials partials(p);
  const Item item = partials.last_items()[blockIdx.x];
  if (item.split > 0 || item.splits == 1) return;
  const Seat seat(p.schedule, blockIdx.x);
  for (u32 row = blockIdx.y * blockDim.y + threadIdx.y; row < static_cast<u32>(item.rows);
       row += gridDim.y * blockDim.y) {
    const auto row_of = [&](int split) {
      return partials.row(partial_slot(p.schedule, seat.team, split, seat.group), static_cast<int32_t>(row));
    };
    const u64 at = item.first_row + row;
    merge_row(partials.out(), partials.lse(), item.splits, row_of, p.out + at * kValueDims,
              p.lse != nullptr ? p.lse + at : nullptr);
  }
}

// Nothing, if the schedule cannot split.
inline int launch_merge_partials(const DecodeProblem& p, void* stream) {
  if (!p.schedule.may_split()) return 0;
  // With few sequences, few blocks have work, so each takes few rows. Otherwise idle blocks would be the main cost.
  const dim3 grid(p.schedule.blocks(), p.schedule.teams > 2 * int64_t{p.batch} ? 16 : 4);
  const dim3 block(kRowThreads, p.schedule.group_rows / 16);
  merge_partials<<<grid, block, 0, static_cast<Stream>(stream)>>>(p);
  return launch_status();
}

}  // namespace ulpgate::kernels::mla
