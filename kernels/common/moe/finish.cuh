// The layer's last kernel: rounds the f32 sums to bf16. In the form `reduce` it first adds a token's terms, by slot.
#pragma once

#include "kernels/common/moe/arguments.hpp"
#include "kernels/common/moe/workgroup.cuh"

namespace ulpgate::kernels::moe {

inline constexpr int kFinishThreads = 256;
inline constexpr int kFinishBatch = 4;

struct FinishProblem {
  Routing routing;
  const float4* sums;
  uint2* out;
  int32_t row_quads;  // H / 4

  FinishProblem(const MoeArguments& a, const float* f32_rows)
      : routing(a.routing),
        sums(reinterpret_cast<const float4*>(f32_rows)),
        out(reinterpret_cast<uint2*>(a.out)),
        row_quads(a.hidden / 4) {}

  constexpr int64_t quads() const { return int64_t{routing.tokens} * row_quads; }
  u32 workgroups(bool reduces) const {
    return static_cast<u32>(ceil_div<int64_t>(quads(), kFinishThreads * (reduces ? 1 : kFinishBatch)));
  }
};

// The layer never reads its output, so on sm90 that is the first to leave L2.
ULPGATE_DEVICE void store_rounded(uint2* to, float4 v) {
  const uint2 rounded{to_bf16x2(v.x, v.y), to_bf16x2(v.z, v.w)};
#ifdef __HIP__
  *to = rounded;
#else
  asm volatile("st.global.cs.v2.u32 [%0], {%1, %2};" ::"l"(to), "r"(rounded.x), "r"(rounded.y) : "memory");
#endif
}

static __global__ __launch_bounds__(kFinishThreads) void round_sums(FinishProblem p) {
  const int64_t first = int64_t{block_index()} * kFinishThreads * kFinishBatch + thread_index();
  await_previous_kernel();
  float4 sums[kFinishBatch];
  ULPGATE_UNROLL for (int i = 0; i < kFinishBatch; ++i) sums[i] =
      p.sums[smaller(first + i * kFinishThreads, p.quads() - 1)];
  ULPGATE_UNROLL for (int i = 0; i < kFinishBatch; ++i) {
    if (first + i * kFinishThreads < p.quads()) store_rounded(p.out + first + i * kFinishThreads, sums[i]);
  }
}

static __global__ __launch_bounds__(kFinishThreads) void add_terms(FinishProblem p) {
  const int64_t quad = int64_t{block_index()} * kFinishThreads + thread_index();
  if (quad >= p.quads()) return;
  const int64_t token = quad / p.row_quads;
  const int64_t first_pair = token * p.routing.topk;
  u32 kept = 0;
  for (int slot = 0; slot < p.routing.topk; ++slot)
    kept |= p.routing.keeps(p.routing.ids[first_pair + slot]) ? 1U << slot : 0;
  const float4* terms = p.sums + (first_pair - token) * p.row_quads + quad;
  await_previous_kernel();
  float4 sum{0, 0, 0, 0};
#pragma unroll 4
  for (int slot = 0; slot < p.routing.topk; ++slot) {
    const float4 term = (kept >> slot & 1) != 0 ? terms[int64_t{slot} * p.row_quads] : float4{0, 0, 0, 0};
    sum = {sum.x + term.x, sum.y + term.y, sum.z + term.z, sum.w + term.w};
  }
  store_rounded(p.out + quad, sum);
}

}  // namespace ulpgate::kernels::moe
