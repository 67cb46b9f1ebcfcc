// Shuffled layouts of byte matrices, each with its inverse. docs/numerics.md draws them.
#pragma once

#include <cstdint>
#include <span>

namespace ulpgate::formats {

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

enum class LayoutKind : uint8_t {
  kScaleE8m0,    // tiles of 32 rows by 8 columns; rows padded to 256 and columns to 8, with 0
  kWeight16x16,  // tiles of 16 rows by 16 bytes; needs rows % 16 == 0 and columns % 32 == 0
  kScaleMoe,     // kScaleE8m0's tiles; only columns are padded, with 127; needs rows % 32 == 0
  kWeightMoe,    // kWeight16x16's tiles; needs columns % 64 == 0
  kScale128x4,   // tiles of 128 rows by 4 columns, padded with 0
};

// The plain side is row-major [experts * rows, columns].
struct Layout {
  LayoutKind kind;
  int64_t rows;  // of one expert
  int64_t columns;
  int64_t experts = 1;
  bool gate_up = false;  // MoE layouts: first deal the two halves of an expert's rows out in runs of 16

  int64_t plain_rows() const { return experts * rows; }
  int64_t padded_rows() const;
  int64_t padded_columns() const;
  int64_t shuffled_bytes() const { return padded_rows() * padded_columns(); }

  // Where the byte at (row, column) goes. Padding has coordinates too, up to the padded sizes.
  int64_t offset(int64_t row, int64_t column) const;
};

void shuffle(const Layout& layout, std::span<const uint8_t> plain, std::span<uint8_t> shuffled);

// Never reads padding.
void unshuffle(const Layout& layout, std::span<const uint8_t> shuffled, std::span<uint8_t> plain);

void fill_padding(const Layout& layout, std::span<uint8_t> shuffled, uint8_t byte);

}  // namespace ulpgate::formats
