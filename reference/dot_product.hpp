// The model of a matrix product: exact sums, the certificate that they do not round, and the bound where they may.
// docs/verdict.md has the formulas.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "reference/expectation.hpp"
#include "reference/formats/mx.hpp"
#include "reference/profile.hpp"

namespace ulpgate {

// Of the finite values of a block, with subnormals counted as the least normal.
struct BlockMeasure {
  double squares = 0;
  double largest = 0;
  double quantum = 0;  // the lowest bit of any of them, subnormals as they are
};

struct OperandBlock {
  // No default: clearing them costs a third as much as decoding them.
  std::array<double, formats::kBlockSize> values;
  int scale_byte = -1;                    // -1 where the values are not MX-scaled
  std::optional<BlockMeasure> measure{};  // where it is cheaper to take from the codes
};

// From the first 16 bytes of `codes`.
OperandBlock fp4_block(std::span<const uint8_t> codes, uint8_t scale);

// A [rows, 32 * blocks] matrix that is decoded on demand. `block(row, index)` is called from many threads.
struct Operand {
  int64_t rows = 0;
  std::function<OperandBlock(int64_t, int64_t)> block;
};

// a * b^T, as [a.rows, b.rows], for a kernel that sums in any order within `profile`.
// Beyond the result it holds one decoded panel of each operand for each thread.
Sums dot_products(const Operand& a, const Operand& b, int64_t blocks, const Profile& profile, bool zero_mean_inputs);

}  // namespace ulpgate
