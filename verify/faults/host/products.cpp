// Dot products as different units add them, and gemm.
#include "verify/faults/host/kernels.hpp"

namespace ulpgate::faults {
namespace {

// A scaled unit takes scales that would overflow f32, so its operands are kept at a quarter of their worth.
constexpr float kScaledFp4Factor = 0.25F;

double binade_of(double value) { return std::bit_cast<double>(std::bit_cast<uint64_t>(value) & 0x7FF0000000000000); }
float cut_to_f32(double value) {
  return static_cast<float>(std::bit_cast<double>(std::bit_cast<uint64_t>(value) >> 29 << 29));
}

// Takes every `step`th product from `first`, and stops at either end.
PanelSums chain(PanelSums sums, std::span<const float> factors, const float* rows, size_t stride, size_t first,
                size_t step) {
  for (size_t k = first; k < factors.size(); k += step) {
    for (size_t n = 0; n < kPanel; ++n) sums[n] += factors[k] * rows[k * stride + n];
  }
  return sums;
}

PanelSums interleaved(PanelSums sums, std::span<const float> factors, const float* rows, size_t stride) {
  std::array<PanelSums, 4> chains{sums};
  for (size_t i = 0; i < chains.size(); ++i) chains[i] = chain(chains[i], factors, rows, stride, i, chains.size());
  for (size_t n = 0; n < kPanel; ++n) sums[n] = (chains[0][n] + chains[1][n]) + (chains[2][n] + chains[3][n]);
  return sums;
}

PanelSums truncating(PanelSums sums, std::span<const float> factors, const float* rows, size_t stride) {
  for (size_t k = 0; k < factors.size(); ++k) {
    for (size_t n = 0; n < kPanel; ++n) {
      const double sum = sums[n] + double{factors[k]} * rows[k * stride + n];
      sums[n] = cut_to_f32(std::abs(sum) < 0x1p-126 ? 0 : sum);
    }
  }
  return sums;
}

// Each step aligns its products to the largest, keeps `kBits` bits below it, and adds them exactly.
template <Unit kUnit, size_t kStep, int kBits>
PanelSums in_steps(PanelSums sums, std::span<const float> factors, const float* rows, size_t stride) {
  constexpr bool kAlignsAccumulator = kUnit == Unit::kHopper;
  constexpr double kGain = kUnit == Unit::kScaledFp4 ? 1 / (kScaledFp4Factor * kScaledFp4Factor) : 1;
  for (size_t first = 0; first < factors.size(); first += kStep) {
    const size_t end = std::min(first + kStep, factors.size());
    std::array<double, kPanel> units{};
    std::array<double, kPanel> totals{};
    for (size_t n = 0; n < kPanel; ++n) units[n] = kAlignsAccumulator ? std::abs(sums[n]) : 0;
    for (size_t k = first; k < end; ++k) {
      const double factor = kUnit == Unit::kScaledFp4 ? binade_of(factors[k]) : factors[k];
      for (size_t n = 0; n < kPanel; ++n) units[n] = std::max(units[n], std::abs(factor * rows[k * stride + n]));
    }
    for (size_t n = 0; n < kPanel; ++n) {
      units[n] = two_to(kBits) / std::clamp(binade_of(units[n]), 0x1p-500, 0x1p500);
      totals[n] = kAlignsAccumulator ? std::trunc(sums[n] * units[n]) : 0;
    }
    for (size_t k = first; k < end; ++k) {
      const double factor = factors[k];
      for (size_t n = 0; n < kPanel; ++n) totals[n] += std::trunc(factor * rows[k * stride + n] * units[n]);
    }
    for (size_t n = 0; n < kPanel; ++n) {
      const double total = kGain * totals[n] / units[n];
      sums[n] = kAlignsAccumulator ? cut_to_f32(total) : static_cast<float>(sums[n] + total);
    }
  }
  return sums;
}

PanelSums accumulated(const PanelSums& sums, std::span<const float> factors, const float* rows, size_t stride,
                      Unit unit) {
  switch (unit) {
    case Unit::kForward:
      return chain(sums, factors, rows, stride, 0, 1);
    case Unit::kBackward:
      return chain(sums, factors, rows, stride, factors.size() - 1, -1);
    case Unit::kInterleaved:
      return interleaved(sums, factors, rows, stride);
    case Unit::kTruncating:
      return truncating(sums, factors, rows, stride);
    case Unit::kHopper:
      return in_steps<Unit::kHopper, 16, 25>(sums, factors, rows, stride);
    case Unit::kCdnaBf16:
      return in_steps<Unit::kCdnaBf16, 8, 24>(sums, factors, rows, stride);
    case Unit::kFp8:
      return in_steps<Unit::kFp8, 128, 13>(sums, factors, rows, stride);
    case Unit::kScaledFp4:
      break;
  }
  return in_steps<Unit::kScaledFp4, 128, 13>(sums, factors, rows, stride);
}

// [depth, kPanel]: `count` rows of `b`, transposed.
void widen_panel(const Job& job, const Fp4Matrix& b, int64_t first_row, int64_t count, int64_t slice_blocks,
                 float* panel) {
  for (int64_t block = 0; block < b.blocks; ++block) {
    const int64_t slice_start = block / slice_blocks * slice_blocks;
    const int64_t of_codes = job.has(Fault::kSliceOffsetInElements) ? block + slice_start : block;
    const int64_t of_scale = job.has(Fault::kSliceScalesFromStart) ? block - slice_start : block;
    for (int64_t n = 0; n < count; ++n) {
      widen_block(job, b.block_codes(first_row + n, of_codes), b.scale(first_row + n, of_scale),
                  panel + block * kBlock * kPanel + n, kPanel);
    }
  }
}

PanelSums multiply_slices(const Job& job, std::span<const float> row, const float* panel, size_t slice) {
  PanelSums total{};
  for (size_t first = 0; first < row.size(); first += slice) {
    if (job.has(Fault::kSliceLost) && first == 2 * slice) continue;
    const size_t end = std::min(first + slice, row.size());
    const size_t run = job.has(Fault::kF16Overflow) ? kBlock : slice;
    PanelSums sums{};
    for (size_t k = first; k < end; k += run) {
      accumulate(sums, row.subspan(k, std::min(run, end - k)), panel + k * kPanel, kPanel, job.method.unit);
      if (!job.has(Fault::kF16Overflow)) continue;
      for (float& sum : sums) sum *= std::abs(sum) >= 65520 ? kInfinity : 1;
    }
    const bool is_rounded = job.has(Fault::kBf16Slices) && slice < row.size();
    for (size_t n = 0; n < kPanel; ++n) total[n] += is_rounded ? in_bf16(sums[n]) : sums[n];
  }
  return total;
}

// A as [m, k] floats. Where it is quantized, its codes and shuffled scales pass through the workspace.
std::vector<float> widen_activations(const Job& job) {
  const int64_t m = job.size("m");
  const int64_t k = job.size("k");
  const int64_t blocks = k / kBlock;
  const ulpgate_tensor& a = job.call->tensors[0];
  std::vector<float> values(m * k);
  if (job.is("variant", "a16w4")) {
    for (int64_t i = 0; i < m; ++i) {
      const uint16_t* row = static_cast<const uint16_t*>(a.data) + i * a.strides[0];
      std::transform(row, row + k, values.begin() + i * k, bf16_value);
    }
    return values;
  }
  const bool is_given = job.is("variant", "a4w4");
  auto* codes = static_cast<uint8_t*>(is_given ? a.data : job.call->workspace);
  uint8_t* scales = is_given ? job.data<uint8_t>("a_scale") : codes + m * k / 2;
  if (!is_given) Quantizer(job, kE2m1, "rule").quantize(a, codes, scales, /*shuffles_scales=*/true);
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t block = 0; block < blocks; ++block) {
      widen_block(job, codes + i * (is_given ? a.strides[0] : k / 2) + block * 16,
                  scales[is_given ? i * blocks + block : shuffled_scale_at(i, block, padded(blocks, 8))],
                  &values[i * k + block * kBlock]);
    }
  }
  return values;
}

