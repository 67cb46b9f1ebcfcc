#include "reference/tensor.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>

#include "reference/error.hpp"
#include "reference/text.hpp"

namespace ulpgate {
namespace {

// In the order of Format.
constexpr std::array<FormatInfo, 13> kFormats{{
    {"f32", "F32", 4, &formats::kF32},
    {"bf16", "BF16", 2, &formats::kBf16},
    {"i32", "I32", 4, nullptr},
    {"bytes", "U8", 1, nullptr},
    {"e2m1_pair", "U8", 1, nullptr},
    {"e2m1", "U8", 1, &formats::kE2m1},
    {"e2m3", "U8", 1, &formats::kE2m3},
    {"e3m2", "U8", 1, &formats::kE3m2},
    {"e4m3fn", "U8", 1, &formats::kE4m3fn},
    {"e4m3fnuz", "U8", 1, &formats::kE4m3fnuz},
    {"e5m2", "U8", 1, &formats::kE5m2},
    {"e5m2fnuz", "U8", 1, &formats::kE5m2fnuz},
    {"e8m0", "U8", 1, nullptr},
}};

}  // namespace

const FormatInfo& info(Format format) { return kFormats.at(static_cast<size_t>(format)); }

Format format_named(std::string_view name) {
  const auto* found = std::ranges::find(kFormats, name, &FormatInfo::name);
  if (found == kFormats.end()) throw InputError(unknown_name("format", name, names_of(kFormats)));
  return static_cast<Format>(found - kFormats.begin());
}

double item_count(const Shape& shape) {
  double count = 1;
  for (const int64_t length : shape) count *= static_cast<double>(length);
  return count;
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis > 0) text += ", ";
    text += std::to_string(shape[axis]);
  }
  return text + "]";
}

std::string element_name(const std::string& name, const Shape& shape, int64_t index) {
  Shape at(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) at[axis] = index % shape[axis];
  return name + to_string(at);
}

Tensor::Tensor(Format format, Shape shape)
    : format_(format),
      item_bytes_(info(format).item_bytes),
      shape_(std::move(shape)),
      bytes_(static_cast<size_t>(item_count(shape_)) * item_bytes_) {}

int64_t Tensor::rows() const {
  return shape_.empty() ? 1 : static_cast<int64_t>(std::min(item_count({shape_.begin(), shape_.end() - 1}), 0x1p62));
}

void Tensor::reinterpret(Format format, Shape shape) {
  if (item_count(shape) * info(format).item_bytes != static_cast<double>(bytes_.size())) {
    throw std::logic_error("a tensor of shape " + to_string(shape_) + " cannot be read as " + to_string(shape));
  }
  format_ = format;
  item_bytes_ = info(format).item_bytes;
  shape_ = std::move(shape);
}

formats::BlockValues Tensor::block_values(int64_t row, int64_t block) const {
  formats::BlockValues values{};
  const int64_t first = block * formats::kBlockSize;
  const int64_t count = std::min<int64_t>(formats::kBlockSize, columns() - first);
  const int64_t start = row * columns() + first;
  for (int64_t i = 0; i < count; ++i) values[i] = value(start + i);
  return values;
}

bool Tensor::is_finite() const {
  if (format_ == Format::kE8m0) return std::ranges::find(bytes_, formats::kNanScale) == bytes_.end();
  const formats::ElementFormat* element = info(format_).element;
  if (element == nullptr) return true;
  for (int64_t i = 0; i < size(); ++i) {
    if (!std::isfinite(decode(*element, code(i)))) return false;
  }
  return true;
}

}  // namespace ulpgate
