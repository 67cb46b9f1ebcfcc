#include "sim/isa/atomics.hpp"

#include <algorithm>
#include <cmath>

#include "sim/isa/lanes.hpp"

namespace ulpgate::sim {
namespace {

template <class T>
using Bits = std::conditional_t<sizeof(T) == 8, u64, u32>;

// An Update from a function of the old value and the data, both as T.
template <class T, class Function>
constexpr Update on(Function /*function*/) {
  return [](u64 old, u64 data, u64 /*compared*/) -> u64 {
    const auto as_t = [](u64 bits) { return std::bit_cast<T>(static_cast<Bits<T>>(bits)); };
    return std::bit_cast<Bits<T>>(Function{}(as_t(old), as_t(data)));
  };
}

constexpr auto kSwap = [](auto /*old*/, auto data) { return data; };
constexpr auto kAdd = [](auto old, auto data) { return old + data; };
constexpr auto kSubtract = [](auto old, auto data) { return old - data; };
constexpr auto kSubtractFrom = [](auto old, auto data) { return data - old; };
constexpr auto kMin = [](auto old, auto data) { return data < old || std::isnan(old) ? data : old; };
constexpr auto kMax = [](auto old, auto data) { return data > old || std::isnan(old) ? data : old; };
constexpr auto kAnd = [](auto old, auto data) { return old & data; };
constexpr auto kOr = [](auto old, auto data) { return old | data; };
constexpr auto kXor = [](auto old, auto data) { return old ^ data; };
constexpr auto kIncrement = [](auto old, auto limit) { return old >= limit ? 0 : old + 1; };
constexpr auto kDecrement = [](auto old, auto limit) { return old == 0 || old > limit ? limit : old - 1; };
constexpr auto kAddHalves = [](HalfPair a, HalfPair b) { return f16_bits(a[0] + b[0]) | f16_bits(a[1] + b[1]) << 16; };
constexpr auto kAddBf16 = [](Bf16Pair a, Bf16Pair b) { return bf16_bits(a[0] + b[0]) | bf16_bits(a[1] + b[1]) << 16; };

u64 compare_and_swap(u64 old, u64 data, u64 compared) { return old == compared ? data : old; }

constexpr std::array<Atomic, 36> kAtomics{{
    {"swap", "wrxchg", "b32", 4, on<u32>(kSwap)},
    {"cmpswap", "cmpst", "b32", 4, compare_and_swap},
    {"add", "add", "u32", 4, on<u32>(kAdd)},
    {"sub", "sub", "u32", 4, on<u32>(kSubtract)},
    {nullptr, "rsub", "u32", 4, on<u32>(kSubtractFrom)},
    {"smin", "min", "i32", 4, on<i32>(kMin)},
    {"smax", "max", "i32", 4, on<i32>(kMax)},
    {"umin", "min", "u32", 4, on<u32>(kMin)},
    {"umax", "max", "u32", 4, on<u32>(kMax)},
    {"and", "and", "b32", 4, on<u32>(kAnd)},
    {"or", "or", "b32", 4, on<u32>(kOr)},
    {"xor", "xor", "b32", 4, on<u32>(kXor)},
    {"inc", "inc", "u32", 4, on<u32>(kIncrement)},
    {"dec", "dec", "u32", 4, on<u32>(kDecrement)},
    {"swap_x2", "wrxchg", "b64", 8, on<u64>(kSwap)},
    {"cmpswap_x2", "cmpst", "b64", 8, compare_and_swap},
    {"add_x2", "add", "u64", 8, on<u64>(kAdd)},
    {"sub_x2", "sub", "u64", 8, on<u64>(kSubtract)},
    {nullptr, "rsub", "u64", 8, on<u64>(kSubtractFrom)},
    {"smin_x2", "min", "i64", 8, on<i64>(kMin)},
    {"smax_x2", "max", "i64", 8, on<i64>(kMax)},
    {"umin_x2", "min", "u64", 8, on<u64>(kMin)},
    {"umax_x2", "max", "u64", 8, on<u64>(kMax)},
    {"and_x2", "and", "b64", 8, on<u64>(kAnd)},
    {"or_x2", "or", "b64", 8, on<u64>(kOr)},
    {"xor_x2", "xor", "b64", 8, on<u64>(kXor)},
    {"inc_x2", "inc", "u64", 8, on<u64>(kIncrement)},
    {"dec_x2", "dec", "u64", 8, on<u64>(kDecrement)},
    {"add_f32", "add", "f32", 4, on<float>(kAdd)},
    {nullptr, "min", "f32", 4, on<float>(kMin)},
    {nullptr, "max", "f32", 4, on<float>(kMax)},
    {"add_f64", "add", "f64", 8, on<double>(kAdd)},
    {"min_f64", "min", "f64", 8, on<double>(kMin)},
    {"max_f64", "max", "f64", 8, on<double>(kMax)},
    {"pk_add_f16", "pk_add", "f16", 4, on<HalfPair>(kAddHalves)},
    {"pk_add_bf16", "pk_add", "bf16", 4, on<Bf16Pair>(kAddBf16)},
}};

AtomicOperands::Value read_value(Registers& registers, const Operand& operand, int lane) {
  AtomicOperands::Value value;
  for (int i = 0; i < operand.count; ++i) {
    const int reg = operand.reg + i;
    value.bits |= u64{registers.vector(reg)[lane]} << 32 * i;
    if (registers.undefined_lanes(reg) != 0) value.undefined |= u64{registers.undefined_bits(reg)[lane]} << 32 * i;
  }
  return value;
}

}  // namespace

std::span<const Atomic> atomics() { return kAtomics; }

AtomicOperands::AtomicOperands(Registers& registers, const Instruction& in, int lane)
    : update(in.opcode->update),
      data(read_value(registers, in.operands[kStored], lane)),
      compared(read_value(registers, in.operands[kCompared], lane)) {}

// As for registers, the undefined bits of the result are those that change with the undefined bits of the operands.
AtomicOperands::Value AtomicOperands::apply(Value old) const {
  Value result{update(old.bits, data.bits, compared.bits)};
  if ((old.undefined | data.undefined | compared.undefined) == 0) return result;
  for (const u64 pattern : {u64{0}, ~u64{0}, u64{0x3D5A3D5A3D5A3D5A}}) {
    const auto with_pattern = [=](Value value) {
      return (value.bits & ~value.undefined) | (pattern & value.undefined);
    };
    result.undefined |= result.bits ^ update(with_pattern(old), with_pattern(data), with_pattern(compared));
  }
  return result;
}

}  // namespace ulpgate::sim
