// Host planning for route, sort and moe that is the same on every target. It needs no GPU.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "kernels/common/moe/arguments.hpp"

namespace ulpgate::kernels::moe {

// One token's keys, of experts and of groups.
constexpr size_t route_table_bytes(const RouteArguments& a) { return sizeof(int32_t) * (a.experts + a.groups); }

// The shared memory for one table of ids.
constexpr size_t shared_table_bytes(const Routing& routing) {
  return routing.id_count > kMostSharedIds ? 0 : sizeof(int32_t) * routing.id_count;
}

inline constexpr int kSortTile = 32;  // tokens: the bits of a word
inline constexpr int kSortTables = 4;

struct SortPlan {
  int32_t workgroups = 1;
  int32_t range_tokens = 0;    // for each workgroup; a multiple of kSortTile
  int32_t counted_ranges = 0;  // 0 where every workgroup counts all pairs itself
  int32_t search_step = 0;     // the first step of a binary search over the ids
  size_t workspace_bytes = 0;
};

SortPlan plan_sort(const SortArguments& arguments);

// A schedule of the layer. None changes what is computed.
struct MoeConfig {
  int32_t block_m = 16;  // the most tokens in a chunk; a multiple of 16
  int32_t splits = 1;    // of stage 1, along H
  bool reduces = false;  // stage 2 stores its terms for a second pass; else it adds them to an f32 sum

  std::string name() const;
  bool operator==(const MoeConfig&) const = default;
};

inline constexpr int kMaxMoeSplits = 8;

// Long splits serve few tokens, so only the least block_m has them.
constexpr int most_splits_at(std::span<const int> block_ms, int block_m) {
  return block_m == block_ms.front() ? kMaxMoeSplits : 2;
}

// The first of these that holds so many tokens, or else the last.
int first_holding(std::span<const int> block_ms, double tokens);

// Each block_m with each of its splits, which are powers of two, in both forms.
std::vector<MoeConfig> list_moe_configs(std::span<const int> block_ms);

// Some tokens of one expert: the narrow side of the matrix instruction.
struct alignas(16) Chunk {
  int32_t expert;  // by its place among the weights
  int32_t first;   // in the sorted pairs
  int32_t count;
};

struct alignas(8) SortedPair {
  int32_t pair;
  float weight;
};

struct alignas(8) ChunkCounts {
  int32_t all;
  int32_t of_last_expert;  // these come first: the last expert is the shared one, if there is one
};

// What the layer's first kernel makes of the routing.
struct ChunkList {
  ChunkCounts* counts = nullptr;
  Chunk* chunks = nullptr;
  SortedPair* sorted = nullptr;
  int32_t* cursors = nullptr;  // null where they fit in shared memory
  int32_t capacity = 0;        // chunks, under any routing
  int32_t block_m = 0;
  int32_t sorters = 1;  // the workgroups that make it; a power of two
};

// Hands out parts of a workspace. Over a null pointer it only measures.
class Arena {
 public:
  explicit Arena(void* base) : base_(static_cast<std::byte*>(base)) {}

  template <class Item>
  Item* take(int64_t count) {
    const size_t offset = bytes_;
    bytes_ += ceil_div<size_t>(count * sizeof(Item), 256) * 256;
    return base_ == nullptr ? nullptr : reinterpret_cast<Item*>(base_ + offset);
  }
  size_t bytes() const { return bytes_; }

 private:
  std::byte* base_;
  size_t bytes_ = 0;
};

ChunkList take_chunk_list(Arena& arena, const MoeArguments& arguments, int block_m);

// The f32 rows that stage 2 writes: one for each token, or for each pair.
float* take_sums(Arena& arena, const MoeArguments& arguments, MoeConfig config);

// What a planner may expect of a routing that it cannot see: every token has the last expert, and the rest at random.
struct ExpectedLoad {
  double used_experts;
  double tokens_of_expert;  // in a routed expert, on average
};

ExpectedLoad expected_load(const MoeArguments& arguments);
double expected_chunks(const MoeArguments& arguments, int block_m);

}  // namespace ulpgate::kernels::moe
