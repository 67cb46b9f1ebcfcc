// Work lists: how a persistent kernel cuts sequences into items, and which partial rows each query merges.
#pragma once

#include <cstdint>
#include <vector>

#include "reference/mla/batch.hpp"

namespace ulpgate::mla {

inline constexpr int64_t kWorkItemFields = 8;

struct WorkItem {
  int64_t sequence;
  int64_t first_partial;  // -1 where it writes the final output
  ItemRange queries;      // rows of q
  ItemRange tokens;       // within the sequence
};

// The partial rows of one query.
struct Merge {
  bool exists = false;  // a group holds this query
  std::vector<int64_t> rows{};
};

// One for each query. Throws InputError if an index is out of range, or two groups hold one query.
std::vector<Merge> read_merges(const Tensors& inputs, int64_t query_rows, int64_t partial_rows);

// Throws InputError unless each query gets each token of its sequence exactly once, directly or through its merge.
std::vector<WorkItem> read_work_list(const Tensors& inputs, const Batch& batch, int64_t partial_rows);

// The least sizes that the tables fit in, for a file that has no tensor to show them.
int64_t merged_query_rows(const Tensors& inputs);
int64_t written_partial_rows(const Tensors& inputs);

// For UnreadItems: the rows of partial_out or partial_lse that no group names.
std::vector<ItemRange> unmerged_rows(const Tensors& inputs, const Tensor& partials);

}  // namespace ulpgate::mla
