// Kernels for instruction_test.cpp: single instructions that have no counterpart on the host. One wave runs each, and
// lane l's registers are the 64 dwords from in[64 l] and from out[64 l].
#include "sim/tests/kernel_support.hpp"

namespace {

template <class T>
DEVICE T get(const uint32_t* in, int dword) {
  T value;
  __builtin_memcpy(&value, in + (workgroup() * 64 + item()) * 64 + dword, sizeof value);
  return value;
}

struct Out {
  uint32_t* next;

  DEVICE explicit Out(uint32_t* out) : next(out + (workgroup() * 64 + item()) * 64) {}
  template <class T>
  DEVICE void operator()(T value) {
    __builtin_memcpy(next, &value, sizeof value);
    constexpr int kDwords = sizeof value / 4;
    next += kDwords;
  }
};

using Ints = Vector<int, 8>;
using Floats4 = Vector<float, 4>;
using Floats16 = Vector<float, 16>;

template <int... kControls>
DEVICE void dpp(Out& put, uint32_t value) {
  (put(__builtin_amdgcn_update_dpp(999U, value, kControls, 15, 15, false)), ...);
}

}  // namespace

// A is in dwords 0-7, B in 8-15, C in 16-31, and the scales in bytes 1 of dword 32 and 2 of dword 33.
#define MATRIX(name, Operand, Sums)                                                                          \
  extern "C" KERNEL void name(uint32_t* out, const uint32_t* in) {                                           \
    Out{out}(__builtin_amdgcn_##name(get<Operand>(in, 0), get<Operand>(in, 8), get<Sums>(in, 16), 0, 0, 0)); \
  }
#define SCALED_MATRIX(shape, Sums, a, b)                                                                             \
  extern "C" KERNEL void scaled_##shape##_##a##_##b(uint32_t* out, const uint32_t* in) {                             \
    Out{out}(__builtin_amdgcn_mfma_scale_f32_##shape##_f8f6f4(get<Ints>(in, 0), get<Ints>(in, 8), get<Sums>(in, 16), \
                                                              a, b, 1, get<int>(in, 32), 2, get<int>(in, 33)));      \
  }

using Bf16s = Vector<__bf16, 8>;
using Halves = Vector<_Float16, 4>;
using Ints4 = Vector<int, 4>;
MATRIX(mfma_f32_16x16x32_bf16, Bf16s, Floats4)
MATRIX(mfma_f32_32x32x16_bf16, Bf16s, Floats16)
MATRIX(mfma_f32_32x32x8f16, Halves, Floats16)
MATRIX(mfma_f32_16x16x32_fp8_bf8, long, Floats4)
MATRIX(mfma_f32_16x16x4f32, float, Floats4)
MATRIX(mfma_i32_16x16x64_i8, Ints4, Ints4)
SCALED_MATRIX(16x16x128, Floats4, 4, 4)
SCALED_MATRIX(16x16x128, Floats4, 0, 4)
SCALED_MATRIX(16x16x128, Floats4, 2, 3)
SCALED_MATRIX(32x32x64, Floats16, 4, 1)
SCALED_MATRIX(32x32x64, Floats16, 0, 0)

