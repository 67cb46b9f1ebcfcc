// sort, with scratch that is freed too soon.
#pragma once

#include "verify/faults/gpu/launch.hpp"

namespace ulpgate::faults {

// One thread for each expert.
struct Sort {
  int tokens, topk, experts, block, entries;
  const int32_t* chosen;
  const float* given;
  int32_t *ids, *block_experts, *valid;
  float* weights;
  int* counts;
};

__global__ void count_and_clear(Sort p) {
  const int at = thread_number();
  if (at < p.entries) {
    p.ids[at] = (p.topk << 24) + p.tokens;
    p.weights[at] = 0;
    if (at % p.block == 0) p.block_experts[at / p.block] = -1;
  }
  if (at >= p.experts) return;
  int count = 0;
  for (int pair = 0; pair < p.tokens * p.topk; ++pair) count += p.chosen[pair] == at ? 1 : 0;
  p.counts[at] = (count + p.block - 1) / p.block * p.block;
}

__global__ void scatter(Sort p) {
  const int expert = thread_number();
  if (expert >= p.experts) return;
  int next = 0;
  for (int before = 0; before < expert; ++before) next += p.counts[before];
  if (expert == p.experts - 1) {
    p.valid[0] = next + p.counts[expert];
    p.valid[1] = p.tokens;
  }
  for (int pair = 0; pair < p.tokens * p.topk; ++pair) {
    if (p.chosen[pair] != expert) continue;
    p.ids[next] = (pair % p.topk << 24) + pair / p.topk;
    p.weights[next] = p.given[pair];
    p.block_experts[next++ / p.block] = expert;
  }
}

int plan_sort(const Job& job, ulpgate_plan& plan) {
  plan.workspace_bytes = job.size("num_experts") * sizeof(int);
  return 0;
}

int run_sort(const Job& job) {
  Sort p{.tokens = static_cast<int>(job.size("tokens")),
         .topk = static_cast<int>(job.size("topk")),
         .experts = static_cast<int>(job.size("num_experts")),
         .block = static_cast<int>(job.size("block_m")),
         .entries = static_cast<int>(job.tensor("sorted_ids").shape[0]),
         .chosen = job.data<int32_t>("topk_ids"),
         .given = job.data<float>("topk_weights"),
         .ids = job.data<int32_t>("sorted_ids"),
         .block_experts = job.data<int32_t>("sorted_expert_ids"),
         .valid = job.data<int32_t>("num_valid"),
         .weights = job.data<float>("sorted_weights"),
         .counts = static_cast<int*>(job.call->workspace)};
  if (job.has(Fault::kFreedSortWorkspace) && p.tokens > 1024) {
    // Its owner's scope ends here.
    if (const int status = hipMalloc(&p.counts, p.experts * sizeof(int))) return status;
    if (const int status = hipFree(p.counts)) return status;
  }
  launch_threads(job, std::max(p.entries, p.experts), count_and_clear, p);
  launch_threads(job, p.experts, scatter, p);
  return hipGetLastError();
}

}  // namespace ulpgate::faults
