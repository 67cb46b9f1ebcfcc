// cast, quant and shuffle.
#include "verify/faults/host/kernels.hpp"

namespace ulpgate::faults {
namespace {

const Minifloat& format_of(const ulpgate_tensor& tensor) {
  static constexpr std::array kFromE2m1Pair{kE2m1, kE2m1, kE2m3, kE3m2, kE4m3fn, kE4m3fnuz, kE5m2, kE5m2fnuz};
  return tensor.format == ULPGATE_BF16 ? kBf16 : kFromE2m1Pair.at(tensor.format - ULPGATE_E2M1_PAIR);
}

template <class Choice>
Choice choice_of(const Job& job, const char* name, std::initializer_list<std::string_view> in_order) {
  return static_cast<Choice>(std::ranges::find(in_order, ulpgate_text(job.call, name)) - in_order.begin());
}

Ties ties_of(const Job& job) { return choice_of<Ties>(job, "rounding", {"rne", "away", "zero"}); }

float item(const ulpgate_tensor& x, int64_t at) {
  return x.format == ULPGATE_F32 ? static_cast<const float*>(x.data)[at]
                                 : bf16_value(static_cast<const uint16_t*>(x.data)[at]);
}

void quantize_tensor(const Job& job) {
  const ulpgate_tensor& x = job.tensor("x");
  const int64_t k = x.shape[1];
  const int64_t count = x.shape[0] * k;
  const auto element = [&](int64_t i) { return item(x, i / k * x.strides[0] + i % k); };
  // The fault lies in a path for large tensors, which loads whole vectors of 8.
  const int64_t scanned = job.has(Fault::kAmaxMissesTail) && count >= 4096 ? count / 8 * 8 : count;
  uint32_t largest = 0;
  for (int64_t i = 0; i < scanned; ++i) largest = std::max(largest, magnitude_bits(element(i)));

  const Minifloat& format = job.has(Fault::kOtherFp8Flavour) ? kE4m3fnuz : format_of(job.tensor("q"));
  const bool is_bf16 = job.is("arith", "bf16");
  const auto amax = std::bit_cast<float>(std::max(largest, is_bf16 ? bits_of(in_bf16(1e-12F)) : 0));
  const auto quotient = [&](float a, float b) { return is_bf16 ? in_bf16(a / b) : a / b; };
  const float scale = *job.data<float>("scale") = quotient(amax, format.value(format.largest));
  auto* codes = job.data<uint8_t>("q");
  for (int64_t i = 0; i < count; ++i) codes[i] = format.code(quotient(element(i), scale), Ties::kEven, is_bf16);
}

}  // namespace

Quantizer::Quantizer(const Job& job, const Minifloat& format, const char* rule_name)
    : fault_(job.fault),
      format_(format),
      rule_(job.has(Fault::kOtherScaleRule)
                ? Rule::kRceil
                : choice_of<Rule>(job, rule_name, {"even", "floor", "rceil", "ceil", "nearest"})),
      ties_(job.has(Fault::kTiesAway) ? Ties::kAway : ties_of(job)) {}

uint32_t Quantizer::scale_for(uint32_t amax) const {
  if (fault_ != Fault::kFloorAfterDivide) return format_.scale_byte(amax, rule_);
  return bits_of(std::bit_cast<float>(amax) / format_.value(format_.largest)) >> 23;
}

uint8_t Quantizer::quantize(std::span<const float> values, uint8_t* codes) const {
  uint32_t amax = 0;
  for (const float value : values) {
    if (fault_ != Fault::kNanLostInAmax || !is_nan(value)) amax = std::max(amax, magnitude_bits(value));
  }
  const uint32_t scale = scale_for(amax);
  const bool divides_by_zero =
      (fault_ == Fault::kZeroBlockScale && amax == 0) || (fault_ == Fault::kTinyBlockNan && amax != 0 && scale == 0);
  const double inverse = divides_by_zero ? kInfinity : two_to(127 - int64_t{scale});
  const bool is_packed = format_.sign == kE2m1.sign;
  const size_t high = fault_ == Fault::kNibblesSwapped ? 0 : 1;  // the element of a pair that takes that nibble
  for (size_t i = 0; i < values.size(); ++i) {
    float value = fault_ == Fault::kRoundedThroughBf16 ? in_bf16(values[i]) : values[i];
    if (fault_ == Fault::kSubnormalsFlushed && std::abs(value) < 0x1p-126F) value *= 0;
    uint32_t code = format_.code(value * inverse, ties_, fault_ != Fault::kUnsaturatedCast);
    if (fault_ == Fault::kNegativeZeroLost && value == 0) code = 0;
    if (is_packed) code = (i % 2 == high ? code << 4 : code) | (i % 2 == 1 ? codes[i / 2] : 0);
    codes[is_packed ? i / 2 : i] = code;
  }
  return scale;
}

void Quantizer::pad_scales(uint8_t* scales, int64_t rows, int64_t blocks) const {
  const int64_t columns = padded(blocks, 8);
  if (fault_ != Fault::kScalePadUnwritten) std::fill_n(scales, padded(rows, 256) * columns, 0);
  for (int64_t row = 0; fault_ == Fault::kScalePadIsOne && row < rows; ++row) {
    for (int64_t block = blocks; block < columns; ++block) scales[shuffled_scale_at(row, block, columns)] = 127;
  }
}

void Quantizer::quantize(const ulpgate_tensor& x, uint8_t* codes, uint8_t* scales, bool shuffles_scales) const {
  const int64_t k = x.shape[1];
  const int64_t blocks = tiles_of(k, kBlock);
  const int64_t per_byte = format_.sign == kE2m1.sign ? 2 : 1;
  const int64_t columns = fault_ == Fault::kScaleStrideUnpadded ? blocks : padded(blocks, 8);
  if (shuffles_scales) pad_scales(scales, x.shape[0], blocks);
  const int64_t rows = fault_ == Fault::kRowsPast16Bits ? std::min<int64_t>(x.shape[0], 65535) : x.shape[0];
  std::array<float, kBlock> values{};
  for (int64_t row = 0; row < rows; ++row) {
    // A stray offset is followed as a GPU would, to whatever lies there.
    int64_t first = row * (fault_ == Fault::kDenseRowsAssumed ? k : x.strides[0]);
    if (fault_ == Fault::kSignedRowOffset) first = static_cast<int32_t>(first);
    if (fault_ == Fault::kUnsignedRowOffset) first = static_cast<uint32_t>(first);
    for (int64_t block = 0; block < blocks; ++block) {
      const int64_t count = std::min(kBlock, k - block * kBlock);
      for (int64_t i = 0; i < count; ++i) values[i] = item(x, first + block * kBlock + i);
      scales[shuffles_scales ? shuffled_scale_at(row, block, columns) : row * blocks + block] =
          quantize(std::span(values).first(count), codes + (row * k + block * kBlock) / per_byte);
    }
  }
}

int run_cast(const Job& job) {
  const ulpgate_tensor& input = job.call->tensors[0];
  const int64_t count = input.shape[0];
  if (auto* values = job.data<float>("values")) {
    const auto* codes = static_cast<const uint8_t*>(input.data);
    std::transform(codes, codes + count, values, [&](uint8_t code) {
      return input.format == ULPGATE_E8M0 ? scale_value(code) : format_of(input).value(code);
    });
    return 0;
  }
  const Ties ties = ties_of(job);
  const bool saturates = job.is("saturate", "1");
  for (const ulpgate_tensor& output : std::span(job.call->tensors, job.call->tensor_count).subspan(1)) {
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t code = format_of(output).code(item(input, i), ties, saturates);
      if (output.format == ULPGATE_BF16) {
        static_cast<uint16_t*>(output.data)[i] = code;
      } else {
        static_cast<uint8_t*>(output.data)[i] = code;
      }
    }
  }
  return 0;
}

