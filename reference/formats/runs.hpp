// The roundings of element.hpp for a run of values, in loops that vectorize. Ties go to even.
#pragma once

#include <cstdint>
#include <span>

#include "reference/formats/element.hpp"

namespace ulpgate::formats {

// round_to() in place, for a format that has Inf.
void round_each(const ElementFormat& format, std::span<double> values);

// encode(). `Code` is uint8_t, uint16_t or uint32_t, and `codes` is at least as long as `values`.
template <class Code>
void encode_each(const ElementFormat& format, std::span<const double> values, Code* codes, bool saturate = false);

// 2^floor(log2 |x|). It is 0 for zero, and Inf for Inf and NaN.
constexpr double binade_of(double x) { return std::bit_cast<double>(std::bit_cast<uint64_t>(x) & 0x7FFULL << 52); }

}  // namespace ulpgate::formats
