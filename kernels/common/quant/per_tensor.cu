// Per-tensor fp8 in two passes: each thread block's largest magnitude into the workspace, then the codes.
// Neither needs a cleared workspace or an atomic.
#include <algorithm>

#include "kernels/common/launch.hpp"
#include "kernels/common/quant/encode.cuh"

namespace ulpgate::kernels {
namespace {

constexpr u32 kThreads = 256;
constexpr u32 kRounds = 4;  // octets that a thread has in flight
constexpr u32 kMostMaxima = kQuantTensorWorkspaceBytes / sizeof(u32);

struct TensorProblem {
  const u8* x;
  u8* q;
  float* scale;
  u32* maxima;  // as f32 bits, one for each thread block of the first pass
  u32 maxima_count;
  u32 k;
  u32 row_octets;
  Divider by_row_octets;
  u64 total_octets;
  u64 x_stride_bytes;
  CodeFormat format;
  bool divides_in_f32;
  CodeTraits traits;
};

// The octets that one thread takes of tile number `tile`.
struct Share {
  Octet<false> x[kRounds];
  u64 element[kRounds];  // the first of each, counted in q
  int count[kRounds];

  ULPGATE_DEVICE Share(const TensorProblem& p, u64 tile) {
    ULPGATE_UNROLL for (u32 i = 0; i < kRounds; ++i) {
      const u64 octet = (tile * kRounds + i) * kThreads + threadIdx.x;
      const u64 row = p.by_row_octets.quotient(octet);
      const u64 column = (octet - row * p.row_octets) * 8;
      element[i] = row * p.k + column;
      count[i] = octet < p.total_octets ? static_cast<int>(p.k - column) : 0;
      x[i].load(p.x + row * p.x_stride_bytes + column * 2, count[i]);
    }
  }
};

ULPGATE_DEVICE u32 block_maximum(u32 value) {
  __shared__ u32 of_wave[kThreads / kWaveLanes];
  const u32 in_wave = wave_max(value);
  if (threadIdx.x % kWaveLanes == 0) of_wave[threadIdx.x / kWaveLanes] = in_wave;
  __syncthreads();
  return wave_max(of_wave[threadIdx.x % (kThreads / kWaveLanes)]);
}

ULPGATE_DEVICE bool has_tile(const TensorProblem& p, u64 tile) { return tile * kRounds * kThreads < p.total_octets; }

__global__ void __launch_bounds__(kThreads) find_maxima(const ULPGATE_GRID_CONSTANT TensorProblem p) {
  u32 amax = 0;
  for (u64 tile = blockIdx.x; has_tile(p, tile); tile += gridDim.x) {
    const Share share(p, tile);
    ULPGATE_UNROLL for (const Octet<false>& octet : share.x) amax = max(amax, octet.amax());
  }
  amax = block_maximum(amax);
  if (threadIdx.x == 0) p.maxima[blockIdx.x] = amax;
}

ULPGATE_DEVICE float through_bf16(float value) { return low_value(to_bf16x2(value, 0)); }

__global__ void __launch_bounds__(kThreads) quantize_tensor(const ULPGATE_GRID_CONSTANT TensorProblem p) {
  constexpr u32 kLeastAmax = 0x2B8D0000;  // bf16(1e-12)
  u32 amax = p.divides_in_f32 ? 0 : kLeastAmax;
  for (u32 i = threadIdx.x; i < p.maxima_count; i += kThreads) amax = max(amax, p.maxima[i]);
  const auto divide = [&](float a, float b) {
    return p.divides_in_f32 ? __fdiv_rn(a, b) : through_bf16(__fdiv_rn(a, b));
  };
  const float scale = divide(__uint_as_float(block_maximum(amax)), __uint_as_float(p.traits.largest_f32));
  if (blockIdx.x == 0 && threadIdx.x == 0) *p.scale = scale;

  // The f32 form does not saturate, but only a subnormal scale is coarse enough to let a quotient overflow.
  const bool can_convert = (p.format == CodeFormat::kE4m3fn || p.format == CodeFormat::kE5m2) && scale >= 0x1p-126F;
  const u32 overflow_code = p.divides_in_f32 ? p.traits.overflow_code : p.traits.largest_code;
  for (u64 tile = blockIdx.x; has_tile(p, tile); tile += gridDim.x) {
    const Share share(p, tile);
    ULPGATE_UNROLL for (u32 i = 0; i < kRounds; ++i) {
      float quotients[8];
      ULPGATE_UNROLL for (int j = 0; j < 8; ++j) quotients[j] = divide(share.x[i][j], scale);
      const auto value = [&](int j) { return quotients[j]; };
      const uint2 codes = can_convert ? convert_to_fp8(value, p.format == CodeFormat::kE5m2)
                                      : encode_bytes(value, p.traits, Ties::kEven, overflow_code);
      store_bytes<8>(p.q + share.element[i], codes, share.count[i]);
    }
  }
}

}  // namespace

int launch_quant_tensor(const QuantArguments& arguments, void* stream) {
  const auto row_octets = static_cast<u32>(ceil_div<int64_t>(arguments.k, 8));
  const u64 total_octets = arguments.m * row_octets;
  // An empty tensor still has a scale.
  const auto grid = static_cast<u32>(std::clamp<u64>(ceil_div<u64>(total_octets, kRounds * kThreads), 1, kMostMaxima));
  const TensorProblem problem{.x = static_cast<const u8*>(arguments.x),
                              .q = static_cast<u8*>(arguments.q),
                              .scale = static_cast<float*>(arguments.scale),
                              .maxima = static_cast<u32*>(arguments.workspace),
                              .maxima_count = grid,
                              .k = static_cast<u32>(arguments.k),
                              .row_octets = row_octets,
                              .by_row_octets = Divider(row_octets),
                              .total_octets = total_octets,
                              .x_stride_bytes = static_cast<u64>(arguments.x_stride) * 2,
                              .format = arguments.format,
                              .divides_in_f32 = arguments.divides_in_f32,
                              .traits = traits_of(arguments.format)};
  find_maxima<<<grid, kThreads, 0, static_cast<Stream>(stream)>>>(problem);
  quantize_tensor<<<grid, kThreads, 0, static_cast<Stream>(stream)>>>(problem);
  return launch_status();
}

}  // namespace ulpgate::kernels
