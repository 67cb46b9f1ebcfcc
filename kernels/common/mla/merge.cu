#include "kernels/common/mla/merge.hpp"
#include "kernels/common/mla/merge_row.cuh"

namespace ulpgate::kernels::mla {
namespace {

// One block for each merge group and head.
__global__ __launch_bounds__(kRowThreads) void merge_groups(MergeArguments a, SmallDivider heads) {
  const u32 group = heads.quotient(blockIdx.x);
  const u32 head = heads.remainder(blockIdx.x);
  const int32_t* entries = a.reduce_partial_map + a.reduce_indptr[group];
  const int splits = a.reduce_indptr[group + 1] - a.reduce_indptr[group];
  const int first_query = a.reduce_final_map[2 * group];
  const int end_query = a.reduce_final_map[2 * group + 1];
  for (int query = first_query; query < end_query; ++query) {
    const u64 row = static_cast<u64>(query) * a.heads + head;
    const auto row_of = [&](int split) {
      return static_cast<u64>(entries[split] + query - first_query) * a.heads + head;
    };
    merge_row(a.partial_out, a.partial_lse, splits, row_of, a.out + row * kValueDims,
              a.lse != nullptr ? a.lse + row : nullptr);
  }
}

}  // namespace

int launch_merge(const MergeArguments& arguments, void* stream) {
  if (arguments.groups == 0) return 0;
  if (!kernels::is_aligned(arguments.partial_out, 16) || !kernels::is_aligned(arguments.out, 8))
    return kMisalignedStatus;
  merge_groups<<<arguments.groups * arguments.heads, kRowThreads, 0, static_cast<Stream>(stream)>>>(
      arguments, SmallDivider(arguments.heads));
  return launch_status();
}

}  // namespace ulpgate::kernels::mla
