#include "verify/judge/mismatch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "verify/judge/judge.hpp"

namespace ulpgate {
namespace {

using formats::ceil_div;

constexpr int kListedElements = 4;
constexpr int64_t kMapRows = 12;
constexpr int64_t kMapColumns = 64;
constexpr int64_t kPictureRows = 32;
constexpr int64_t kPictureColumns = 128;

std::string describe_element(const std::string& name, const Expectation& expected, const Tensor& got, int64_t index) {
  const std::string where = element_name(name, expected.shape, index);
  if (!expected.sums) {
    return fmt::format("{}: expected {}, got {}\n", where, describe_item(expected.format, expected.bits.code(index)),
                       describe_item(expected.format, got.code(index)));
  }
  const Interval allowed = allowed_interval(expected, index);
  return fmt::format("{}: expected {:.9g}, got {:.9g}, allowed [{:.9g}, {:.9g}]{}\n", where,
                     expected.sums->value[index], got.value(index), allowed.least, allowed.most,
                     expected.sums->error[index] == 0 ? " (the sum is exact)" : "");
}

// The tensor as a matrix, shrunk to fit. A tensor with one axis is wrapped.
Picture picture_of(const std::string& name, const Tensor& tensor, std::span<const uint8_t> wrong, int64_t most_rows,
                   int64_t most_columns) {
  const int64_t wrap = most_columns * ceil_div(tensor.size(), most_rows * most_columns);
  const int64_t columns = tensor.shape().size() > 1 ? tensor.columns() : std::min(tensor.size(), wrap);
  const int64_t rows = ceil_div(tensor.size(), columns);
  Picture picture{name, rows, columns, ceil_div(rows, most_rows), ceil_div(columns, most_columns)};
  for (int64_t top = 0; top < rows; top += picture.cell_rows) {
    std::string& cells = picture.cells.emplace_back();
    for (int64_t left = 0; left < columns; left += picture.cell_columns) {
      int64_t items = 0;
      int64_t bad = 0;
      for (int64_t row = top; row < std::min(top + picture.cell_rows, rows); ++row) {
        const int64_t end = std::min(row * columns + std::min(left + picture.cell_columns, columns), tensor.size());
        for (int64_t i = row * columns + left; i < end; ++i, ++items) bad += wrong[i];
      }
      cells += static_cast<char>(bad == 0 ? '0' : '1' + 8 * bad / items);
    }
  }
  return picture;
}

std::string draw_map(const Picture& picture) {
  constexpr std::string_view kMarks = ".++++++++#";
  std::string map = fmt::format("map of {} rows by {} columns; a mark is {} by {} (# all wrong, + some, . none)\n",
                                picture.rows, picture.columns, picture.cell_rows, picture.cell_columns);
  for (int64_t row = 0; row < std::ssize(picture.cells); ++row) {
    map += fmt::format("{:>7} ", row * picture.cell_rows);
    for (const char digit : picture.cells[row]) map += kMarks[digit - '0'];
    map += '\n';
  }
  return map;
}

}  // namespace

std::string describe_item(Format format, uint32_t code) {
  const std::string bits = fmt::format("0x{:0{}X}", code, 2 * info(format).item_bytes);
  if (const formats::ElementFormat* element = info(format).element) {
    return fmt::format("{:.9g} ({})", decode(*element, code), bits);
  }
  if (format == Format::kE2m1Pair) {
    return fmt::format("{:g} and {:g} ({})", decode(formats::kE2m1, code & 15), decode(formats::kE2m1, code >> 4),
                       bits);
  }
  if (format == Format::kE8m0) {
    const int exponent = static_cast<int>(code) - formats::kScaleBias;
    return fmt::format("{} ({})", code, code == formats::kNanScale ? "NaN" : fmt::format("2^{}", exponent));
  }
  return format == Format::kI32 ? std::to_string(static_cast<int32_t>(code)) : bits;
}

std::optional<Failure> describe_mismatch(const std::string& name, const Expectation& expected, const Tensor& got,
                                         std::span<const uint8_t> wrong) {
  if (wrong.empty() || std::memchr(wrong.data(), 1, wrong.size()) == nullptr) return std::nullopt;
  const int64_t count = std::ranges::count(wrong, 1);
  Failure failure{expected.sums ? FailureKind::kBound : FailureKind::kExact,
                  fmt::format("{} of {} elements of {} are wrong", count, got.size(), name)};
  int listed = 0;
  for (int64_t i = 0; i < got.size(); ++i) {
    if (wrong[i] == 0) continue;
    if (expected.sums && expected.sums->error[i] == 0) failure.kind = FailureKind::kExact;
    if (listed == 0 && expected.meaning) failure.summary += ", first in " + expected.meaning(i);
    if (listed < kListedElements) {
      failure.detail += describe_element(name, expected, got, i);
      ++listed;
    }
  }
  failure.detail += draw_map(picture_of(name, got, wrong, kMapRows, kMapColumns));
  failure.picture = picture_of(name, got, wrong, kPictureRows, kPictureColumns);
  return failure;
}

}  // namespace ulpgate