// Tiles go out in groups of 8 tile rows, column by column, as they do on a GPU for the sake of its cache.
void store_tiles(const Job& job, const std::vector<float>& sums, int64_t m, int64_t n) {
  constexpr int64_t kTile = 128;
  constexpr int64_t kGroup = 8;
  const ulpgate_tensor& c = job.call->tensors[job.call->tensor_count - 1];
  const int64_t down = tiles_of(m, kTile);
  const int64_t across = tiles_of(n, kTile);
  for (int64_t tile = 0; tile < down * across; ++tile) {
    const int64_t top = tile / (kGroup * across) * kGroup;
    const int64_t height = std::min(kGroup, job.has(Fault::kTilesDropped) ? down : down - top);
    const int64_t first_row = (top + (tile - top * across) % height) * kTile;
    const int64_t first_column = (tile - top * across) / height * kTile;
    for (int64_t i = first_row; i < std::min(first_row + kTile, m); ++i) {
      for (int64_t j = first_column; j < std::min(first_column + kTile, n); ++j) {
        if (c.format == ULPGATE_F32) {
          static_cast<float*>(c.data)[i * c.strides[0] + j] = sums[i * n + j];
        } else {
          static_cast<uint16_t*>(c.data)[i * c.strides[0] + j] = output_code(job, sums[i * n + j]);
        }
      }
    }
  }
}

}  // namespace

