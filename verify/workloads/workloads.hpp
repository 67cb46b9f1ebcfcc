// Each operator's workload, and what they share.
#pragma once

#include "verify/cases/workload.hpp"

namespace ulpgate {

const Workload& cast_workload();
const Workload& quant_workload();
const Workload& shuffle_workload();
const Workload& gemm_workload();
const Workload& mla_workload();
const Workload& route_workload();
const Workload& sort_workload();
const Workload& moe_workload();

// The other tie rules and scale rules, for a case that has those parameters.
std::vector<Convention> rounding_conventions(const Params& params);

// fp4 pairs read in the other order, in those of the tensors that the case has.
Convention swapped_nibbles(const std::string& whose, std::vector<std::string> tensors);

// Where a kernel that mistakes a layout puts a byte, or looks for it.
int64_t plain_offset(const formats::Layout& layout, int64_t row, int64_t column);
int64_t padded_plain_offset(const formats::Layout& layout, int64_t row, int64_t column);
int64_t unpadded_stride_offset(const formats::Layout& layout, int64_t row, int64_t column);
using OffsetRule = decltype(&plain_offset);
inline constexpr const char* kUnpaddedStride =
    "each 32 rows of shuffled scales are K bytes apart, not 32 * up(K/32, 8)";

// The shuffled output's bytes lie where `offset` says. What else it then holds is left open.
Convention misplaced(std::string matches_if, std::string output, const formats::Layout& layout, OffsetRule offset);

// An output of sums comes out multiplied by `factor`, which may itself be rounded to f32.
void multiply_output(Expectation& output, double factor);

// "expert 3 is left out", or "experts 3 to 5 are left out". `last` is included.
std::string left_out(const std::string& noun, int64_t first, int64_t last);

// The convention that differs by one parameter.
Convention other_value(std::string matches_if, const std::string& name, const std::string& value);

}  // namespace ulpgate
