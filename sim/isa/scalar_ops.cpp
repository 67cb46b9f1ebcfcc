// The scalar ALU.
#include <algorithm>

#include "sim/isa/bits.hpp"
#include "sim/isa/lanes.hpp"
#include "sim/machine/wave.hpp"

namespace ulpgate::sim {
namespace {

// A function's parameter of type bool is SCC. SCC is set by a result of type bool or Carried; with the trait
// kWritesScc and any other result, it says "not zero".
template <class Function, class Signature = decltype(&Function::operator())>
struct ScalarFunction;

template <class Function, class Result, class... Sources>
struct ScalarFunction<Function, Result (Function::*)(Sources...) const> {
  static constexpr bool kIsTest = std::is_same_v<Result, bool>;
  static constexpr bool kCarries = std::is_same_v<Result, Carried>;

  template <class T>
  static T read(Registers& registers, const Operand& operand) {
    return static_cast<T>(std::is_same_v<T, bool> ? registers.scalar(kScc) : registers.read(operand));
  }

  static void run(Wave& wave, const Instruction& in) {
    Registers& registers = wave.registers;
    const Result result = [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return Function{}(read<Sources>(registers, in.operands[(kIsTest ? 0 : 1) + kIndex])...);
    }(std::index_sequence_for<Sources...>{});
    if constexpr (kCarries) {
      registers.write(in.operands[0], result.value);
      registers.scalar(kScc) = result.carry;
    } else {
      if (!kIsTest) registers.write(in.operands[0], result);
      if ((in.traits & kWritesScc) != 0) registers.scalar(kScc) = result != 0 ? 1 : 0;
    }
  }

