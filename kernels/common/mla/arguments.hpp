// Typed arguments for the MLA kernels, on any target. docs/operators.md has the contracts. All tensors are dense.
#pragma once

#include <cstdint>

#include "kernels/common/arguments.hpp"

namespace ulpgate::kernels::mla {

inline constexpr int kKeyDims = 576;
inline constexpr int kValueDims = 512;  // the first of a key's
inline constexpr int kScaleBlocks = kKeyDims / 32;

inline constexpr double kLog2E = 1.4426950408889634;
inline constexpr float kLn2 = 0.69314718F;

// A row's reference score before it has seen a token. It is finite, so no -Inf - (-Inf) is ever formed.
inline constexpr float kNoScore = -0x1.FFFFFEp127F;

enum class KvFormat : uint8_t { kBf16, kFp8, kMxfp4 };

// Cache values in 16 bits.
constexpr int packing(KvFormat format) { return 1 << static_cast<int>(format); }
constexpr int row_bytes(KvFormat format) { return 2 * kKeyDims / packing(format); }

struct DecodeArguments {
  const int32_t* kv_indptr = nullptr;
  const int32_t* kv_last_page_len = nullptr;
  const int32_t* qo_indptr = nullptr;
  const int32_t* kv_indices = nullptr;
  int32_t batch = 0;
  int32_t heads = 0;
  int32_t q_len = 0;   // the most queries that a sequence has
  int32_t kv_len = 0;  // the most tokens that a sequence has; it only steers the schedule
  int32_t page_size = 1;
  int32_t index_count = 0;  // of kv_indices
  int32_t query_rows = 0;   // all queries times heads
  uint32_t cache_rows = 0;  // pages times page_size
  KvFormat format = KvFormat::kBf16;
  bool q_is_fp8 = false;  // only with an fp8 cache
  bool causal = true;
  float log2_scale = 0;  // sm_scale times log2(e): the kernels keep scores in base 2
  const uint8_t* q = nullptr;
  const uint8_t* kv = nullptr;
  const float* q_scale = nullptr;
  const void* kv_scale = nullptr;  // fp8: one float. MXFP4: 18 bytes a token
  uint16_t* out = nullptr;
  float* lse = nullptr;  // may be null
  void* workspace = nullptr;
  void* state = nullptr;
};

// The kernels move rows 16 bytes at a time, and MXFP4's scales 4 at a time.
inline bool is_aligned(const DecodeArguments& a) {
  using kernels::is_aligned;
  return is_aligned(a.q, 16) && is_aligned(a.kv, 16) && is_aligned(a.kv_scale, 4) && is_aligned(a.out, 16) &&
         is_aligned(a.workspace, 16) && is_aligned(a.state, 16);
}

struct MergeArguments {
  int32_t groups = 0;
  int32_t heads = 0;
  const float* partial_out = nullptr;
  const float* partial_lse = nullptr;
  const int32_t* reduce_indptr = nullptr;
  const int32_t* reduce_final_map = nullptr;
  const int32_t* reduce_partial_map = nullptr;
  uint16_t* out = nullptr;
  float* lse = nullptr;  // may be null
};

}  // namespace ulpgate::kernels::mla
