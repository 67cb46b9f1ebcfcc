// Matrix instructions: D = A * B + C. They ignore EXEC, so the whole wave must call them.
//
// With M the tile's size, lane l has i = l % M and g = l / M. It holds a part of row i of A, and of column i of B.
// Element r of its sums is D[4g + r][i] for M = 16, and D[8 (r / 4) + 4g + r % 4][i] for M = 32.
#pragma once

#include "kernels/gfx950/isa/base.hpp"

namespace ulpgate::kernels::gfx950 {

enum class MatrixFormat : u8 { kE4m3 = 0, kE5m2 = 1, kE2m1 = 4 };

// In each byte, the scale that stands for 1. Two constant scales of 0 would select the unscaled instruction.
inline constexpr u32 kUnitScales = 0x7F7F7F7F;

// clang moves a scaled MFMA, with all that feeds it, into a divergent branch that alone uses its result.
// Call this on each accumulator after the last product and before any such branch.
template <class Sums>
ULPGATE_DEVICE void settle(Sums& sums) {
#ifdef __HIP_DEVICE_COMPILE__
  asm volatile("" : "+v"(sums));
#else
  static_cast<void>(sums);
#endif
}

// An fp4 operand fills four of the eight registers.
ULPGATE_DEVICE u32x8 fp4_operand(u32x4 codes) {
  return __builtin_shufflevector(codes, codes, 0, 1, 2, 3, -1, -1, -1, -1);
}

// 16 by 16 by 128. Byte kByteA of `scale_a` scales block g of the lane's row, and likewise for B.
// An fp4 lane holds exactly that block. An fp8 lane does not: its byte e is k = 16g + e % 16 + 64 (e / 16).
template <MatrixFormat kA, MatrixFormat kB, int kByteA = 0, int kByteB = 0>
ULPGATE_DEVICE f32x4 mfma_scaled(u32x8 a, u32 scale_a, u32x8 b, u32 scale_b, f32x4 sums) {
  return __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(bits_as<Vector<int, 8>>(a), bits_as<Vector<int, 8>>(b), sums,
                                                          static_cast<int>(kA), static_cast<int>(kB), kByteA, scale_a,
                                                          kByteB, scale_b);
}

// 32 by 32 by 64. Byte e of an fp8 lane is k = 16g + e % 16 + 32 (e / 16).
template <MatrixFormat kA, MatrixFormat kB, int kByteA = 0, int kByteB = 0>
ULPGATE_DEVICE f32x16 mfma_scaled(u32x8 a, u32 scale_a, u32x8 b, u32 scale_b, f32x16 sums) {
  return __builtin_amdgcn_mfma_scale_f32_32x32x64_f8f6f4(bits_as<Vector<int, 8>>(a), bits_as<Vector<int, 8>>(b), sums,
                                                         static_cast<int>(kA), static_cast<int>(kB), kByteA, scale_a,
                                                         kByteB, scale_b);
}

template <int kByteA = 0, int kByteB = 0, class Sums>
ULPGATE_DEVICE Sums mfma_fp4(u32x4 a, u32 scale_a, u32x4 b, u32 scale_b, Sums sums) {
  return mfma_scaled<MatrixFormat::kE2m1, MatrixFormat::kE2m1, kByteA, kByteB>(fp4_operand(a), scale_a, fp4_operand(b),
                                                                               scale_b, sums);
}

// 16 by 16 by 32, and 32 by 32 by 16. A lane holds k = 8g to 8g + 7.
ULPGATE_DEVICE f32x4 mfma_bf16(u32x4 a, u32x4 b, f32x4 sums) {
  return __builtin_amdgcn_mfma_f32_16x16x32_bf16(bits_as<Vector<__bf16, 8>>(a), bits_as<Vector<__bf16, 8>>(b), sums, 0,
                                                 0, 0);
}
ULPGATE_DEVICE f32x16 mfma_bf16(u32x4 a, u32x4 b, f32x16 sums) {
  return __builtin_amdgcn_mfma_f32_32x32x16_bf16(bits_as<Vector<__bf16, 8>>(a), bits_as<Vector<__bf16, 8>>(b), sums, 0,
                                                 0, 0);
}

// 16 by 16 by 32 on e4m3, in the same order. It is no faster than bf16.
ULPGATE_DEVICE f32x4 mfma_e4m3(u32x2 a, u32x2 b, f32x4 sums) {
  return __builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8(bits_as<int64_t>(a), bits_as<int64_t>(b), sums, 0, 0, 0);
}

}  // namespace ulpgate::kernels::gfx950
