// Arithmetic on two bf16 values in one register, and the bit moves that go with it. Subnormals are kept.
#pragma once

#include "kernels/sm90/ptx/base.cuh"

namespace ulpgate::kernels::sm90 {

constexpr u32 both_halves(u32 half) { return half * 0x10001; }

ULPGATE_DEVICE u32 mul2(u32 a, u32 b) {
  asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

ULPGATE_DEVICE u32 fma2(u32 a, u32 b, u32 c) {
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

ULPGATE_DEVICE u32 abs2(u32 a) {
  asm("abs.bf16x2 %0, %0;" : "+r"(a));
  return a;
}

// The larger or smaller magnitude, with the product of the signs. NaN wins.
ULPGATE_DEVICE u32 absmax2(u32 a, u32 b) {
  asm("max.NaN.xorsign.abs.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}
ULPGATE_DEVICE u32 absmin2(u32 a, u32 b) {
  asm("min.NaN.xorsign.abs.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

ULPGATE_DEVICE u32 absmax8(uint4 x) { return absmax2(absmax2(x.x, x.y), absmax2(x.z, x.w)); }

// Each nibble of `selector` picks a byte of b:a. Its top bit gives that byte's sign, spread over the byte.
ULPGATE_DEVICE u32 permute(u32 a, u32 b, u32 selector) {
  asm("prmt.b32 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(selector));
  return a;
}

ULPGATE_DEVICE u32 select_bits(u32 mask, u32 ones, u32 zeros) {
  asm("lop3.b32 %0, %0, %1, %2, 0xCA;" : "+r"(mask) : "r"(ones), "r"(zeros));
  return mask;
}

// One half in both places. Written so that it folds into the operand of a bf16x2 instruction.
ULPGATE_DEVICE u32 splat_low(u32 x) {
  asm("{.reg .b16 l, h; mov.b32 {l, h}, %0; mov.b32 %0, {l, l};}" : "+r"(x));
  return x;
}
ULPGATE_DEVICE u32 splat_high(u32 x) {
  asm("{.reg .b16 l, h; mov.b32 {l, h}, %0; mov.b32 %0, {h, h};}" : "+r"(x));
  return x;
}

ULPGATE_DEVICE u32 to_bf16x2(float low, float high) {
  u32 pair = 0;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

ULPGATE_DEVICE float low_value(u32 pair) { return __uint_as_float(pair << 16); }
ULPGATE_DEVICE float high_value(u32 pair) { return __uint_as_float(pair & 0xFFFF0000); }

}  // namespace ulpgate::kernels::sm90