int run_quant(const Job& job) {
  if (job.is("scheme", "tensor")) {
    quantize_tensor(job);
    return 0;
  }
  const bool shuffles = job.is("scales", "shuffled");
  Quantizer(job, format_of(job.tensor("q")), "rule")
      .quantize(job.tensor("x"), job.data<uint8_t>("q"), job.data<uint8_t>(shuffles ? "scale_shuffled" : "scale"),
                shuffles);
  return 0;
}

int run_shuffle(const Job& job) {
  const int64_t rows = job.size("rows");
  const int64_t columns = job.size("cols");
  const bool is_blocked = job.is("layout", "scale_128x4");
  const bool holds_codes = job.is("layout", "weight_16x16") || job.is("layout", "weight_moe");
  const bool interleaves = job.is("gate_up", "1");
  const auto shuffled_at = [&](int64_t row, int64_t column) {
    if (interleaves) row = row / rows * rows + row % (rows / 2) / 16 * 32 + row % rows / (rows / 2) * 16 + row % 16;
    if (holds_codes) return shuffled_code_at(row, column, columns);
    if (!is_blocked) return shuffled_scale_at(row, column, padded(columns, 8));
    if (job.has(Fault::kInterleaveSkipped)) return row * padded(columns, 4) + column;
    return row / 128 * 128 * padded(columns, 4) + column / 4 * 512 + row % 32 * 16 + row / 32 % 4 * 4 + column % 4;
  };
  const bool is_inverse = job.is("inverse", "1");
  const auto bytes_of = [&](const char* name) { return job.tensor(name).shape[0] * job.tensor(name).strides[0]; };
  const auto* x = job.data<uint8_t>("x");
  auto* y = job.data<uint8_t>("y");
  std::fill_n(y, bytes_of("y"), job.is("layout", "scale_moe") ? 127 : 0);
  const int64_t plain_bytes = bytes_of(is_inverse ? "y" : "x");
  for (int64_t row = 0, plain = 0; plain < plain_bytes; ++row) {
    for (int64_t column = 0; column < columns; ++column, ++plain) {
      const int64_t shuffled = shuffled_at(row, column);
      y[is_inverse ? plain : shuffled] = x[is_inverse ? shuffled : plain];
    }
  }
  return 0;
}

}  // namespace ulpgate::faults
