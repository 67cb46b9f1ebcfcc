// The layer's own sort: groups the pairs by expert and cuts each group into chunks, with no padding.
// Each sorter counts all pairs, and so waits for no other. It places only its share of the experts.
// The order within an expert is that of arrival. No result depends on it.
#pragma once

#include "kernels/common/moe/plan.hpp"
#include "kernels/common/moe/workgroup.cuh"

namespace ulpgate::kernels::moe {

inline constexpr int kListThreads = 256;

// A thread's pairs, a batch at a time with all loads in flight at once. One batch is read only once.
template <int kBatch>
class OwnPairs {
 public:
  ULPGATE_DEVICE explicit OwnPairs(const Routing& routing) : r_(routing), pairs_(routing.tokens * routing.topk) {
    load(0);
  }

  // Calls visit(pair, id, weight) for those that have an id.
  template <class Visit>
  ULPGATE_DEVICE void for_each(Visit visit) {
    for (u32 first = 0; first < pairs_; first += kBatch * kListThreads) {
      if (pairs_ > kBatch * kListThreads) load(first);
      ULPGATE_UNROLL for (int i = 0; i < kBatch; ++i) {
        if (first + i * kListThreads >= pairs_) break;
        if (ids_[i] >= 0) visit(static_cast<int>(first + i * kListThreads) + thread_index(), ids_[i], weights_[i]);
      }
    }
  }

 private:
  ULPGATE_DEVICE void load(u32 first) {
    first += thread_index();
    const int32_t* ids = r_.ids + first;
    const float* weights = r_.weights + first;
    ULPGATE_UNROLL for (int i = 0; i < kBatch; ++i) {
      const bool exists = first + i * kListThreads < pairs_;
      ids_[i] = exists ? ids[i * kListThreads] : -1;
      weights_[i] = exists ? weights[i * kListThreads] : 0;
    }
  }

  const Routing& r_;
  u32 pairs_;
  int ids_[kBatch];
  float weights_[kBatch];
};

// Cuts `count` pairs into the fewest chunks, of nearly equal size.
ULPGATE_DEVICE void cut_into_chunks(Chunk* to, int expert, int first, int count, int block_m) {
  const int size = count <= block_m ? block_m : ceil_div(ceil_div(count, ceil_div(count, block_m)), 16) * 16;
#pragma unroll 1
  for (int done = 0; done < count; done += size) *to++ = {expert, first + done, smaller(size, count - done)};
}

// `cursors` has an entry for each id.
template <int kBatch>
ULPGATE_DEVICE void list_chunks(const Routing& r, int experts, const ChunkList& list, int* cursors) {
  constexpr int kMasked = -1;
  const auto is_own = [&](int id) { return (id & (list.sorters - 1)) == block_index(); };
  OwnPairs<kBatch> pairs(r);
  for (int id = thread_index(); id < r.id_count; id += kListThreads) cursors[id] = 0;
  __syncthreads();
  pairs.for_each([&](int /*pair*/, int id, float /*weight*/) { atomicAdd(&cursors[id], 1); });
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
#pragma unroll 1
  for (int id = highest; id >= lowest; --id) {
    if (r.keeps(id)) {
      add(cursors[id]);
    } else {
      cursors[id] = kMasked;
    }
  }
  sum_lower_threads<kListThreads>(sums);
#pragma unroll 1
  for (int id = highest; id >= lowest; --id) {
    const int count = cursors[id];
    if (count == kMasked) continue;
    cursors[id] = sums[0];
    if (is_own(id)) cut_into_chunks(list.chunks + sums[1], experts - 1 - sums[2], sums[0], count, list.block_m);
    add(count);
    if (sums[2] == 1 && block_index() == 0) list.counts->of_last_expert = sums[1];
  }
  if (thread_index() == kListThreads - 1 && block_index() == 0) list.counts->all = sums[1];
  __syncthreads();

  pairs.for_each([&](int pair, int id, float weight) {
    if (is_own(id) && r.keeps(id)) list.sorted[atomicAdd(&cursors[id], 1)] = {pair, weight};
  });
}

// Experts come in descending order. The launch gives it shared_table_bytes.
ULPGATE_DEVICE void list_chunks(const MoeArguments& a, const ChunkList& list) {
  if (list.cursors == nullptr) {
    list_chunks<18>(a.routing, a.experts, list, shared_table());  // one batch holds 512 tokens of 9 slots
  } else {
    list_chunks<2>(a.routing, a.experts, list, list.cursors);
  }
}

}  // namespace ulpgate::kernels::moe
