// Bit operations that scalar and vector opcodes share.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

namespace ulpgate::sim {

template <class T>
inline constexpr uint32_t kWidth = 8 * sizeof(T);

template <class T>
constexpr T reversed(T x) {
  T result = 0;
  for (uint32_t i = 0; i < kWidth<T>; ++i) result |= (x >> i & 1) << (kWidth<T> - 1 - i);
  return result;
}

// The searches give -1 if they find nothing.
template <class T>
constexpr int32_t lowest_one(T x) {
  return x == 0 ? -1 : std::countr_zero(x);
}
template <class T>
constexpr int32_t leading_zeros(T x) {
  return x == 0 ? -1 : std::countl_zero(x);
}
template <class T>
constexpr int32_t leading_sign_bits(T x) {
  return leading_zeros(static_cast<std::make_unsigned_t<T>>(x < 0 ? ~x : x));
}

// `bits` bits from `offset` up, extended as T is.
template <class T>
constexpr T bit_field(T x, uint32_t offset, uint32_t bits) {
  const T shifted = x >> (offset % kWidth<T>);
  const uint32_t spare = bits < kWidth<T> ? kWidth<T> - bits : 0;
  return bits == 0 ? 0 : static_cast<T>(shifted << spare) >> spare;
}

template <class T>
constexpr T bit_mask(uint32_t bits, uint32_t offset) {
  return ((T{1} << bits % kWidth<T>)-1) << offset % kWidth<T>;
}

}  // namespace ulpgate::sim
