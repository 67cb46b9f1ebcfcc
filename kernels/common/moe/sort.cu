// The stable sort of (token, slot) pairs into padded blocks. Each workgroup places one range of tokens.
// It needs every expert's count before its range and in all: a small call counts them again in each workgroup, and a
// large one has count_ranges run first. No workgroup waits for another.
#include "kernels/common/moe/launch.hpp"
#include "kernels/common/moe/workgroup.cuh"

namespace ulpgate::kernels::moe {
namespace {

inline constexpr int kThreads = 256;

// Each has one entry for an id.
struct Tables {
  int* count;
  int* cursor;  // the expert's pairs before this range; then the place of its next one
  int* start;
  int* marks;  // a bit for each token of the tile that has this expert; before that, the expert's number
};

ULPGATE_DEVICE void count_pairs(const Routing& r, int64_t first_token, int64_t end_token, int* counts) {
  const int64_t end = smaller<int64_t>(end_token, r.tokens) * r.topk;
#pragma unroll 4
  for (int64_t pair = first_token * r.topk + thread_index(); pair < end; pair += kThreads) {
    const int id = r.ids[pair];
    if (id >= 0) atomicAdd(&counts[id], 1);
  }
}

ULPGATE_DEVICE void gather_counts(const SortArguments& a, SortPlan plan, Tables t) {
  const Routing& r = a.routing;
  const auto* of_range = static_cast<const int*>(a.workspace);
  for (int id = thread_index(); id < r.id_count; id += kThreads) {
    int before = 0;
    int rest = 0;
    for (int range = 0; range < plan.counted_ranges; ++range) {
      const int count = of_range[range * r.id_count + id];
      before += range < block_index() ? count : 0;
      rest += range < block_index() ? 0 : count;
    }
    t.cursor[id] = before;
    t.count[id] = rest;
  }
  __syncthreads();
  if (plan.counted_ranges > 0) return;
  const int64_t first = int64_t{block_index()} * plan.range_tokens;
  count_pairs(r, 0, first, t.cursor);
  count_pairs(r, first, r.tokens, t.count);
  __syncthreads();
}

// Gives each expert its start, and returns the padded length of all.
ULPGATE_DEVICE int lay_out(const SortArguments& a, Tables t) {
  __shared__ int total;
  const Routing& r = a.routing;
  const int share = ceil_div(r.id_count, kThreads);
  const int first = thread_index() * share;
  const int end = smaller(first + share, r.id_count);
  const auto padded = [&](int id) { return static_cast<int>(ceil_div<u32>(t.count[id], a.block_m)) * a.block_m; };
  int sums[2] = {};  // places, and kept experts
  for (int id = first; id < end; ++id) {
    t.marks[id] = r.keeps(id) ? 1 : 0;
    t.count[id] = (t.count[id] + t.cursor[id]) * t.marks[id];
    sums[0] += padded(id);
    sums[1] += t.marks[id];
  }
  sum_lower_threads<kThreads>(sums);
  for (int id = first; id < end; ++id) {
    t.start[id] = sums[0];
    t.cursor[id] += sums[0];
    sums[0] += padded(id);
    sums[1] += t.marks[id];
    t.marks[id] = sums[1] - 1;
  }
  if (thread_index() == kThreads - 1) total = sums[0];
  __syncthreads();
  return total;
}

// The workgroup's share of what no pair writes: padding, the tail and the blocks' experts.
ULPGATE_DEVICE void fill_gaps(const SortArguments& a, SortPlan plan, Tables t, int total) {
  const Routing& r = a.routing;
  for (int64_t at = block_index() * kThreads + thread_index(); at < a.length; at += plan.workgroups * kThreads) {
    const auto place = static_cast<int>(at);
    int id = 0;  // the last whose start is not above the place
    for (int step = plan.search_step; step > 0 && place < total; step /= 2) {
      if (id + step < r.id_count && t.start[id + step] <= place) id += step;
    }
    if (place % a.block_m == 0) a.sorted_expert_ids[place / a.block_m] = place < total ? t.marks[id] : -1;
    if (place >= total || place - t.start[id] >= t.count[id]) {
      a.sorted_ids[place] = r.topk << 24 | r.tokens;
      a.sorted_weights[place] = 0;
    }
  }
  if (block_index() == 0 && thread_index() < 2) a.num_valid[thread_index()] = thread_index() == 0 ? total : r.tokens;
}

// A token has an expert at most once, so a pair's rank in the tile is the number of lower bits in its expert's marks.
ULPGATE_DEVICE void place_tile(const SortArguments& a, Tables t, int first_token) {
  const Routing& r = a.routing;
  const int pairs = smaller(kSortTile, r.tokens - first_token) * r.topk;
  const int64_t first = int64_t{first_token} * r.topk;
  for (int id = thread_index(); id < r.id_count; id += kThreads) t.marks[id] = 0;
  __syncthreads();
  for (int i = thread_index(); i < pairs; i += kThreads) {
    const int id = r.ids[first + i];
    if (id >= 0) atomicOr(&t.marks[id], static_cast<int>(1U << i / r.topk));
  }
  __syncthreads();
  for (int i = thread_index(); i < pairs; i += kThreads) {
    const int id = r.ids[first + i];
    if (id < 0 || t.count[id] == 0) continue;
    const int place = t.cursor[id] + count_bits(t.marks[id] & ((1U << i / r.topk) - 1));
    a.sorted_ids[place] = i % r.topk << 24 | (first_token + i / r.topk);
    a.sorted_weights[place] = r.weights[first + i];
  }
  __syncthreads();
  for (int id = thread_index(); id < r.id_count; id += kThreads) t.cursor[id] += count_bits(t.marks[id]);
}

__global__ __launch_bounds__(kThreads) void count_ranges(SortArguments a, SortPlan plan) {
  const int ids = a.routing.id_count;
  int* counts = static_cast<int*>(a.workspace) + block_index() * ids;
  with_table(ids > kMostSharedIds ? counts : nullptr, [&](int* table) {
    for (int id = thread_index(); id < ids; id += kThreads) table[id] = 0;
    __syncthreads();
    const int64_t first = int64_t{block_index()} * plan.range_tokens;
    count_pairs(a.routing, first, first + plan.range_tokens, table);
    __syncthreads();
    for (int id = thread_index(); id < ids; id += kThreads) counts[id] = table[id];
  });
}

__global__ __launch_bounds__(kThreads) void sort_pairs(SortArguments a, SortPlan plan) {
  const int ids = a.routing.id_count;
  int* spilled = static_cast<int*>(a.workspace) + int64_t{ids} * (plan.counted_ranges + kSortTables * block_index());
  with_table(ids > kMostSharedIds ? spilled : nullptr, [&](int* memory) {
    const Tables tables{memory, memory + ids, memory + 2 * ids, memory + 3 * ids};
    gather_counts(a, plan, tables);
    fill_gaps(a, plan, tables, lay_out(a, tables));
    __syncthreads();
    const int first = block_index() * plan.range_tokens;
    const int end = smaller(first + plan.range_tokens, a.routing.tokens);
    for (int token = first; token < end; token += kSortTile) place_tile(a, tables, token);
  });
}

}  // namespace

int launch_sort(const SortArguments& arguments, void* stream) {
  const SortPlan plan = plan_sort(arguments);
  auto* const queue = static_cast<Stream>(stream);
  const size_t bytes = shared_table_bytes(arguments.routing);
  if (plan.counted_ranges > 0) count_ranges<<<plan.counted_ranges, kThreads, bytes, queue>>>(arguments, plan);
  sort_pairs<<<plan.workgroups, kThreads, kSortTables * bytes, queue>>>(arguments, plan);
  return launch_status();
}

}  // namespace ulpgate::kernels::moe