  static constexpr Opcode kRow{
      .run = run,
      .dests = kIsTest ? 0 : 1,
      .traits = (kIsTest || kCarries ? kWritesScc : 0U) | ((std::is_same_v<Sources, bool> || ...) ? kReadsScc : 0U),
      .sources = {kTypeOf<Sources>...}};
};

template <class Function>
void scalar_op(std::string_view name, Function /*function*/, uint32_t traits = 0) {
  add_opcode(name, ScalarFunction<Function>::kRow).traits |= traits;
}

constexpr Carried with_carry(u64 wide) { return {static_cast<u32>(wide), wide >> 32 != 0 ? 1U : 0U}; }
constexpr Carried with_overflow(i64 wide) { return {static_cast<u32>(wide), wide != static_cast<i32>(wide) ? 1U : 0U}; }
constexpr Carried chosen(bool is_first, u32 a, u32 b) { return {is_first ? a : b, is_first ? 1U : 0U}; }

void add_scalar_arithmetic() {
  scalar_op("s_add_u32", [](u32 a, u32 b) { return with_carry(u64{a} + b); });
  scalar_op("s_sub_u32", [](u32 a, u32 b) { return with_carry(u64{a} - b); });
  scalar_op("s_addc_u32", [](u32 a, u32 b, bool carry) { return with_carry(u64{a} + b + carry); });
  scalar_op("s_subb_u32", [](u32 a, u32 b, bool borrow) { return with_carry(u64{a} - b - borrow); });
  scalar_op("s_add_i32", [](i32 a, i32 b) { return with_overflow(i64{a} + b); });
  scalar_op("s_sub_i32", [](i32 a, i32 b) { return with_overflow(i64{a} - b); });
  scalar_op("s_lshl1_add_u32", [](u32 a, u32 b) { return with_carry(u64{a} * 2 + b); });
  scalar_op("s_lshl2_add_u32", [](u32 a, u32 b) { return with_carry(u64{a} * 4 + b); });
  scalar_op("s_lshl3_add_u32", [](u32 a, u32 b) { return with_carry(u64{a} * 8 + b); });
  scalar_op("s_lshl4_add_u32", [](u32 a, u32 b) { return with_carry(u64{a} * 16 + b); });
  scalar_op("s_min_i32", [](i32 a, i32 b) { return chosen(a < b, a, b); });
  scalar_op("s_min_u32", [](u32 a, u32 b) { return chosen(a < b, a, b); });
  scalar_op("s_max_i32", [](i32 a, i32 b) { return chosen(a > b, a, b); });
  scalar_op("s_max_u32", [](u32 a, u32 b) { return chosen(a > b, a, b); });
  scalar_op("s_mul_i32", [](u32 a, u32 b) { return a * b; });
  scalar_op("s_mul_hi_u32", [](u32 a, u32 b) -> u32 { return u64{a} * b >> 32; });
  scalar_op("s_mul_hi_i32", [](i32 a, i32 b) -> u32 { return i64{a} * b >> 32; });
  scalar_op("s_abs_i32", [](i32 a) -> u32 { return std::abs(i64{a}); }, kWritesScc);
  scalar_op("s_absdiff_i32", [](u32 a, u32 b) { return static_cast<i32>(a - b) < 0 ? b - a : a - b; }, kWritesScc);
  scalar_op("s_sext_i32_i8", [](i32 a) { return bit_field(a, 0, 8); });
  scalar_op("s_sext_i32_i16", [](i32 a) { return bit_field(a, 0, 16); });
  scalar_op("s_pack_ll_b32_b16", [](u32 a, u32 b) { return (a & 0xFFFF) | b << 16; });
  scalar_op("s_pack_lh_b32_b16", [](u32 a, u32 b) { return (a & 0xFFFF) | (b & 0xFFFF0000); });
  scalar_op("s_pack_hh_b32_b16", [](u32 a, u32 b) { return a >> 16 | (b & 0xFFFF0000); });
  scalar_op("s_flbit_i32", [](i32 a) { return leading_sign_bits(a); });
  scalar_op("s_flbit_i32_i64", [](i64 a) { return leading_sign_bits(a); });
}

// Bit 2a + b of `table` is the result for the bits a and b.
constexpr u64 combine(u32 table, u64 a, u64 b) {
  const auto when = [=](int row) { return 0 - u64{table >> row & 1}; };
  return (~a & ~b & when(0)) | (~a & b & when(1)) | (a & ~b & when(2)) | (a & b & when(3));
}

void run_logic(Wave& wave, const Instruction& in) {
  Registers& registers = wave.registers;
  const u64 result = combine(in.opcode->variant, registers.read(in.source(0)), registers.read(in.source(1)));
  registers.write(in.operands[0], result);
  registers.scalar(kScc) = registers.read(in.operands[0]) != 0 ? 1 : 0;
}

template <bool kSavesOld>
void run_exec_logic(Wave& wave, const Instruction& in) {
  Registers& registers = wave.registers;
  const u64 old = wave.exec(), result = combine(in.opcode->variant, registers.read(in.source(0)), old);
  registers.write(in.operands[0], kSavesOld ? old : result);
  registers.set_pair(kExec, result);
  registers.scalar(kScc) = result != 0 ? 1 : 0;
}

void add_scalar_logic() {
  constexpr std::array<std::pair<const char*, u32>, 10> kTables{{{"s_and", 0b1000},
                                                                 {"s_or", 0b1110},
                                                                 {"s_xor", 0b0110},
                                                                 {"s_andn2", 0b0100},
                                                                 {"s_orn2", 0b1101},
                                                                 {"s_nand", 0b0111},
                                                                 {"s_nor", 0b0001},
                                                                 {"s_xnor", 0b1001},
                                                                 {"s_andn1", 0b0010},
                                                                 {"s_orn1", 0b1011}}};
  for (const auto& [name, table] : kTables) {
    Opcode row{.run = run_logic, .traits = kWritesScc, .variant = table};
    add_opcode(join({name, "_b32"}), row);
    row.sources = {Type::kBits64, Type::kBits64};
    add_opcode(join({name, "_b64"}), row);
    row.traits |= kReadsExec | kWritesExec;
    add_opcode(join({name, "_saveexec_b64"}), row).run = run_exec_logic<true>;
    add_opcode(join({name, "_wrexec_b64"}), row).run = run_exec_logic<false>;
  }
}

template <class T>
void add_bit_operations(std::string_view width) {
  using Signed = std::make_signed_t<T>;
  const auto named = [=](std::string_view stem) { return join({stem, width}); };
  scalar_op(named("s_mov_b"), [](T a) { return a; });
  scalar_op(named("s_cselect_b"), [](T a, T b, bool scc) { return scc ? a : b; });
  scalar_op(named("s_not_b"), [](T a) { return ~a; }, kWritesScc);
  scalar_op(named("s_lshl_b"), [](T a, u32 n) { return a << n % kWidth<T>; }, kWritesScc);
  scalar_op(named("s_lshr_b"), [](T a, u32 n) { return a >> n % kWidth<T>; }, kWritesScc);
  scalar_op(named("s_ashr_i"), [](Signed a, u32 n) { return a >> n % kWidth<T>; }, kWritesScc);
  scalar_op(named("s_bfe_u"), [](T a, u32 field) { return bit_field(a, field, field >> 16 & 127); }, kWritesScc);
  scalar_op(named("s_bfe_i"), [](Signed a, u32 field) { return bit_field(a, field, field >> 16 & 127); }, kWritesScc);
  scalar_op(named("s_bfm_b"), [](u32 bits, u32 offset) { return bit_mask<T>(bits, offset); });
  scalar_op(named("s_brev_b"), [](T a) { return reversed(a); });
  scalar_op(named("s_bcnt0_i32_b"), [](T a) { return std::popcount(~a); }, kWritesScc);
  scalar_op(named("s_bcnt1_i32_b"), [](T a) { return std::popcount(a); }, kWritesScc);
  scalar_op(named("s_ff0_i32_b"), [](T a) { return lowest_one(~a); });
  scalar_op(named("s_ff1_i32_b"), [](T a) { return lowest_one(a); });
  scalar_op(named("s_flbit_i32_b"), [](T a) { return leading_zeros(a); });
  scalar_op(named("s_bitcmp0_b"), [](T a, u32 n) { return (a >> n % kWidth<T> & 1) == 0; });
  scalar_op(named("s_bitcmp1_b"), [](T a, u32 n) { return (a >> n % kWidth<T> & 1) != 0; });
  scalar_op(named("s_bitset0_b"), [](u32 n, T old) { return old & ~bit_mask<T>(1, n); }, kAccumulates);
  scalar_op(named("s_bitset1_b"), [](u32 n, T old) { return old | bit_mask<T>(1, n); }, kAccumulates);
  alias(named("s_cmov_b"), named("s_cselect_b"), kAccumulates);
  alias(named("s_movrels_b"), named("s_mov_b"), kReadsM0 | kIndexesSource);
  alias(named("s_movreld_b"), named("s_mov_b"), kReadsM0 | kIndexesDest);
}

template <class T>
void run_compare(Wave& wave, const Instruction& in) {
  const auto a = static_cast<T>(wave.registers.read(in.source(0))),
             b = static_cast<T>(wave.registers.read(in.source(1)));
  wave.registers.scalar(kScc) = in.opcode->variant >> (a < b ? 0 : a == b ? 1 : 2) & 1;
}

template <class T>
void add_compares(std::string_view type) {
  // A relation's place in this list has a bit each for less, equal and greater.
  u32 outcomes = 1;
  for (const char* relation : {"lt", "eq", "le", "gt", "lg", "ge"}) {
    const Opcode row{.run = run_compare<T>,
                     .dests = 0,
                     .traits = kWritesScc | kCompares,
                     .variant = outcomes++,
                     .sources = {kTypeOf<T>, kTypeOf<T>}};
    add_opcode(join({"s_cmp_", relation, type}), row);
    add_opcode(join({"s_cmpk_", relation, type}), row).traits |= std::is_signed_v<T> ? kSignedImmediate : 0U;
  }
}

}  // namespace

void add_scalar_opcodes() {
  add_scalar_arithmetic();
  add_scalar_logic();
  add_bit_operations<u32>("32");
  add_bit_operations<u64>("64");
  add_compares<i32>("_i32");
  add_compares<u32>("_u32");
  add_compares<u64>("_u64");
  alias("s_movk_i32", "s_mov_b32", kSignedImmediate);
  alias("s_cmovk_i32", "s_cmov_b32", kSignedImmediate);
  alias("s_addk_i32", "s_add_i32", kSignedImmediate | kAccumulates);
  alias("s_mulk_i32", "s_mul_i32", kSignedImmediate | kAccumulates);
}

}  // namespace ulpgate::sim
