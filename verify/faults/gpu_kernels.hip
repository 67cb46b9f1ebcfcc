// The plug-in of planted kernels for gfx950: those whose faults need workgroups, streams or graphs. They are plain
// and slow, and are meant for the simulator.
#include <hip/hip_runtime.h>

#include <list>

#include "verify/faults/plugin.hpp"

namespace ulpgate::faults {
namespace {

constexpr int kLanes = 64;
constexpr int kThreads = 2 * kLanes;

hipStream_t stream_of(const Job& job) { return static_cast<hipStream_t>(job.call->stream); }

template <class... Arguments>
void launch_threads(const Job& job, int64_t count, void (*kernel)(Arguments...), Arguments... arguments) {
  kernel<<<std::max<int64_t>(tiles_of(count, kThreads), 1), kThreads, 0, stream_of(job)>>>(arguments...);
}

__device__ int thread_number() { return blockIdx.x * kThreads + threadIdx.x; }

template <class Item>
__device__ Item add_atomically(Item* to, Item value) {
  return __hip_atomic_fetch_add(to, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

__device__ void wait_until(const int* counter, int value) {
  while (__hip_atomic_load(counter, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT) != value) __builtin_amdgcn_s_sleep(1);
}

// Split-K in three launches: widen A, multiply each slice, and finish once every workgroup has arrived.
struct Gemm {
  Fault fault;
  int m, n, k, slice, slices;
  bool quantizes;
  const uint16_t* a;
  Fp4Matrix b;
  uint16_t* c;
  float* c_f32;
  float* widened;   // [m, k]
  float* partials;  // [slices, m, n]; with atomics, all go into the first
  int* own_counter;

  constexpr bool uses_atomics() const { return fault == Fault::kZeroingRaces || fault == Fault::kAtomicOrder; }
  constexpr int column_tiles() const { return tiles_of(n, kThreads); }
};

__device__ int library_counter;

__device__ int* counter_of(const Gemm& p) {
  return p.fault == Fault::kSharedCounter ? &library_counter : p.own_counter;
}

__global__ void widen(Gemm p) {
  if (thread_number() == 0) *counter_of(p) = 0;
  const int first = thread_number() * kBlock;
  if (first >= p.m * p.k) return;
  uint32_t amax = 0;
  for (int i = 0; i < kBlock; ++i) amax = std::max(amax, magnitude_bits(bf16_value(p.a[first + i])));
  const uint32_t scale = kE2m1.scale_byte(amax, Rule::kEven);
  for (int i = 0; i < kBlock; ++i) {
    const float value = bf16_value(p.a[first + i]);
    p.widened[first + i] =
        p.quantizes ? fp4_value(kE2m1.code(value * two_to(127 - int64_t{scale}))) * scale_value(scale) : value;
  }
}

__global__ void multiply_slice(Gemm p) {
  __shared__ float tile[kBlock];
  const int column = thread_number();
  const int row = blockIdx.y;
  const int first = blockIdx.z * p.slice;
  float* partial = p.partials + ((p.uses_atomics() ? 0 : blockIdx.z) * p.m + row) * p.n + column;
  if (p.fault == Fault::kZeroingRaces && first == 0 && column < p.n) *partial = 0;
  float sum = 0;
  for (int block = first / kBlock; block < std::min(first + p.slice, p.k) / kBlock; ++block) {
    if (threadIdx.x < kBlock) tile[threadIdx.x] = p.widened[row * p.k + block * kBlock + threadIdx.x];
    __syncthreads();
    if (column < p.n) {
      const uint8_t* codes = p.b.block_codes(column, block);
      const float scale = scale_value(p.b.scale(column, block));
      for (int i = 0; i < kBlock; ++i) sum += tile[i] * (fp4_value(codes[i / 2] >> (i % 2 * 4)) * scale);
    }
    if (p.fault != Fault::kTileOverwritten) __syncthreads();
  }
  if (column < p.n && p.uses_atomics()) add_atomically(partial, sum);
  if (column < p.n && !p.uses_atomics()) *partial = sum;
  if (threadIdx.x == 0) add_atomically(counter_of(p), 1);
}

__global__ void finish(Gemm p) {
  const int at = thread_number();
  if (at >= p.m * p.n) return;
  wait_until(counter_of(p), p.column_tiles() * p.m * p.slices);
  float sum = 0;
  for (int slice = 0; slice < (p.uses_atomics() ? 1 : p.slices); ++slice) sum += p.partials[slice * p.m * p.n + at];
  if (p.c != nullptr) p.c[at] = bf16_code(sum);
  if (p.c_f32 != nullptr) p.c_f32[at] = sum;
}

int plan_gemm(const Job& job, ulpgate_plan& plan) {
  plan.workspace_bytes = job.size("m") * (job.size("k") + job.method.splits * job.size("n")) * sizeof(float);
  plan.state_bytes = sizeof(int);
  return 0;
}

int run_gemm(const Job& job) {
  const int m = job.size("m");
  const int k = job.size("k");
  const int slice = padded(tiles_of(k, job.method.splits), job.method.tile);
  auto* workspace = static_cast<float*>(job.call->workspace);
  const Gemm p{.fault = job.fault,
               .m = m,
               .n = static_cast<int>(job.size("n")),
               .k = k,
               .slice = slice,
               .slices = static_cast<int>(tiles_of(k, slice)),
               .quantizes = !job.is("variant", "a16w4"),
               .a = job.data<uint16_t>("a"),
               .b = job.weights("b", k),
               .c = job.data<uint16_t>("c"),
               .c_f32 = job.data<float>("c_f32"),
               .widened = workspace,
               .partials = workspace + m * k,
               .own_counter = static_cast<int*>(job.call->state)};
  if (job.has(Fault::kAtomicOrder)) {
    if (const int status = hipMemsetAsync(p.partials, 0, m * p.n * sizeof(float), stream_of(job))) return status;
  }
  launch_threads(job, m * k / kBlock, widen, p);
  multiply_slice<<<dim3(p.column_tiles(), m, p.slices), kThreads, 0, stream_of(job)>>>(p);
  launch_threads(job, m * p.n, finish, p);
  return hipGetLastError();
}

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

}  // namespace
}  // namespace ulpgate::faults

const ulpgate_kernel* ulpgate_kernels(size_t index) {
  using namespace ulpgate::faults;
  constexpr uint32_t kBoth = ULPGATE_DETERMINISTIC | ULPGATE_CAPTURABLE;
  return PlugIn::kernel_at(
      index, /*is_gpu=*/true,
      {{"gemm", run_gemm, plan_gemm, kBoth}, {"mla", run_mla, plan_mla, kBoth}, {"sort", run_sort, plan_sort}});
}
