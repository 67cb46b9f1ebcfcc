// The inputs of mla. A token's values follow from its sequence and its place there, never from its page, so lines
// that differ only in page_size or between order=linear and shuffled hold the same problem.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "reference/contract.hpp"

namespace ulpgate::mla {

void fill_tables(Tensors& inputs, const Params& params, uint64_t seed);

// For mode=decode and mode=split.
void fill_cache(Tensors& inputs, const Params& params, const std::string& family, uint64_t seed);
// For mode=merge.
void fill_partials(Tensors& inputs, const Params& params, const std::string& family, uint64_t seed);

}  // namespace ulpgate::mla
