#include "reference/formats/layout.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace ulpgate::formats {
namespace {

bool holds_weights(LayoutKind kind) { return kind == LayoutKind::kWeight16x16 || kind == LayoutKind::kWeightMoe; }

int64_t interleave_gate_and_up(int64_t row, int64_t rows) {
  const int64_t half = row % rows / (rows / 2);
  const int64_t i = row % (rows / 2);
  return row / rows * rows + i / 16 * 32 + half * 16 + i % 16;
}

struct Range {
  int64_t begin;
  int64_t end;
};

// Calls visit(plain offset, shuffled offset) for each run of kRun bytes. An offset is a row's part plus a column's.
template <int64_t kRun, class Visit>
void for_each_run(const Layout& layout, Range rows, Range columns, Visit visit) {
  std::array<int64_t, 256> of_column;
  for (int64_t first = columns.begin; first < columns.end; first += kRun * std::ssize(of_column)) {
    const int64_t runs = std::min(std::ssize(of_column), (columns.end - first) / kRun);
    for (int64_t i = 0; i < runs; ++i) of_column[i] = layout.offset(0, first + i * kRun);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t plain = row * layout.columns + first;
      const int64_t of_row = layout.offset(row, 0);
      for (int64_t i = 0; i < runs; ++i) visit(plain + i * kRun, of_row + of_column[i]);
    }
  }
}

// Calls move(plain offset, shuffled offset, bytes) for each run of bytes that stays together.
template <class Move>
void for_each_move(const Layout& layout, Move move) {
  const Range rows{0, layout.plain_rows()};
  const Range columns{0, layout.columns};
  if (rows.end == 0) return;
  if (holds_weights(layout.kind)) {
    for_each_run<16>(layout, rows, columns, [&](int64_t plain, int64_t shuffled) { move(plain, shuffled, 16); });
  } else {
    for_each_run<1>(layout, rows, columns, [&](int64_t plain, int64_t shuffled) { move(plain, shuffled, 1); });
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
  for_each_move(layout,
                [&](int64_t from, int64_t to, size_t bytes) { std::memcpy(&shuffled[to], &plain[from], bytes); });
  fill_padding(layout, shuffled, layout.kind == LayoutKind::kScaleMoe ? 127 : 0);
}

void unshuffle(const Layout& layout, std::span<const uint8_t> shuffled, std::span<uint8_t> plain) {
  for_each_move(layout,
                [&](int64_t to, int64_t from, size_t bytes) { std::memcpy(&plain[to], &shuffled[from], bytes); });
}

void fill_padding(const Layout& layout, std::span<uint8_t> shuffled, uint8_t byte) {
  if (layout.shuffled_bytes() == 0) return;
  const auto fill = [&](int64_t /*plain*/, int64_t at) { shuffled[at] = byte; };
  // Rows of padding that fill whole tiles are the end of the buffer.
  const int64_t tile_rows = layout.kind == LayoutKind::kScale128x4 ? 128 : 32;
  const int64_t mixed_rows = std::min(round_up(layout.plain_rows(), tile_rows), layout.padded_rows());
  for_each_run<1>(layout, {0, layout.plain_rows()}, {layout.columns, layout.padded_columns()}, fill);
  for_each_run<1>(layout, {layout.plain_rows(), mixed_rows}, {0, layout.padded_columns()}, fill);
  std::ranges::fill(shuffled.first(layout.shuffled_bytes()).subspan(mixed_rows * layout.padded_columns()), byte);
}

}  // namespace ulpgate::formats
