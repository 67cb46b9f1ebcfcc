// The arithmetic of a matrix instruction, apart from its registers: D = A·B + C, with A of m×k and B of k×m.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace ulpgate::sim {

inline constexpr int kMostRows = 32, kMostDepth = 128, kScaleBlock = 32;

// A or B. Both are indexed by k first, which is how their registers hold them.
struct Factor {
  std::array<const float*, kMostDepth> at_k;                                   // [k][row of A, or column of B]
  std::array<std::array<double, kMostRows>, kMostDepth / kScaleBlock> scales;  // [k / 32][the same]
  double least_normal;
  int bits;
};

struct Product {
  int rows;   // 16 or 32
  int depth;  // k
  Factor a, b;
};

// [row][column], with `rows` columns. It holds C before a call, and D after it, not yet rounded.
using Sums = std::array<double, size_t{kMostRows} * kMostRows>;

// Products are exact, and are added in f64.
void add_exactly(const Product& product, Sums& sums);
// Formats of 8 bits or fewer: each product is cut toward zero 13 bits below the largest one's exponent.
void add_cut_to_13_bits(const Product& product, Sums& sums);
// 16-bit formats as on CDNA3: steps of 8 products, cut 24 bits below the largest, and rounded to f32 after each step.
void add_in_steps_of_8(const Product& product, Sums& sums);

}  // namespace ulpgate::sim
