// The values of moe. They do not depend on the layout or the padding, so lines that differ only in those hold the
// same problem.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "reference/contract.hpp"

namespace ulpgate::moe {

std::vector<std::string> family_names();
void fill_layer(Tensors& inputs, const Params& params, const std::string& family, uint64_t seed);

}  // namespace ulpgate::moe
