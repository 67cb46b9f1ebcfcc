// The values of fp4 codes, as tables for loops that decode many.
#pragma once

#include <array>
#include <cstdint>

#include "reference/formats/element.hpp"

namespace ulpgate::formats {

inline constexpr auto kFp4Values = [] {
  std::array<double, 16> values{};
  for (uint32_t code = 0; code < values.size(); ++code) values[code] = decode(kE2m1, code);
  return values;
}();

// By packed byte: the low nibble's value, then the high one's.
inline constexpr auto kFp4Pairs = [] {
  std::array<std::array<double, 2>, 256> pairs{};
  for (uint32_t byte = 0; byte < pairs.size(); ++byte) pairs[byte] = {kFp4Values[byte & 15], kFp4Values[byte >> 4]};
  return pairs;
}();

}  // namespace ulpgate::formats
