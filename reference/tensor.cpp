#include "reference/tensor.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "reference/error.hpp"
#include "reference/formats/runs.hpp"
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

template <class Code>
void store_encoded(const formats::ElementFormat& format, std::span<const double> values, uint8_t* bytes) {
  std::array<Code, 256> codes;
  for (size_t first = 0; first < values.size(); first += codes.size()) {
    const size_t count = std::min(codes.size(), values.size() - first);
    encode_each(format, values.subspan(first, count), codes.data());
    std::memcpy(bytes + first * sizeof(Code), codes.data(), count * sizeof(Code));
  }
}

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

void Tensor::get_values(int64_t first, std::span<double> values) const {
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = value(first + i);
}

void Tensor::set_values(int64_t first, std::span<const double> values) {
  const std::span<uint8_t> run = bytes().subspan(first * item_bytes_, values.size() * item_bytes_);
  if (item_bytes_ == 1) {
    store_encoded<uint8_t>(*info(format_).element, values, run.data());
  } else if (item_bytes_ == 2) {
    store_encoded<uint16_t>(formats::kBf16, values, run.data());
  } else {
    store_encoded<uint32_t>(formats::kF32, values, run.data());
  }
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
  const uint32_t magnitude_bits = element->sign_bit() - 1;
  for (int64_t i = 0, count = size(); i < count; ++i) {
    if (is_nan(*element, code(i)) || (code(i) & magnitude_bits) > element->largest_code()) return false;
  }
  return true;
}

}  // namespace ulpgate
