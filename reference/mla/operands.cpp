#include "reference/mla/operands.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "reference/formats/fp4_values.hpp"
#include "reference/formats/wide.hpp"
#include "reference/unit_error.hpp"

namespace ulpgate::mla {
namespace {

using formats::kBlockSize;
using formats::kPackedBlockBytes;

constexpr auto kFp8Values = [] {
  std::array<double, 256> values{};
  for (uint32_t code = 0; code < values.size(); ++code) values[code] = decode(formats::kE4m3fn, code);
  return values;
}();

}  // namespace

RowSource::RowSource(const Tensors& inputs, const std::string& name)
    : items_(&inputs.at(name)),
      least_normal_(items_->format() == Format::kE4m3fn ? formats::power_of_two(formats::kE4m3fn.min_exponent())
                                                        : kLeastNormal) {
  if (items_->format() == Format::kE4m3fn) tensor_scale_ = inputs.at(name + "_scale").value(0);
  if (items_->format() == Format::kE2m1Pair) block_scales_ = &inputs.at(name + "_scale");
}

ULPGATE_WIDE_LOOPS void RowSource::decode(int64_t row, std::span<double> values) const {
  const uint8_t* bytes = items_->bytes().data() + row * items_->columns() * info(items_->format()).item_bytes;
  if (items_->format() == Format::kBf16) {
    for (size_t i = 0; i < values.size(); ++i) {
      uint16_t code = 0;
      std::memcpy(&code, bytes + 2 * i, sizeof code);
      values[i] = formats::bf16_to_float(code);
    }
  } else if (block_scales_ == nullptr) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = kFp8Values[bytes[i]];
  } else {
    for (size_t block = 0; block < values.size() / kBlockSize; ++block) {
      const double scale = formats::decode_scale(block_scales_->bytes()[row * block_scales_->columns() + block]);
      for (size_t i = block * kPackedBlockBytes; i < (block + 1) * kPackedBlockBytes; ++i) {
        const auto [low, high] = formats::kFp4Pairs[bytes[i]];
        values[2 * i] = scale * low;
        values[2 * i + 1] = scale * high;
      }
    }
  }
}

ULPGATE_WIDE_LOOPS RowMeasure RowSource::measure(std::span<const double> values, bool with_quantum,
                                                 std::span<double> block_norms) const {
  // Separate lanes, since the compiler may not reorder one sum.
  constexpr size_t kLanes = 4;
  std::array<double, kLanes> largest{};
  RowMeasure result;
  for (size_t block = 0; block < block_norms.size(); ++block) {
    std::array<double, kLanes> squares{};
    for (size_t i = block * kBlockSize; i < (block + 1) * kBlockSize; i += kLanes) {
#pragma omp simd
      for (size_t lane = 0; lane < kLanes; ++lane) {
        const double size = std::abs(values[i + lane]);
        squares[lane] += size * size;
        largest[lane] = size > largest[lane] ? size : largest[lane];
      }
    }
    double sum = (squares[0] + squares[1]) + (squares[2] + squares[3]);
    if (sum > 0) sum += kBlockSize * least_normal_ * least_normal_;
    block_norms[block] = std::sqrt(sum);
    result.norm += sum;
  }
  if (result.norm == 0) return result;
  result.norm = std::sqrt(result.norm);
  result.largest = std::max(std::ranges::max(largest), least_normal_);
  if (!with_quantum) return result;
  double finest = result.largest;
#pragma omp simd reduction(min : finest)
  for (size_t i = 0; i < values.size(); ++i) {  // NOLINT(modernize-loop-convert): g++ needs an index for simd
    const double bit = lowest_bit(values[i]);
    finest = bit > 0 && bit < finest ? bit : finest;
  }
  result.quantum = formats::exponent_of(finest);
  return result;
}

bool RowSource::is_covered(int64_t row, const Profile& profile) const {
  const int64_t blocks = block_scales_ != nullptr ? block_scales_->columns() : 0;
  for (int64_t block = row * blocks; block < (row + 1) * blocks; ++block) {
    const int64_t scale = block_scales_->bytes()[block];
    if (scale >= profile.min_scale_byte && scale <= profile.max_scale_byte) continue;
    const auto is_nonzero = [](uint8_t pair) { return (pair & 0x77) != 0; };
    if (std::ranges::any_of(items_->bytes().subspan(block * kPackedBlockBytes, kPackedBlockBytes), is_nonzero))
      return false;
  }
  return true;
}

}  // namespace ulpgate::mla
