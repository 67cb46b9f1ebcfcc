// Vector opcodes from functions of one lane. The function's signature gives the operands' types, and only the loop
// over lanes is compiled for each opcode: modifiers, constants and exec are handled once, in lanes.cpp.
#pragma once

#include <type_traits>
#include <utility>

#include "sim/isa/floats.hpp"
#include "sim/isa/opcodes.hpp"
#include "sim/machine/registers.hpp"

namespace ulpgate::sim {

using u16 = uint16_t;
using i16 = int16_t;
using u32 = uint32_t;
using i32 = int32_t;
using u64 = uint64_t;
using i64 = int64_t;

// An f16. As a result it is rounded from this value.
struct Half {
  float value;
  constexpr Half(float x) : value(x) {}
  constexpr operator float() const { return value; }
};
struct HalfPair {
  u32 bits;
  constexpr float operator[](int i) const { return f16_value(bits >> 16 * i); }
};
struct Bf16Pair {
  u32 bits;
  constexpr float operator[](int i) const { return bf16_value(bits >> 16 * i); }
};
struct Carried {
  u32 value;
  u32 carry;
};

template <class T>
inline constexpr Type kTypeOf = sizeof(T) == 8   ? Type::kBits64
                                : sizeof(T) == 2 ? Type::kBits16
                                                 : Type::kBits32;
template <>
inline constexpr Type kTypeOf<i64> = Type::kI64;
template <>
inline constexpr Type kTypeOf<double> = Type::kF64;
template <>
inline constexpr Type kTypeOf<float> = Type::kF32;
template <>
inline constexpr Type kTypeOf<Half> = Type::kF16;
template <>
inline constexpr Type kTypeOf<HalfPair> = Type::kF16Pair;
template <>
inline constexpr Type kTypeOf<Bf16Pair> = Type::kBf16Pair;
template <>
inline constexpr Type kTypeOf<bool> = Type::kMask;
template <>
inline constexpr Type kTypeOf<Carried> = Type::kCarry;

// 64 dwords, and 64 more for the high halves of a 64-bit type.
struct alignas(32) WideLanes : std::array<u32, size_t{2} * kLanes> {};

template <class T>
T load_lane(const u32* lanes, u32 lane, LaneContext context = {}) {
  if constexpr (std::is_same_v<T, LaneContext>) {
    return {context.mode, context.truth_table, lane};
  } else if constexpr (sizeof(T) == 8) {
    return std::bit_cast<T>(lanes[lane] | u64{lanes[lane + kLanes]} << 32);
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(lanes[lane]);
  } else {
    return std::bit_cast<T>(lanes[lane]);
  }
}

template <class T>
void store_lane(u32* lanes, u32 lane, T value) {
  if constexpr (std::is_same_v<T, Carried>) {
    lanes[lane] = value.value;
    lanes[lane + kLanes] = value.carry;
  } else if constexpr (sizeof(T) == 8) {
    lanes[lane] = std::bit_cast<u64>(value);
    lanes[lane + kLanes] = std::bit_cast<u64>(value) >> 32;
  } else if constexpr (sizeof(T) == 2) {
    lanes[lane] = static_cast<u16>(value);
  } else {
    lanes[lane] = std::bit_cast<u32>(value);
  }
}

// A source with its modifiers applied. The result points into the registers or into `spare`.
const u32* read_lanes(Wave& wave, const Instruction& in, const Operand& source, Type type, WideLanes& spare);
// Applies the output modifiers and the mode, and rounds an f16.
void finish_lanes(Wave& wave, const Instruction& in, Type type, u32* values);
// Writes the first operand, in the lanes that exec and DPP enable.
void write_result(Wave& wave, const Instruction& in, Type type, u32* values);

// The lane from which DPP reads source 0, or -1 if there is none.
int dpp_source(const Instruction& in, int lane);

Opcode& add_lane_loop(std::string_view name, LaneLoop loop, Type result, std::initializer_list<Type> sources,
                      uint32_t traits);

template <class Function, class Signature = decltype(&Function::operator())>
struct LaneFunction;

template <class Function, class Result, class... Sources>
struct LaneFunction<Function, Result (Function::*)(Sources...) const> {
  template <size_t... kIndex>
  static void loop(u32* __restrict results, const u32* const* sources, LaneContext context) {
    const std::array<const u32*, sizeof...(kIndex)> from{sources[kIndex]...};
#pragma GCC unroll 1
    for (u32 lane = 0; lane < kLanes; ++lane) {
      store_lane<Result>(results, lane, Function{}(load_lane<Sources>(from[kIndex], lane, context)...));
    }
  }

  template <size_t... kIndex>
  static Opcode& add(std::string_view name, uint32_t traits, std::index_sequence<kIndex...>) {
    return add_lane_loop(name, loop<kIndex...>, kTypeOf<Result>, {kTypeOf<Sources>...}, traits);
  }
  using Indices = std::index_sequence_for<Sources...>;
};

// `function` takes the printed sources in order, and then a LaneContext if it wants one.
template <class Function>
Opcode& vector_op(std::string_view name, Function /*function*/, uint32_t traits = 0) {
  return LaneFunction<Function>::add(name, traits, typename LaneFunction<Function>::Indices{});
}

// Another name for a row, with more traits.
Opcode& alias(std::string_view name, std::string_view of, uint32_t traits = 0);

}  // namespace ulpgate::sim
