// The layer's own sort: one workgroup groups the pairs by expert and cuts each group into chunks, with no padding.
// The order within an expert is that of arrival. No result depends on it.
#pragma once

#include "kernels/common/moe/plan.hpp"
#include "kernels/common/moe/workgroup.cuh"

namespace ulpgate::kernels::moe {

inline constexpr int kListThreads = 256;

// Calls visit(pair, id, weight) for the thread's pairs that have an id. A batch's loads are all in flight at once.
template <class Visit>
ULPGATE_DEVICE void for_own_pairs(const Routing& r, Visit visit) {
  constexpr int kBatch = 6;
  for (int64_t first = thread_index(); first < r.pairs(); first += kBatch * kListThreads) {
    int ids[kBatch];
    float weights[kBatch];
    ULPGATE_UNROLL for (int i = 0; i < kBatch; ++i) {
      const int64_t pair = smaller(first + i * kListThreads, r.pairs() - 1);
      ids[i] = r.ids[pair];
      weights[i] = r.weights[pair];
    }
    ULPGATE_UNROLL for (int i = 0; i < kBatch; ++i) {
      const int64_t pair = first + i * kListThreads;
      if (pair < r.pairs() && ids[i] >= 0) visit(static_cast<int>(pair), ids[i], weights[i]);
    }
  }
}

// Cuts `count` pairs into the fewest chunks, of nearly equal size.
ULPGATE_DEVICE void cut_into_chunks(Chunk* to, int expert, int first, int count, int block_m) {
  const int size = count <= block_m ? block_m : ceil_div(ceil_div(count, ceil_div(count, block_m)), 16) * 16;
  for (int done = 0; done < count; done += size) *to++ = {expert, first + done, smaller(size, count - done)};
}

// Experts come in descending order. `cursors` is shared memory, with an entry for each id.
ULPGATE_DEVICE void list_chunks(const Routing& r, int experts, const ChunkList& list, int* cursors) {
  constexpr int kMasked = -1;
  for (int id = thread_index(); id < r.id_count; id += kListThreads) cursors[id] = 0;
  __syncthreads();
  for_own_pairs(r, [&](int /*pair*/, int id, float /*weight*/) { atomicAdd(&cursors[id], 1); });
  __syncthreads();

  const int share = ceil_div(r.id_count, kListThreads);
  const int highest = r.id_count - 1 - thread_index() * share;
  const int lowest = larger(highest - share + 1, 0);
  int sums[3] = {};  // pairs, chunks and experts
  const auto add = [&](int count) {
    sums[0] += count;
    sums[1] += ceil_div(count, list.block_m);
    sums[2] += 1;
  };
  for (int id = highest; id >= lowest; --id) {
    if (r.keeps(id)) {
      add(cursors[id]);
    } else {
      cursors[id] = kMasked;
    }
  }
  sum_lower_threads<kListThreads>(sums);
  for (int id = highest; id >= lowest; --id) {
    const int count = cursors[id];
    if (count == kMasked) continue;
    cursors[id] = sums[0];
    cut_into_chunks(list.chunks + sums[1], experts - 1 - sums[2], sums[0], count, list.block_m);
    add(count);
    if (sums[2] == 1) list.counts->of_last_expert = sums[1];
  }
  if (thread_index() == kListThreads - 1) list.counts->all = sums[1];
  __syncthreads();

  for_own_pairs(r, [&](int pair, int id, float weight) {
    if (r.keeps(id)) list.sorted[atomicAdd(&cursors[id], 1)] = {pair, weight};
  });
}

}  // namespace ulpgate::kernels::moe
