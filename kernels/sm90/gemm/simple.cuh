// The GEMM as its formula, in f64: one warp for one output. It is right for every value and every alignment.
// The fast kernels call it for the outputs that their bf16 operands cannot hold.
#pragma once

#include "kernels/sm90/gemm/planner.hpp"
#include "kernels/sm90/gemm/problem.cuh"
#include "kernels/sm90/ptx/bf16x2.cuh"

namespace ulpgate::kernels::sm90 {

ULPGATE_DEVICE double scale_value(u32 byte) {
  return __hiloint2double(byte == 255 ? 0x7FF80000 : static_cast<int>(byte + 1023 - 127) << 20, 0);
}

// Element `index` of an MX block's 16 bytes.
ULPGATE_DEVICE float fp4_value(const u8* codes, u32 index) {
  constexpr u32 kHalves = 0xC8643210;  // twice the value of each magnitude, a nibble each
  const u32 code = codes[index / 2] >> index % 2 * 4;
  return static_cast<float>(kHalves >> code % 8 * 4 & 15) * ((code & 8) != 0 ? -0.5F : 0.5F);
}

// `scaled` is a value over its block's scale. Ties go to the even code.
ULPGATE_DEVICE double nearest_fp4(double scaled) {
  const double size = fabs(scaled);
  if (size < 2) return rint(scaled * 2) / 2;
  if (size < 4) return rint(scaled);
  return copysign(size <= 5 ? 4.0 : 6.0, scaled);
}

template <GemmVariant kVariant>
ULPGATE_DEVICE double block_product(const Problem& p, u32 token, u32 row, u32 block) {
  const u8* a = p.a + token * p.a_stride_bytes + block * (kVariant == kA4w4 ? 16 : 64);
  const auto* values = reinterpret_cast<const u16*>(a);
  u32 a_scale = kVariant == kA4w4 ? p.a_scale[u64{token} * p.blocks + block] : 127;
  if constexpr (quantizes_a(kVariant)) {
    u32 amax = 0;
#pragma unroll 1
    for (u32 i = 0; i < 32; ++i) amax = max(amax, values[i] & 0x7FFFU);
    a_scale = p.rounding.scale_byte(amax << 16);
  }
  const u8* b = weight_codes<kVariant>(p, row, block);
  double sum = 0;
#pragma unroll 1
  for (u32 i = 0; i < 32; ++i) {
    double value = kVariant == kA4w4 ? fp4_value(a, i) : low_value(values[i]);
    if (quantizes_a(kVariant)) value = nearest_fp4(value * scale_value(254 - min(a_scale, 254U)));
    sum += value * fp4_value(b, i);
  }
  return sum * scale_value(a_scale) * scale_value(*weight_scale<kVariant>(p, row, block));
}

// A whole warp calls it with one (token, row), and every lane gets the sum.
template <GemmVariant kVariant>
ULPGATE_DEVICE float exact_sum(const Problem& p, u32 token, u32 row) {
  double sum = 0;
#pragma unroll 1
  for (u32 block = threadIdx.x % 32; block < p.blocks; block += 32)
    sum += block_product<kVariant>(p, token, row, block);
#pragma unroll 1
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(kAllLanes, sum, distance);
  return static_cast<float>(sum);
}

ULPGATE_DEVICE u8* output_at(const Problem& p, u32 token, u32 row) {
  return p.c + token * p.c_stride_bytes + u64{row} * (p.c_is_f32 != 0 ? 4 : 2);
}

ULPGATE_DEVICE void store_output(const Problem& p, u32 token, u32 row, float value) {
  if (p.c_is_f32 != 0) {
    *reinterpret_cast<float*>(output_at(p, token, row)) = value;
  } else {
    *reinterpret_cast<u16*>(output_at(p, token, row)) = static_cast<u16>(to_bf16x2(value, 0));
  }
}

template <GemmVariant kVariant>
__global__ void __launch_bounds__(kSimpleRows * 32) simple_gemm(const __grid_constant__ Problem p) {
  const u32 row = blockIdx.x * kSimpleRows + threadIdx.x / 32;
  if (row >= p.n) return;
  const float sum = exact_sum<kVariant>(p, blockIdx.y, row);
  if (threadIdx.x % 32 == 0) store_output(p, blockIdx.y, row, sum);
}

}  // namespace ulpgate::kernels::sm90
