#include "sim/isa/matrix_sums.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace ulpgate::sim {
namespace {

constexpr int kTile = 16;
using Row = std::array<double, kTile>;

// 32 bytes, which the compiler splits where the processor has no such registers.
template <class Real>
struct VectorOf;
template <>
struct VectorOf<float> {
  using Type = float __attribute__((vector_size(32)));
};
template <>
struct VectorOf<double> {
  using Type = double __attribute__((vector_size(32)));
};

// One block of k, for 16 rows and 16 columns, in the type that it is added in.
template <class Real>
struct Block {
  alignas(32) std::array<std::array<Real, kTile>, kScaleBlock> values;

  Block(const Factor& factor, int first_k, int depth, int first) {
    for (int k = 0; k < depth; ++k) std::copy_n(factor.at_k[first_k + k] + first, kTile, values[k].begin());
  }
};

// Eight vectors of sums stay in registers.
template <class Real>
void multiply(const Block<Real>& a, const Block<Real>& b, int depth, std::array<std::array<Real, kTile>, kTile>& out) {
  using Vector = typename VectorOf<Real>::Type;
  constexpr int kWidth = sizeof(Vector) / sizeof(Real), kAcross = kTile / kWidth, kDown = 8 / kAcross;
  for (int row = 0; row < kTile; row += kDown) {
    Vector sums[kDown][kAcross] = {};
    for (int k = 0; k < depth; ++k) {
#pragma GCC unroll 4
      for (int j = 0; j < kAcross; ++j) {
        Vector columns;
        std::memcpy(&columns, &b.values[k][j * kWidth], sizeof columns);
#pragma GCC unroll 4
        for (int i = 0; i < kDown; ++i) sums[i][j] += a.values[k][row + i] * columns;
      }
    }
    std::memcpy(&out[row], sums, sizeof sums);
  }
}

template <class Visit>
void for_each_tile(const Product& product, Visit visit) {
  for (int row = 0; row < product.rows; row += kTile) {
    for (int column = 0; column < product.rows; column += kTile) visit(row, column);
  }
}

template <class Real>
void add_blocks(const Product& product, Sums& sums) {
  const int depth = std::min(product.depth, kScaleBlock);
  for_each_tile(product, [&](int row, int column) {
    std::array<Row, kTile> total{};
    for (int block = 0; block * depth < product.depth; ++block) {
      std::array<std::array<Real, kTile>, kTile> part;
      multiply<Real>({product.a, block * depth, depth, row}, {product.b, block * depth, depth, column}, depth, part);
      const double *a_scales = &product.a.scales[block][row], *b_scales = &product.b.scales[block][column];
      for (int i = 0; i < kTile; ++i) {
#pragma GCC unroll 1
        for (int j = 0; j < kTile; ++j) total[i][j] += part[i][j] * (a_scales[i] * b_scales[j]);
      }
    }
    for (int i = 0; i < kTile; ++i) {
      for (int j = 0; j < kTile; ++j) sums[(row + i) * product.rows + column + j] += total[i][j];
    }
  });
}

// 2^floor(log2 |x|), and 0 for 0.
double binade(double x) { return std::bit_cast<double>(std::bit_cast<uint64_t>(x) & 0x7FF0000000000000); }

// 16 rows or columns with their scales applied, and the power of two at which each value's exponent field stands.
struct Scaled {
  std::array<Row, kMostDepth> values, binades;

  Scaled(const Factor& factor, int depth, int first) {
    for (int k = 0; k < depth; ++k) {
      const float* unscaled = factor.at_k[k] + first;
      const double* scales = &factor.scales[k / kScaleBlock][first];
#pragma GCC unroll 1
      for (int i = 0; i < kTile; ++i) {
        const double x = unscaled[i];
        values[k][i] = x * scales[i];
        binades[k][i] = x == 0 ? 0 : std::max(binade(x), factor.least_normal) * scales[i];
      }
    }
  }
};

struct CutSums {
  Row sums{}, largest{};
};

// Row i of the products from first_k to end_k, each cut at `fraction` times the largest binade among them.
CutSums cut_and_add(const Scaled& a, const Scaled& b, int i, int first_k, int end_k, double fraction) {
  CutSums cut;
  for (int k = first_k; k < end_k; ++k) {
#pragma GCC unroll 1
    for (int j = 0; j < kTile; ++j) cut.largest[j] = std::max(cut.largest[j], a.binades[k][i] * b.binades[k][j]);
  }
  Row units, inverses;
  for (int j = 0; j < kTile; ++j) {
    // With an Inf or a NaN among the products, any unit gives the same sum.
    units[j] = cut.largest[j] > 0 && std::isfinite(cut.largest[j]) ? cut.largest[j] * fraction : 1;
    inverses[j] = 1 / units[j];
  }
  for (int k = first_k; k < end_k; ++k) {
#pragma GCC unroll 1
    for (int j = 0; j < kTile; ++j) cut.sums[j] += std::trunc(a.values[k][i] * b.values[k][j] * inverses[j]);
  }
  for (int j = 0; j < kTile; ++j) cut.sums[j] *= units[j];
  return cut;
}

template <class AddRow>
void for_each_row(const Product& product, Sums& sums, AddRow add_row) {
  for_each_tile(product, [&](int row, int column) {
    const Scaled a(product.a, product.depth, row), b(product.b, product.depth, column);
    for (int i = 0; i < kTile; ++i) add_row(a, b, i, &sums[(row + i) * product.rows + column]);
  });
}

double floor_at(double x, double unit) { return std::floor(x / unit) * unit; }

}  // namespace

void add_exactly(const Product& product, Sums& sums) {
  // A block of fp4 and fp6 products has at most 23 significant bits.
  const bool fits_f32 = product.a.bits <= 6 && product.b.bits <= 6;
  fits_f32 ? add_blocks<float>(product, sums) : add_blocks<double>(product, sums);
}

void add_cut_to_13_bits(const Product& product, Sums& sums) {
  for_each_row(product, sums, [&](const Scaled& a, const Scaled& b, int i, double* row) {
    const CutSums cut = cut_and_add(a, b, i, 0, product.depth, 0x1p-13);
    for (int j = 0; j < kTile; ++j) row[j] += cut.sums[j];
  });
}

void add_in_steps_of_8(const Product& product, Sums& sums) {
  for_each_row(product, sums, [&](const Scaled& a, const Scaled& b, int i, double* row) {
    for (int k = 0; k < product.depth; k += 8) {
      const CutSums cut = cut_and_add(a, b, i, k, k + 8, 0x1p-24);
#pragma GCC unroll 1
      for (int j = 0; j < kTile; ++j) {
        const double largest = std::max(cut.largest[j], binade(row[j]));
        const double top = largest > 0 && largest < 0x1p1000 ? largest : 1;
        row[j] = static_cast<float>(floor_at(cut.sums[j], top * 0x1p-31) + floor_at(row[j], top * 0x1p-24));
      }
    }
  });
}

}  // namespace ulpgate::sim
