// Dense row-major tensors in host memory. They stay packed; models decode them block by block.
#pragma once

#include <cstdint>
#include <cstring>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "reference/formats/element.hpp"
#include "reference/formats/layout.hpp"
#include "reference/formats/mx.hpp"
#include "reference/parallel.hpp"

namespace ulpgate {

// What one item of a tensor holds. The numbers are those of ulpgate_format.
enum class Format : uint8_t {
  kF32,
  kBf16,
  kI32,
  kBytes,
  kE2m1Pair,
  kE2m1,
  kE2m3,
  kE3m2,
  kE4m3fn,
  kE4m3fnuz,
  kE5m2,
  kE5m2fnuz,
  kE8m0,
};

struct FormatInfo {
  std::string_view name;
  std::string_view dtype;  // in a safetensors file
  int item_bytes;
  const formats::ElementFormat* element;  // null unless an item is one floating-point element
};

const FormatInfo& info(Format format);
Format format_named(std::string_view name);

using Shape = std::vector<int64_t>;

// A double, so that sizes too large to allocate can still be compared.
double item_count(const Shape& shape);
std::string to_string(const Shape& shape);
// "c[3, 17]"
std::string element_name(const std::string& name, const Shape& shape, int64_t index);

class Tensor {
 public:
  Tensor() = default;
  Tensor(Format format, Shape shape);  // zero-filled

  Format format() const { return format_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return static_cast<int64_t>(bytes_.size()) / item_bytes_; }
  // The tensor as a matrix: the last axis, and all the others.
  int64_t columns() const { return shape_.empty() ? 1 : shape_.back(); }
  int64_t rows() const;

  std::span<uint8_t> bytes() { return bytes_; }
  std::span<const uint8_t> bytes() const { return bytes_; }

  // The same bytes under another format and shape.
  void reinterpret(Format format, Shape shape);

  uint32_t code(int64_t index) const {
    if (item_bytes_ == 1) return bytes_[index];
    return item_bytes_ == 2 ? load<uint16_t>(index) : load<uint32_t>(index);
  }
  void set_code(int64_t index, uint32_t code) {
    if (item_bytes_ == 1) {
      store(index, static_cast<uint8_t>(code));
    } else if (item_bytes_ == 2) {
      store(index, static_cast<uint16_t>(code));
    } else {
      store(index, code);
    }
  }

  // For i32 tensors.
  int64_t integer(int64_t index) const { return load<int32_t>(index); }
  void set_integer(int64_t index, int64_t value) { store(index, static_cast<int32_t>(value)); }

  // For f32 and bf16 tensors. set_value rounds to nearest even.
  float value(int64_t index) const {
    return item_bytes_ == 2 ? formats::bf16_to_float(load<uint16_t>(index)) : load<float>(index);
  }
  void set_value(int64_t index, double value) {
    set_code(index, item_bytes_ == 2 ? encode(formats::kBf16, value) : encode(formats::kF32, value));
  }
  // The same for a run of items. set_values also takes the element formats of one byte.
  void get_values(int64_t first, std::span<double> values) const;
  void set_values(int64_t first, std::span<const double> values);
  // Block number `block` of a row, filled with zeros past the row's end.
  formats::BlockValues block_values(int64_t row, int64_t block) const;

  bool is_finite() const;
  bool operator==(const Tensor&) const = default;

 private:
  template <class Item>
  Item load(int64_t index) const {
    Item item;
    std::memcpy(&item, &bytes_[index * sizeof item], sizeof item);
    return item;
  }
  template <class Item>
  void store(int64_t index, Item item) {
    std::memcpy(&bytes_[index * sizeof item], &item, sizeof item);
  }

  Format format_ = Format::kBytes;
  int item_bytes_ = 1;
  Shape shape_;
  std::vector<uint8_t> bytes_;
};

using Tensors = std::map<std::string, Tensor, std::less<>>;

// Calls work(row, block) for each MX block of a [rows, columns] matrix, on all threads.
template <class Work>
void for_each_block(int64_t rows, int64_t columns, Work work) {
  const int64_t blocks = formats::ceil_div(columns, formats::kBlockSize);
  parallel_for(rows * blocks, 4096, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) work(i / blocks, i % blocks);
  });
}

}  // namespace ulpgate
