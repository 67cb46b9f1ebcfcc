#include "reference/mla/batch.hpp"

#include "reference/error.hpp"

namespace ulpgate::mla {

Batch::Batch(const Tensors& inputs)
    : pages_(inputs, "kv_indices"), page_size_(required_input(inputs, "kv", 3).shape()[1]) {
  const IndexTable queries(inputs, "qo_indptr");
  const IndexTable entries(inputs, "kv_indptr");
  const IndexTable last_lengths(inputs, "kv_last_page_len");
  const int64_t batch = last_lengths.size();
  if (queries.size() != batch + 1 || entries.size() != batch + 1) {
    throw InputError("kv_last_page_len has " + std::to_string(batch) + " entries, so qo_indptr and kv_indptr need " +
                     std::to_string(batch + 1) + ", but they have " + std::to_string(queries.size()) + " and " +
                     std::to_string(entries.size()));
  }
  const int64_t query_rows = required_input(inputs, "q", 3).shape()[0];
  queries.require_offsets(query_rows, "the rows of q");
  if (queries[batch] != query_rows) queries.refuse(batch, "but q has " + std::to_string(query_rows) + " rows");
  entries.require_offsets(pages_.size(), "kv_indices");
  const int64_t pages = inputs.at("kv").shape()[0];
  for (int64_t i = 0; i < entries[batch]; ++i) pages_.within(i, 0, pages - 1, "the pages of kv");

  sequences_.reserve(batch);
  for (int64_t b = 0; b < batch; ++b) {
    Sequence sequence{queries[b], queries[b + 1] - queries[b], entries[b], entries[b + 1] - entries[b], 0};
    if (sequence.queries > kMostQueries) queries.refuse(b + 1, "which gives a sequence more than 8 queries");
    if (sequence.pages > 0) {
      sequence.tokens = (sequence.pages - 1) * page_size_ + last_lengths.within(b, 1, page_size_, "a page's slots");
    }
    sequences_.push_back(sequence);
  }
}

int64_t Batch::used_entries() const {
  return sequences_.empty() ? 0 : sequences_.back().first_entry + sequences_.back().pages;
}

std::vector<ItemRange> unused_slots(const Tensors& inputs, const Tensor& cache) {
  const Batch batch(inputs);
  std::vector<uint8_t> used(cache.rows());
  for (const Sequence& sequence : batch.sequences()) {
    for (int64_t token = 0; token < sequence.tokens; ++token) used[batch.slot(sequence, token)] = 1;
  }
  return unflagged_ranges(used, cache.columns());
}

std::vector<ItemRange> unused_entries(const Tensors& inputs, const Tensor& kv_indices) {
  const int64_t used = Batch(inputs).used_entries();
  if (used == kv_indices.size()) return {};
  return {{used, kv_indices.size()}};
}

}  // namespace ulpgate::mla
