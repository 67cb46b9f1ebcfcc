// The sequences of an MLA case, as its index tables lay them out.
#pragma once

#include <cstdint>
#include <vector>

#include "reference/contract.hpp"
#include "reference/index_table.hpp"

namespace ulpgate::mla {

inline constexpr int64_t kKeyWidth = 576;
inline constexpr int64_t kValueWidth = 512;  // the first columns of the key
inline constexpr int64_t kMostQueries = 8;   // in one sequence

struct Sequence {
  int64_t first_query;  // a row of q
  int64_t queries;
  int64_t first_entry;  // of kv_indices
  int64_t pages;
  int64_t tokens;
};

// It refers to the inputs.
class Batch {
 public:
  // Throws InputError, with the table's name and the position, unless every index is in range.
  explicit Batch(const Tensors& inputs);

  const std::vector<Sequence>& sequences() const { return sequences_; }
  int64_t page_size() const { return page_size_; }
  // The row of the cache, seen as [pages * page_size] rows, that holds a token.
  int64_t slot(const Sequence& sequence, int64_t token) const {
    return pages_[sequence.first_entry + token / page_size_] * page_size_ + token % page_size_;
  }
  int64_t used_entries() const;

 private:
  IndexTable pages_;
  int64_t page_size_;
  std::vector<Sequence> sequences_;
};

// For UnreadItems: the slots of `kv` or its block scales that hold no token, and the tail of kv_indices.
std::vector<ItemRange> unused_slots(const Tensors& inputs, const Tensor& cache);
std::vector<ItemRange> unused_entries(const Tensors& inputs, const Tensor& kv_indices);

}  // namespace ulpgate::mla