void accumulate(std::span<float, kPanel> sums, std::span<const float> factors, const float* rows, size_t stride,
                Unit unit) {
  PanelSums held{};
  std::ranges::copy(sums, held.begin());
  std::ranges::copy(accumulated(held, factors, rows, stride, unit), sums.begin());
}

void widen_block(const Job& job, const uint8_t* codes, uint8_t scale, float* values, size_t stride) {
  float factor =
      job.has(Fault::kScaleEndsMisdecoded) ? std::bit_cast<float>(uint32_t{scale} << 23) : scale_value(scale);
  if (job.method.unit == Unit::kScaledFp4) factor *= kScaledFp4Factor;
  std::array<float, 16> scaled{};
  for (uint32_t code = 0; code < scaled.size(); ++code) scaled[code] = factor * fp4_value(code);
  for (size_t i = 0; i < kBlock / 2; ++i) {
    values[2 * i * stride] = scaled[codes[i] & 15];
    values[(2 * i + 1) * stride] = scaled[codes[i] >> 4];
  }
}

std::vector<float> multiply(const Job& job, std::span<const float> a, int64_t rows, const Fp4Matrix& b,
                            int64_t first_row, int64_t columns) {
  const int64_t k = b.blocks * kBlock;
  const int64_t slice = padded(tiles_of(k, job.method.splits), job.method.tile);
  int64_t depth = job.has(Fault::kDepthTailDropped) && k > 256 ? k / 256 * 256 : k;
  if (job.has(Fault::kDepthCapped)) depth = std::min<int64_t>(k, 1 << 15);
  const int64_t scales_read = job.has(Fault::kTailScalesOverread) ? padded(b.blocks, 4) : b.blocks;
  std::vector<float> sums(rows * columns);
  std::vector<float> panel(k * kPanel);
  for (int64_t first = 0; first < columns && rows > 0; first += kPanel) {
    const int64_t count = std::min<int64_t>(kPanel, columns - first);
    widen_panel(job, b, first_row + first, count, slice / kBlock, panel.data());
    for (int64_t i = 0; i < rows; ++i) {
      PanelSums total = multiply_slices(job, a.subspan(i * k, depth), panel.data(), slice);
      for (int64_t block = b.blocks; block < scales_read; ++block) {
        for (int64_t n = 0; n < count; ++n) total[n] += 0 * scale_value(b.scale(first_row + first + n, block));
      }
      std::copy_n(total.begin(), count, &sums[i * columns + first]);
    }
  }
  return sums;
}

int plan_gemm(const Job& job, ulpgate_plan& plan) {
  const int64_t m = job.size("m");
  plan.workspace_bytes = m * job.size("k") / 2 + padded(m, 256) * padded(job.size("k") / kBlock, 8);
  return 0;
}

int run_gemm(const Job& job) {
  const int64_t m = job.size("m");
  const int64_t n = job.size("n");
  store_tiles(job, multiply(job, widen_activations(job), m, job.weights("b", job.size("k")), 0, n), m, n);
  return 0;
}

}  // namespace ulpgate::faults
