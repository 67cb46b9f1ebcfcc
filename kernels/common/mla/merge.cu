// The merge of splits by their log-sum-exps, on either target: as mode=merge, and as a decode's second launch.
// A thread owns four dimensions of one row.
#include "kernels/common/mla/partials.hpp"
#include "kernels/common/target.cuh"

namespace ulpgate::kernels::mla {
namespace {

constexpr int kRowThreads = kValueDims / 4;
constexpr int kSplitsInFlight = 8;
constexpr int kMostRowsAtOnce = 4;  // in a block of the second launch

ULPGATE_DEVICE float weight_of(float lse, float top) { return exp2f((lse - top) * static_cast<float>(kLog2E)); }

// `row_of(split)` indexes the rows of `partial_out` and `partial_lse`. `out` and `lse` are those of the merged row.
template <class RowOf>
ULPGATE_DEVICE void merge_row(const float* partial_out, const float* partial_lse, int splits, RowOf row_of, u16* out,
                              float* lse) {
  const u32 dim = threadIdx.x * 4;
  float top = kNoScore;
  float weight_sum = 0;
  float sums[4] = {};
  for (int first = 0; first < splits; first += kSplitsInFlight) {
    u64 rows[kSplitsInFlight];
    ULPGATE_UNROLL for (int i = 0; i < kSplitsInFlight; ++i) rows[i] = row_of(lesser(first + i, splits - 1));
    float lses[kSplitsInFlight];
    float4 values[kSplitsInFlight] = {};
    ULPGATE_UNROLL for (int i = 0; i < kSplitsInFlight; ++i) {
      lses[i] = -INFINITY;
      if (first + i >= splits) continue;
      lses[i] = partial_lse[rows[i]];
      values[i] = *reinterpret_cast<const float4*>(partial_out + rows[i] * kValueDims + dim);
    }
    const float old_top = top;
    ULPGATE_UNROLL for (const float split_lse : lses) top = fmaxf(top, split_lse);
    const float keep = weight_of(old_top, top);
    weight_sum *= keep;
    ULPGATE_UNROLL for (float& sum : sums) sum *= keep;
    ULPGATE_UNROLL for (int i = 0; i < kSplitsInFlight; ++i) {
      const float weight = weight_of(lses[i], top);
      const float value[4] = {values[i].x, values[i].y, values[i].z, values[i].w};
      weight_sum += weight;
      // An empty split's values are not trusted to be finite.
      ULPGATE_UNROLL for (int j = 0; j < 4; ++j) sums[j] = weight == 0 ? sums[j] : fmaf(weight, value[j], sums[j]);
    }
  }
  const float inverse = weight_sum == 0 ? 0 : 1 / weight_sum;
  *reinterpret_cast<uint2*>(out + dim) = {to_bf16x2(sums[0] * inverse, sums[1] * inverse),
                                          to_bf16x2(sums[2] * inverse, sums[3] * inverse)};
  if (dim == 0 && lse != nullptr) *lse = top + log2f(weight_sum) * kLn2;
}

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

// The grid's x is the decode's. Its y and the block's rows of threads share a group's rows.
__global__ __launch_bounds__(kMostRowsAtOnce* kRowThreads) void merge_partials(DecodeProblem p) {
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

}  // namespace

int launch_merge(const MergeArguments& arguments, void* stream) {
  if (arguments.groups == 0) return 0;
  if (!kernels::is_aligned(arguments.partial_out, 16) || !kernels::is_aligned(arguments.out, 8))
    return kMisalignedStatus;
  merge_groups<<<arguments.groups * arguments.heads, kRowThreads, 0, static_cast<Stream>(stream)>>>(
      arguments, SmallDivider(arguments.heads));
  return launch_status();
}

int launch_merge_partials(const DecodeProblem& p, void* stream) {
  if (!p.schedule.may_split()) return 0;
  // With few sequences, few blocks have work, so each takes few rows. Otherwise idle blocks would be the main cost.
  const dim3 grid(p.schedule.blocks(), p.schedule.teams > 2 * int64_t{p.batch} ? 16 : 4);
  const dim3 block(kRowThreads, p.schedule.group_rows / 16);
  merge_partials<<<grid, block, 0, static_cast<Stream>(stream)>>>(p);
  return launch_status();
}

}  // namespace ulpgate::kernels::mla
