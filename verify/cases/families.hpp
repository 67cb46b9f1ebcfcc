// Value families: how the matrices of a case are filled. A family and a seed fix every byte, in every release.
#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "reference/tensor.hpp"
#include "verify/cases/patterns.hpp"

namespace ulpgate {

enum class Side : uint8_t { kActivations, kWeights };

// One block of one operand, with a stream for each scope that a family may want a choice to be shared over.
struct BlockSite {
  Side side;
  Random of_case;    // the same for both operands
  Random of_column;  // the same for both operands, at this block of K
  Random of_row;
  Random of_block;
  int64_t block;
  int64_t blocks;  // in a row
};

struct BlockRecipe {
  Pattern pattern;
  int64_t exponent = 0;  // the block is multiplied by 2^exponent
  bool outlier_channels = false;
};

struct Family {
  std::string name;
  std::string summary;
  bool zero_mean;  // elements are independent and symmetric, so the noise and slope tests apply
  BlockRecipe (*recipe)(BlockSite site);
  bool finite = true;
};

const std::vector<Family>& families();
// Null for the names that only one operator knows.
const Family* find_family(std::string_view name);

// Fills an f32 or bf16 matrix. Finite values that are too large become the largest.
void fill_values(Tensor& matrix, const Family& family, uint64_t seed, const formats::ElementFormat& target);

// Fills plain MXFP4: `codes` is [rows, K / 2] and `scales` [rows, K / 32].
void fill_mxfp4(Tensor& codes, Tensor& scales, const Family& family, uint64_t seed, Side side);

void fill_bytes(Tensor& tensor, Random random);

// `value` times `factor`, but no larger than `top` either way. Inf and NaN stay as they are.
inline double scaled_within(double value, double factor, double top) {
  const double size = std::abs(value * factor);
  return std::abs(value) < HUGE_VAL ? std::copysign(size < top ? size : top, value) : value;
}

}  // namespace ulpgate
