// Vector compares. One loop for each type finds the relation, and each opcode is a set of relations.
#include "sim/isa/lanes.hpp"

namespace ulpgate::sim {
namespace {

// A predicate's place in its list has a bit each for less, equal, greater and unordered.
constexpr std::array kIntegerPredicates{"f", "lt", "eq", "le", "gt", "ne", "ge", "t"};
constexpr std::array kFloatPredicates{"f", "lt",  "eq",  "le",  "gt",  "lg",  "ge",  "o",
                                      "u", "nge", "nlg", "ngt", "nle", "neq", "nlt", "tru"};

void add_rows(std::string_view predicate, std::string_view type, Opcode row, u32 outcomes) {
  row.result = Type::kMask;
  row.variant = outcomes;
  add_opcode(join({"v_cmp_", predicate, type}), row);
  add_opcode(join({"v_cmpx_", predicate, type}), row).traits |= kWritesExec;
}

template <class T, size_t kCount>
void add_compares(std::string_view type, const std::array<const char*, kCount>& predicates) {
  const Opcode row = vector_op(
      join({"v_cmp_f", type}), [](T a, T b) -> u32 { return a < b    ? 1
                                                            : a == b ? 2
                                                            : a > b  ? 4
                                                                     : 8; }, kCompares);
  for (u32 i = 0; i < kCount; ++i) add_rows(predicates[i], type, row, i);
}

// From bit 0: signalling and quiet NaN; then -Inf, negative normal, denormal and zero; then the positives in reverse.
template <class Bits, int kMantissaBits>
u32 class_of(Bits x) {
  constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1), kLeastNormal = Bits{1} << kMantissaBits;
  constexpr Bits kInfinity = kSign - kLeastNormal;
  const Bits magnitude = x & (kSign - 1);
  const u32 rank = magnitude == 0 ? 0 : magnitude < kLeastNormal ? 1 : magnitude < kInfinity ? 2 : 3;
  const u32 nan = (x & kLeastNormal / 2) != 0 ? 2 : 1;
  return magnitude > kInfinity ? nan : 1U << ((x & kSign) != 0 ? 5 - rank : 6 + rank);
}

template <class Bits, int kMantissaBits>
void add_class(std::string_view type, Type source) {
  Opcode row = vector_op(join({"v_cmp_class", type}),
                         [](Bits a, u32 classes) { return class_of<Bits, kMantissaBits>(a) & classes; });
  row.sources[0] = source;
  add_rows("class", type, row, ~0U);
}

}  // namespace

void add_compare_opcodes() {
  add_compares<u16>("_u16", kIntegerPredicates);
  add_compares<i16>("_i16", kIntegerPredicates);
  add_compares<u32>("_u32", kIntegerPredicates);
  add_compares<i32>("_i32", kIntegerPredicates);
  add_compares<u64>("_u64", kIntegerPredicates);
  add_compares<i64>("_i64", kIntegerPredicates);
  add_compares<Half>("_f16", kFloatPredicates);
  add_compares<float>("_f32", kFloatPredicates);
  add_compares<double>("_f64", kFloatPredicates);
  add_class<u16, 10>("_f16", Type::kF16Pair);
  add_class<u32, 23>("_f32", Type::kBits32);
  add_class<u64, 52>("_f64", Type::kF64);
}

}  // namespace ulpgate::sim
