#include "reference/formats/layout.hpp"

#include <cstring>

namespace ulpgate::formats {
namespace {

bool holds_weights(LayoutKind kind) { return kind == LayoutKind::kWeight16x16 || kind == LayoutKind::kWeightMoe; }

int64_t interleave_gate_and_up(int64_t row, int64_t rows) {
  const int64_t half = row % rows / (rows / 2);
  const int64_t i = row % (rows / 2);
  return row / rows * rows + i / 16 * 32 + half * 16 + i % 16;
}

// Calls move(plain offset, shuffled offset, bytes) for each run of bytes that stays together.
template <class Move>
void for_each_run(const Layout& layout, Move move) {
  if (layout.columns == 0) return;
  const int64_t run = holds_weights(layout.kind) ? 16 : 1;
  for (int64_t row = 0; row < layout.plain_rows(); ++row) {
    for (int64_t column = 0; column < layout.columns; column += run) {
      move(row * layout.columns + column, layout.offset(row, column), static_cast<size_t>(run));
    }
  }
}

}  // namespace

int64_t Layout::padded_rows() const {
  if (kind == LayoutKind::kScaleE8m0) return round_up(plain_rows(), 256);
  return kind == LayoutKind::kScale128x4 ? round_up(plain_rows(), 128) : plain_rows();
}

int64_t Layout::padded_columns() const {
  if (holds_weights(kind)) return columns;
  return round_up(columns, kind == LayoutKind::kScale128x4 ? 4 : 8);
}

int64_t Layout::offset(int64_t row, int64_t column) const {
  const int64_t r = gate_up ? interleave_gate_and_up(row, rows) : row;
  const int64_t c = column;
  if (holds_weights(kind)) return r / 16 * 16 * columns + c / 16 * 256 + r % 16 * 16 + c % 16;
  if (kind == LayoutKind::kScale128x4) {
    return (r / 128 * (padded_columns() / 4) + c / 4) * 512 + r % 32 * 16 + r % 128 / 32 * 4 + c % 4;
  }
  return r / 32 * 32 * padded_columns() + c / 8 * 256 + c % 4 * 64 + r % 16 * 4 + c % 8 / 4 * 2 + r % 32 / 16;
}

void shuffle(const Layout& layout, std::span<const uint8_t> plain, std::span<uint8_t> shuffled) {
  for_each_run(layout,
               [&](int64_t from, int64_t to, size_t bytes) { std::memcpy(&shuffled[to], &plain[from], bytes); });
  fill_padding(layout, shuffled, layout.kind == LayoutKind::kScaleMoe ? 127 : 0);
}

void unshuffle(const Layout& layout, std::span<const uint8_t> shuffled, std::span<uint8_t> plain) {
  for_each_run(layout,
               [&](int64_t to, int64_t from, size_t bytes) { std::memcpy(&plain[to], &shuffled[from], bytes); });
}

void fill_padding(const Layout& layout, std::span<uint8_t> shuffled, uint8_t byte) {
  const int64_t padded_columns = layout.padded_columns();
  const int64_t padded_rows = padded_columns == 0 ? 0 : layout.padded_rows();
  for (int64_t row = 0; row < padded_rows; ++row) {
    for (int64_t column = row < layout.plain_rows() ? layout.columns : 0; column < padded_columns; ++column) {
      shuffled[layout.offset(row, column)] = byte;
    }
  }
}

}  // namespace ulpgate::formats
