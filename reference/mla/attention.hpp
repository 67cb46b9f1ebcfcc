// The model of attention over a paged cache: exact results in f64, and each element's bound and noise.
#pragma once

#include <cstdint>
#include <vector>

#include "reference/mla/results.hpp"

namespace ulpgate::mla {

// Some queries of one sequence, over some of its tokens.
struct Job {
  const Sequence* sequence;
  ItemRange queries;  // rows of q
  ItemRange tokens;
  int64_t first_result;  // counted in queries
};

// Beyond the results it holds a tile of the cache and about 16 MB of scores for each thread.
void attend(const ModelRequest& request, const Batch& batch, const std::vector<Job>& jobs, Results& results);

}  // namespace ulpgate::mla
