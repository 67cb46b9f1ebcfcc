// The planted host kernels, and the parts that several of them use. A fault in a part is in every kernel that uses it.
#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "verify/faults/plugin.hpp"

namespace ulpgate::faults {

int run_cast(const Job& job);
int run_quant(const Job& job);
int run_shuffle(const Job& job);
int plan_gemm(const Job& job, ulpgate_plan& plan);
int run_gemm(const Job& job);
int plan_mla(const Job& job, ulpgate_plan& plan);
int run_mla(const Job& job);
int run_route(const Job& job);
int plan_sort(const Job& job, ulpgate_plan& plan);
int run_sort(const Job& job);
int plan_moe(const Job& job, ulpgate_plan& plan);
int run_moe(const Job& job);

// As a GPU's approximate exp2: up to `ulps` off either way, and subnormals flushed.
inline float coarse_exp2(float x, int ulps) {
  const float value = std::exp2(x);
  if (value < 0x1p-126F) return 0;
  if (x == 0 || !std::isfinite(value)) return value;
  const uint32_t bits = bits_of(value);
  return std::bit_cast<float>(std::min(bits + (bits * 0x9E3779B1U >> 16) % (2 * ulps + 1) - ulps, 0x7F7FFFFFU));
}

inline uint16_t output_code(const Job& job, float value) {
  return job.has(Fault::kTruncatedOutput) ? static_cast<uint16_t>(bits_of(value) >> 16) : bf16_code(value);
}

// MX blocks, by the call's `rounding` and the rule that `rule_name` holds.
class Quantizer {
 public:
  Quantizer(const Job& job, const Minifloat& format, const char* rule_name);

  // Up to one block. e2m1 codes are packed. Returns the scale byte.
  uint8_t quantize(std::span<const float> values, uint8_t* codes) const;
  // All rows of a bf16 or f32 matrix.
  void quantize(const ulpgate_tensor& x, uint8_t* codes, uint8_t* scales, bool shuffles_scales) const;

 private:
  uint32_t scale_for(uint32_t amax) const;
  void pad_scales(uint8_t* scales, int64_t rows, int64_t blocks) const;

  Fault fault_;
  Minifloat format_;
  Rule rule_;
  Ties ties_;
};

inline constexpr size_t kPanel = 32;
using PanelSums = std::array<float, kPanel>;

// sums[n] += the sum over k of factors[k] * rows[k * stride + n]
void accumulate(std::span<float, kPanel> sums, std::span<const float> factors, const float* rows, size_t stride,
                Unit unit);

// One MXFP4 block as multiply() wants its operands, `stride` floats apart.
void widen_block(const Job& job, const uint8_t* codes, uint8_t scale, float* values, size_t stride = 1);

// [rows of a, columns]: each row of `a` times the rows of `b` from `first_row` on.
std::vector<float> multiply(const Job& job, std::span<const float> a, int64_t rows, const Fp4Matrix& b,
                            int64_t first_row, int64_t columns);

// The (token, slot) pairs of each expert that the mask keeps. The workspace must hold an int32 for each id.
std::vector<std::vector<int64_t>> group_pairs(const Job& job, int64_t ids);

}  // namespace ulpgate::faults
