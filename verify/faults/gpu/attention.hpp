// mla, with the faults of its metadata.
#pragma once

#include <list>

#include "verify/faults/gpu/launch.hpp"

namespace ulpgate::faults {

// One wave for each head of each sequence. The first wave to start writes the lengths, and the others wait for them.
struct Decode {
  Fault fault;
  int batch, heads, page_size;
  float scale;  // to base 2
  const uint16_t *q, *kv;
  const int32_t *offsets, *pages, *last_page_lengths;
  uint16_t* out;
  int* signals;  // a ticket, and a flag that the lengths are there
  int* lengths;
  const int* split_ends;  // [2], or null for one split
};

__device__ int length_of_sequence(const Decode& p, int b) {
  if (threadIdx.x == 0 && add_atomically(p.signals, 1) == 0) {
    for (int i = 0; i < p.batch; ++i) {
      const int pages = p.offsets[i + 1] - p.offsets[i];
      p.lengths[i] = pages > 0 ? (pages - 1) * p.page_size + p.last_page_lengths[i] : 0;
    }
    __hip_atomic_store(p.signals + 1, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
  }
  __syncthreads();
  int early = p.fault == Fault::kMetadataTooEarly ? p.lengths[b] : 0;
  asm volatile("" : "+v"(early));  // keeps the load here
  wait_until(p.signals + 1, 1);
  return p.fault == Fault::kMetadataTooEarly
             ? early
             : __hip_atomic_load(p.lengths + b, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

__global__ void decode(Decode p) {
  constexpr int kKeyItems = 576 / kLanes;
  constexpr int kValueItems = 512 / kLanes;
  const int b = blockIdx.x / p.heads;
  const int tokens = length_of_sequence(p, b);
  const uint16_t* query = p.q + blockIdx.x * 576 + threadIdx.x;
  float top = -kInfinity;
  float total = 0;
  float out[kValueItems] = {};
  for (int j = 0, split = 0; j < tokens; ++split) {
    for (const int end = p.split_ends != nullptr ? std::min(p.split_ends[split], tokens) : tokens; j < end; ++j) {
      const int64_t slot = int64_t{p.pages[p.offsets[b] + j / p.page_size]} * p.page_size + j % p.page_size;
      const uint16_t* key = p.kv + slot * 576 + threadIdx.x;
      float score = 0;
      for (int i = 0; i < kKeyItems; ++i) score += bf16_value(query[i * kLanes]) * bf16_value(key[i * kLanes]);
      for (int other = 1; other < kLanes; other *= 2) score += __shfl_xor(score, other);
      score *= p.scale;
      const float factor = score > top ? __builtin_amdgcn_exp2f(top - score) : 1;
      top = std::max(top, score);
      const float weight = __builtin_amdgcn_exp2f(score - top);
      total = total * factor + weight;
      for (int i = 0; i < kValueItems; ++i) out[i] = out[i] * factor + weight * bf16_value(key[i * kLanes]);
    }
  }
  for (int i = 0; i < kValueItems; ++i)
    p.out[blockIdx.x * 512 + i * kLanes + threadIdx.x] = bf16_code(tokens > 0 ? out[i] / total : 0);
}

// The tables of the last 128 shapes stay on the device. Null if there is no memory.
const int* cached_split_ends(const Job& job) {
  using Key = std::array<int64_t, 2>;
  static std::list<std::pair<Key, int*>> recent;
  const Key key{job.size("batch"), job.size("kv_len")};
  auto found = std::ranges::find(recent, key, &std::pair<Key, int*>::first);
  if (found == recent.end()) {
    const std::array ends{static_cast<int>(key[1] / 2), static_cast<int>(key[1])};
    int* table = nullptr;
    if (hipMalloc(&table, sizeof ends) != hipSuccess) return nullptr;
    if (hipMemcpy(table, ends.data(), sizeof ends, hipMemcpyHostToDevice) != hipSuccess) return nullptr;
    found = recent.emplace(recent.end(), key, table);
  }
  recent.splice(recent.begin(), recent, found);
  if (recent.size() > 128 && hipFree(recent.back().second) == hipSuccess) recent.pop_back();
  return recent.front().second;
}

int plan_mla(const Job& job, ulpgate_plan& plan) {
  plan.workspace_bytes = 2 * sizeof(int);
  plan.state_bytes = job.size("batch") * sizeof(int);
  return 0;
}

int run_mla(const Job& job) {
  const Decode p{.fault = job.fault,
                 .batch = static_cast<int>(job.size("batch")),
                 .heads = static_cast<int>(job.size("heads")),
                 .page_size = static_cast<int>(job.size("page_size")),
                 .scale = job.real("sm_scale") * kLog2E,
                 .q = job.data<uint16_t>("q"),
                 .kv = job.data<uint16_t>("kv"),
                 .offsets = job.data<int32_t>("kv_indptr"),
                 .pages = job.data<int32_t>("kv_indices"),
                 .last_page_lengths = job.data<int32_t>("kv_last_page_len"),
                 .out = job.data<uint16_t>("out"),
                 .signals = static_cast<int*>(job.call->workspace),
                 .lengths = static_cast<int*>(job.call->state),
                 .split_ends = job.has(Fault::kFreedSplitTable) ? cached_split_ends(job) : nullptr};
  if (const int status = hipMemsetAsync(p.signals, 0, 2 * sizeof(int), stream_of(job))) return status;
  decode<<<p.batch * p.heads, kLanes, 0, stream_of(job)>>>(p);
  return hipGetLastError();
}

}  // namespace ulpgate::faults
