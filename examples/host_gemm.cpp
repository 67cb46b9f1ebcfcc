// A plug-in for `--device host`: the contest's GEMM in plain C++. It needs nothing but the one header.
//
//   g++ -std=c++20 -O2 -shared -fPIC -I kernels/include examples/host_gemm.cpp -o my_gemm.so
//   build/ulpgate gate --kernel my_gemm.so
//
// With -DSTRIDE_SCALES_BY_K it is its own faulty twin. That fault passes every shape of the contest.
#include <ulpgate/kernel.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

namespace {

constexpr int64_t kBlock = 32;
constexpr std::array<float, 16> kFp4{0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0F, -0.5, -1, -1.5, -2, -3, -4, -6};

float scale_value(int byte) { return byte == 255 ? NAN : std::ldexp(1.0F, byte - 127); }

uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7FC0 : static_cast<uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

// One block of bf16 to the values that its MXFP4 form stands for: scale rule `even`, ties to even.
void quantize_block(const uint16_t* block, float* values) {
  int amax = 0;
  for (int i = 0; i < kBlock; ++i) amax = std::max(amax, block[i] & 0x7FFF);
  const float scale = scale_value(amax >= 0x7F80 ? 255 : std::max(((amax + 0x20) >> 7) - 2, 0));
  for (int i = 0; i < kBlock; ++i) {
    const float x = std::bit_cast<float>(uint32_t{block[i]} << 16) / scale;
    const float step = std::abs(x) < 2 ? 0.5F : std::min(std::floor(std::abs(x) / 2), 2.0F);
    values[i] = std::nearbyint(x / step) * step * scale;
  }
}

// One row of weights, from the layouts weight_16x16 and scale_e8m0.
void decode_weights(const ulpgate_tensor& codes, const ulpgate_tensor& scales, int64_t row, int64_t k, float* values) {
#ifdef STRIDE_SCALES_BY_K
  const int64_t group_bytes = k;  // wrong unless K is a multiple of 256: the scales' columns are padded to 8
#else
  const int64_t group_bytes = 32 * scales.shape[1];
#endif
  const auto* row_codes = static_cast<const uint8_t*>(codes.data) + row / 16 * 8 * k + row % 16 * 16;
  const auto* row_scales =
      static_cast<const uint8_t*>(scales.data) + row / 32 * group_bytes + row % 16 * 4 + row % 32 / 16;
  for (int64_t block = 0; block < k / kBlock; ++block) {
    const float scale = scale_value(row_scales[block / 8 * 256 + block % 4 * 64 + block % 8 / 4 * 2]);
    for (int64_t j = 0; j < kBlock / 2; ++j) {
      const uint8_t pair = row_codes[block * 256 + j];
      values[block * kBlock + 2 * j] = kFp4[pair & 15] * scale;
      values[block * kBlock + 2 * j + 1] = kFp4[pair >> 4] * scale;
    }
  }
}

// Any order is allowed; this one vectorizes.
float dot(const float* a, const float* b, int64_t k) {
  std::array<float, kBlock> sums{};
  for (int64_t first = 0; first < k; first += kBlock) {
    for (int64_t i = 0; i < kBlock; ++i) sums[i] += a[first + i] * b[first + i];
  }
  float total = 0;
  for (const float sum : sums) total += sum;
  return total;
}

// The workspace holds all of A and one row of weights, as f32.
int plan(const ulpgate_call* call, ulpgate_plan* plan) {
  plan->workspace_bytes = (ulpgate_integer(call, "m") + 1) * ulpgate_integer(call, "k") * sizeof(float);
  return 0;
}

int run(const ulpgate_call* call) {
  const int64_t m = ulpgate_integer(call, "m");
  const int64_t n = ulpgate_integer(call, "n");
  const int64_t k = ulpgate_integer(call, "k");
  const ulpgate_tensor& a = *ulpgate_find_tensor(call, "a");
  const ulpgate_tensor& codes = *ulpgate_find_tensor(call, "b_shuffled");
  const ulpgate_tensor& scales = *ulpgate_find_tensor(call, "b_scale_shuffled");
  const ulpgate_tensor& c = *ulpgate_find_tensor(call, "c");
  auto* activations = static_cast<float*>(call->workspace);
  float* weights = activations + m * k;

  for (int64_t i = 0; i < m; ++i) {
    for (int64_t first = 0; first < k; first += kBlock) {
      quantize_block(static_cast<const uint16_t*>(a.data) + i * a.strides[0] + first, activations + i * k + first);
    }
  }
  for (int64_t j = 0; j < n; ++j) {
    decode_weights(codes, scales, j, k, weights);
    for (int64_t i = 0; i < m; ++i) {
      static_cast<uint16_t*>(c.data)[i * c.strides[0] + j] = to_bf16(dot(activations + i * k, weights, k));
    }
  }
  return 0;
}

constexpr ulpgate_kernel kKernel{
    .interface_version = ULPGATE_INTERFACE_VERSION,
#ifdef STRIDE_SCALES_BY_K
    .name = "host_gemm_faulty",
#else
    .name = "host_gemm",
#endif
    .op = "gemm",
    .target = "host",
    .profile = "f32",
    .domain = "variant == preshuffled && rule == even",
    .assumptions = 0,
    .flags = ULPGATE_DETERMINISTIC,
    .configs = nullptr,
    .config_count = 0,
    .plan = plan,
    .prepare = nullptr,
    .run = run,
};

}  // namespace

const ulpgate_kernel* ulpgate_kernels(size_t index) { return index == 0 ? &kKernel : nullptr; }
