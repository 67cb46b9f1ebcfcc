// What every gfx950 device file starts from. docs/gfx950.md lists the compiler traps that the wrappers here cure.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdint>
#include <utility>

#define ULPGATE_DEVICE __device__ __forceinline__
#define ULPGATE_UNROLL _Pragma("unroll")

namespace ulpgate::kernels::gfx950 {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;

template <class Item, int kCount>
using Vector = Item __attribute__((ext_vector_type(kCount)));
using u32x2 = Vector<u32, 2>;
using u32x4 = Vector<u32, 4>;
using u32x8 = Vector<u32, 8>;
using f32x2 = Vector<float, 2>;
using f32x4 = Vector<float, 4>;
using f32x16 = Vector<float, 16>;

inline constexpr u32 kWaveLanes = 64;

// It takes a value: __builtin_bit_cast on an element of a vector gives element 0.
template <class To, class From>
ULPGATE_DEVICE To bits_as(From value) {
  return __builtin_bit_cast(To, value);
}

// Calls body(i) for i from 0 to kCount - 1, where i is a constant that can be a template argument.
template <int kCount, class Body>
ULPGATE_DEVICE void unrolled(Body body) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) __attribute__((always_inline)) {
    (body(std::integral_constant<int, kIndex>()), ...);
  }(std::make_integer_sequence<int, kCount>());
}

// A value that all lanes share, in a scalar register.
ULPGATE_DEVICE u32 uniform(u32 value) { return __builtin_amdgcn_readfirstlane(value); }

// Both are for workgroups with one axis.
ULPGATE_DEVICE u32 lane_index() { return threadIdx.x % kWaveLanes; }
ULPGATE_DEVICE u32 wave_index() { return uniform(threadIdx.x / kWaveLanes); }

}  // namespace ulpgate::kernels::gfx950
