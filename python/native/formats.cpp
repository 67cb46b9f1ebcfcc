// The formats and layouts, with C entry points. ulpgate/formats.py checks every name and size before it calls them.
#include <algorithm>
#include <string_view>

#include "reference/formats/layout.hpp"
#include "reference/formats/mx.hpp"

namespace {

using namespace ulpgate::formats;

const ElementFormat& format_named(std::string_view name) {
  return **std::ranges::find(kByteFormats, name, &ElementFormat::name);
}

Layout layout_of(const int64_t* fields) {
  return {static_cast<LayoutKind>(fields[0]), fields[1], fields[2], fields[3], fields[4] != 0};
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// `values` holds whole blocks. Each code takes one byte.
void ulpgate_quantize(const char* format, int32_t rule, int32_t ties, int64_t blocks, const float* values,
                      uint8_t* codes, uint8_t* scales) {
  const ElementFormat& element = format_named(format);
  for (int64_t i = 0; i < blocks; ++i) {
    BlockValues floats{};
    std::copy_n(values + i * kBlockSize, kBlockSize, floats.begin());
    const MxBlock block = quantize_block(floats, element, static_cast<ScaleRule>(rule), static_cast<Ties>(ties));
    std::ranges::copy(block.codes, codes + i * kBlockSize);
    scales[i] = block.scale;
  }
}

void ulpgate_dequantize(const char* format, int64_t blocks, const uint8_t* codes, const uint8_t* scales,
                        float* values) {
  const ElementFormat& element = format_named(format);
  for (int64_t i = 0; i < blocks; ++i) {
    MxBlock block{.scale = scales[i]};
    std::copy_n(codes + i * kBlockSize, kBlockSize, block.codes.begin());
    std::ranges::transform(dequantize_block(block, element), values + i * kBlockSize,
                           [](double value) { return static_cast<float>(round_to(kF32, value)); });
  }
}

// `layout` is {kind, rows, columns, experts, gate_up}.
void ulpgate_padded_shape(const int64_t* layout, int64_t* shape) {
  shape[0] = layout_of(layout).padded_rows();
  shape[1] = layout_of(layout).padded_columns();
}

void ulpgate_shuffle(const int64_t* layout, int32_t is_inverse, uint8_t* plain, uint8_t* shuffled) {
  const Layout known = layout_of(layout);
  const std::span<uint8_t> plain_bytes(plain, known.plain_rows() * known.columns);
  const std::span<uint8_t> shuffled_bytes(shuffled, known.shuffled_bytes());
  is_inverse != 0 ? unshuffle(known, shuffled_bytes, plain_bytes) : shuffle(known, plain_bytes, shuffled_bytes);
}

}  // extern "C"
#pragma GCC visibility pop