extern "C" {

// Two f32, a scale, and bits to keep.
KERNEL void narrows(uint32_t* out, const uint32_t* in) {
  const auto x = get<float>(in, 0), y = get<float>(in, 1), scale = get<float>(in, 2);
  const auto old = get<Vector<short, 2>>(in, 3);
  const auto pair = __builtin_convertvector(get<Vector<float, 2>>(in, 0), Vector<__bf16, 2>);
  Out put(out);
  put(__builtin_bit_cast(uint32_t, pair));
  put(__builtin_amdgcn_cvt_scalef32_pk_fp4_f32(get<uint32_t>(in, 3), x, y, scale, 2));
  put(__builtin_amdgcn_cvt_scalef32_pk_fp4_bf16(get<uint32_t>(in, 3), pair, scale, 1));
  put(__builtin_amdgcn_cvt_scalef32_pk_fp8_f32(old, x, y, scale, true));
  put(__builtin_amdgcn_cvt_scalef32_pk_fp8_bf16(old, pair, scale, true));
  put(__builtin_amdgcn_cvt_scalef32_pk_bf8_f32(old, x, y, scale, false));
  put(__builtin_amdgcn_cvt_pk_fp8_f32(x, y, get<int>(in, 3), true));
}

// Codes, and a scale.
KERNEL void widens(uint32_t* out, const uint32_t* in) {
  const auto codes = get<uint32_t>(in, 0);
  const auto scale = get<float>(in, 1);
  Out put(out);
  put(__builtin_amdgcn_cvt_scalef32_pk_f32_fp4(codes, scale, 1));
  put(__builtin_amdgcn_cvt_scalef32_pk_f32_fp8(codes, scale, true));
  put(__builtin_amdgcn_cvt_scalef32_f32_bf8(codes, scale, 2));
  put(__builtin_amdgcn_cvt_scalef32_f32_fp8(codes, scale, 1));
  put(__builtin_amdgcn_cvt_pk_f32_bf8(codes, true));
  put(__builtin_amdgcn_cvt_f32_fp8(codes, 3));
  put(__builtin_bit_cast(uint32_t, __builtin_amdgcn_cvt_scalef32_pk_bf16_fp4(codes, scale, 2)));
  put(__builtin_bit_cast(uint32_t, __builtin_amdgcn_cvt_scalef32_pk_bf16_fp8(codes, scale, true)));
}

KERNEL void moves_lanes(uint32_t* out, const uint32_t* /*in*/) {
  const uint32_t lane = item(), other = 100 + lane;
  Out put(out);
  dpp<0xB1, 0x102, 0x113, 0x125, 0x130, 0x138, 0x140, 0x141, 0x157>(put, lane);
  put(__builtin_amdgcn_update_dpp(999U, lane, 0x142, 0xA, 15, false));
  put(__builtin_amdgcn_update_dpp(999U, lane, 0x143, 0xC, 0x5, false));
  put(__builtin_amdgcn_update_dpp(999U, other, 0x111, 15, 15, true));
  put(__builtin_amdgcn_permlane16_swap(lane, other, false, false));
  put(__builtin_amdgcn_permlane32_swap(lane, other, false, false));
  put(__builtin_amdgcn_ds_bpermute(4 * (lane * 5 + 3), lane));
  put(__builtin_amdgcn_ds_permute(4 * (lane + 9), lane));
  put(__builtin_amdgcn_ds_swizzle(lane, 0x1F | 6 << 10));
  put(__builtin_amdgcn_readlane(other, 41));
  const uint64_t thirds = __builtin_amdgcn_ballot_w64(lane % 3 == 0);
  put(__builtin_amdgcn_mbcnt_hi(thirds >> 32, __builtin_amdgcn_mbcnt_lo(thirds, 0)));
}

// Each lane fetches the 8 bytes of its own dwords 0 and 1.
KERNEL void transposes(uint32_t* out, const uint32_t* in) {
  SHARED Vector<int, 2> shared[64];
  shared[item()] = get<Vector<int, 2>>(in, 0);
  synchronize();
  Out put(out);
  put(__builtin_amdgcn_ds_read_tr4_b64_v2i32(in_lds(&shared[item()])));
  put(__builtin_amdgcn_ds_read_tr8_b64_v2i32(in_lds(&shared[item()])));
  put(__builtin_amdgcn_ds_read_tr16_b64_v4i16(in_lds(reinterpret_cast<Vector<short, 4>*>(&shared[item()]))));
}

// Every lane of every workgroup works on the same 16 dwords: in global memory, or through a flat pointer in the LDS.
KERNEL void updates(uint32_t* out, int is_in_lds) {
  SHARED uint32_t shared[16];
  if (item() < 16) shared[item()] = 0;
  synchronize();
  uint32_t* words = is_in_lds != 0 ? shared : out;
  const uint32_t lane = item();
  add_atomically(&words[0], lane);
  __hip_atomic_fetch_max(&words[1], lane * 7 % 61, __ATOMIC_RELAXED, kDeviceScope);
  __hip_atomic_fetch_min(reinterpret_cast<int*>(&words[2]), 5 - static_cast<int>(lane), __ATOMIC_RELAXED, kDeviceScope);
  __hip_atomic_fetch_or(&words[3], 1U << lane % 20, __ATOMIC_RELAXED, kDeviceScope);
  __hip_atomic_fetch_add(reinterpret_cast<uint64_t*>(&words[4]), uint64_t{lane} << 28, __ATOMIC_RELAXED, kDeviceScope);
  __builtin_amdgcn_atomic_inc32(&words[6], 9, __ATOMIC_RELAXED, "agent");
  __hip_atomic_fetch_add(reinterpret_cast<float*>(&words[7]), 0.25F, __ATOMIC_RELAXED, kDeviceScope);
  __builtin_amdgcn_flat_atomic_fadd_v2bf16(reinterpret_cast<Vector<short, 2>*>(&words[8]),
                                           Vector<short, 2>{0x3F80, 0x4000});
  for (uint32_t seen = 0; !__hip_atomic_compare_exchange_strong(&words[9], &seen, seen + 3, __ATOMIC_RELAXED,
                                                                __ATOMIC_RELAXED, kDeviceScope);)
    continue;
  synchronize();
  if (is_in_lds != 0 && lane < 16) out[lane] = shared[lane];
}
}
