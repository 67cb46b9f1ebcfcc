// Words and a map for the wrong elements of one output.
#pragma once

#include <optional>
#include <span>

#include "reference/expectation.hpp"
#include "verify/judge/judgement.hpp"

namespace ulpgate {

// `wrong` has one flag for each item. Gives nothing if none is set.
std::optional<Failure> describe_mismatch(const std::string& name, const Expectation& expected, const Tensor& got,
                                         std::span<const uint8_t> wrong);

// An item's value and its bits.
std::string describe_item(Format format, uint32_t code);

}  // namespace ulpgate
