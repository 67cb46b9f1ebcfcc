// Vector integer and bit opcodes.
#include <algorithm>

#include "sim/isa/bits.hpp"
#include "sim/isa/lanes.hpp"
#include "sim/machine/wave.hpp"

namespace ulpgate::sim {
namespace {

template <class T>
constexpr T saturate(i64 x) {
  return static_cast<T>(std::clamp<i64>(x, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

constexpr i64 signed24(i32 x) { return bit_field(x, 0, 24); }
constexpr u64 unsigned24(u32 x) { return x & 0xFFFFFF; }

constexpr Carried add_with_carry(u32 a, u32 b, u32 carry) {
  return {a + b + carry, static_cast<u32>(a + b < a) | static_cast<u32>(a + b + carry < a + b)};
}
constexpr Carried subtract_with_borrow(u32 a, u32 b, u32 borrow) {
  return {a - b - borrow, static_cast<u32>(a < b) | static_cast<u32>(a - b < borrow)};
}

// Each result bit is bit 4a + 2b + c of the table.
constexpr u32 bit_operation(u32 a, u32 b, u32 c, u32 table) {
  const auto row = [=](int index) { return 0 - (table >> index & 1); };
  const auto choose = [](u32 by, u32 set, u32 clear) { return (by & set) | (~by & clear); };
  return choose(a, choose(b, choose(c, row(7), row(6)), choose(c, row(5), row(4))),
                choose(b, choose(c, row(3), row(2)), choose(c, row(1), row(0))));
}

constexpr u32 permuted_byte(u32 high, u32 low, u32 selector) {
  const u32 byte = ((selector & 4) != 0 ? high : low) >> 8 * (selector & 3) & 0xFF;
  const u32 sign = ((selector & 2) != 0 ? high : low) >> (15 + 16 * (selector & 1)) & 1;
  return selector < 8 ? byte : selector < 12 ? sign * 0xFF : selector == 12 ? 0 : 0xFF;
}

// The sum over fields of kBits bits, which are signed if T is.
template <class T, int kBits, class Term>
constexpr i64 sum_fields(T a, T b, Term term) {
  i64 sum = 0;
  for (int at = 0; at < 32; at += kBits) sum += term(i64{bit_field(a, at, kBits)}, i64{bit_field(b, at, kBits)});
  return sum;
}

template <class T, int kBits>
void add_dot(std::string_view name, std::string_view accumulating_name = "") {
  static constexpr auto kProduct = [](i64 x, i64 y) { return x * y; };
  vector_op(name, [](T a, T b, T c) -> u32 { return sum_fields<T, kBits>(a, b, kProduct) + c; }).accepts = kDpp;
  if (!accumulating_name.empty()) alias(accumulating_name, name, kAccumulates);
}

// v_mad_u64_u32 and v_mad_i64_i32, whose second destination takes bit 64 of the sum.
template <class Narrow, class Wide>
void run_wide_mad(Wave& wave, const Instruction& in) {
  std::array<WideLanes, 3> spare;
  const u32* a = read_lanes(wave, in, in.source(0), Type::kBits32, spare[0]);
  const u32* b = read_lanes(wave, in, in.source(1), Type::kBits32, spare[1]);
  const u32* c = read_lanes(wave, in, in.source(2), Type::kBits64, spare[2]);
  WideLanes sums;
  Lanes carries;
  for (u32 lane = 0; lane < kLanes; ++lane) {
    const u64 product = Wide{load_lane<Narrow>(a, lane)} * load_lane<Narrow>(b, lane);
    const u64 addend = load_lane<u64>(c, lane), sum = product + addend;
    store_lane(sums.data(), lane, sum);
    carries[lane] = static_cast<u32>(sum < addend) ^ (std::is_signed_v<Wide> ? (product ^ addend) >> 63 : 0);
  }
  write_result(wave, in, Type::kBits64, sums.data());
  wave.registers.write(in.operands[1], lanes_with(carries.data()) & wave.exec());
}

template <class T>
void add_orderings(std::string_view type) {
  const uint32_t three = sizeof(T) == 2 ? kKeepsHalf : 0U;
  vector_op(join({"v_min", type}), [](T a, T b) { return std::min(a, b); });
  vector_op(join({"v_max", type}), [](T a, T b) { return std::max(a, b); });
  vector_op(join({"v_min3", type}), [](T a, T b, T c) { return std::min(std::min(a, b), c); }, three);
  vector_op(join({"v_max3", type}), [](T a, T b, T c) { return std::max(std::max(a, b), c); }, three);
  vector_op(
      join({"v_med3", type}), [](T a, T b, T c) { return std::max(std::min(a, b), std::min(std::max(a, b), c)); },
      three);
}

template <class T>
void add_sums(std::string_view type, uint32_t traits = 0) {
  vector_op(join({"v_add", type}), [](T a, T b) -> T { return static_cast<u32>(a) + static_cast<u32>(b); }, traits);
  vector_op(join({"v_sub", type}), [](T a, T b) -> T { return static_cast<u32>(a) - static_cast<u32>(b); }, traits);
  vector_op(join({"v_add", type, " clamp"}), [](T a, T b) { return saturate<T>(i64{a} + b); }, traits);
  vector_op(join({"v_sub", type, " clamp"}), [](T a, T b) { return saturate<T>(i64{a} - b); }, traits);
  if constexpr (std::is_unsigned_v<T>) {
    vector_op(join({"v_subrev", type}), [](T a, T b) -> T { return b - a; });
    vector_op(join({"v_subrev", type, " clamp"}), [](T a, T b) -> T { return std::max(a, b) - a; });
  }
}

void add_arithmetic() {
  add_sums<u32>("_u32");
  add_sums<i32>("_i32");
  add_sums<u16>("_u16");
  add_sums<i16>("_i16", kKeepsHalf);
  vector_op("v_add_co_u32", [](u32 a, u32 b) { return add_with_carry(a, b, 0); });
  vector_op("v_sub_co_u32", [](u32 a, u32 b) { return subtract_with_borrow(a, b, 0); });
  vector_op("v_subrev_co_u32", [](u32 a, u32 b) { return subtract_with_borrow(b, a, 0); });
  vector_op("v_addc_co_u32", [](u32 a, u32 b, bool c) { return add_with_carry(a, b, c); });
  vector_op("v_subb_co_u32", [](u32 a, u32 b, bool c) { return subtract_with_borrow(a, b, c); });
  vector_op("v_subbrev_co_u32", [](u32 a, u32 b, bool c) { return subtract_with_borrow(b, a, c); });
  vector_op("v_add3_u32", [](u32 a, u32 b, u32 c) { return a + b + c; });
  vector_op("v_xad_u32", [](u32 a, u32 b, u32 c) { return (a ^ b) + c; });
  vector_op("v_lshl_add_u32", [](u32 a, u32 n, u32 c) { return (a << n % 32) + c; });
  vector_op("v_add_lshl_u32", [](u32 a, u32 b, u32 n) { return (a + b) << n % 32; });
  vector_op("v_lshl_add_u64", [](u64 a, u32 n, u64 c) { return (a << n % 8) + c; });
  static constexpr auto kDistance = [](i64 x, i64 y) { return std::abs(x - y); };
  vector_op("v_sad_u8", [](u32 a, u32 b, u32 c) -> u32 { return sum_fields<u32, 8>(a, b, kDistance) + c; });
  vector_op("v_sad_u16", [](u32 a, u32 b, u32 c) -> u32 { return sum_fields<u32, 16>(a, b, kDistance) + c; });
  vector_op("v_sad_u32", [](u32 a, u32 b, u32 c) { return std::max(a, b) - std::min(a, b) + c; });
}

void add_products() {
  vector_op("v_mul_lo_u32", [](u32 a, u32 b) { return a * b; });
  vector_op("v_mul_hi_u32", [](u32 a, u32 b) -> u32 { return u64{a} * b >> 32; });
  vector_op("v_mul_hi_i32", [](i32 a, i32 b) -> u32 { return i64{a} * b >> 32; });
  vector_op("v_mul_u32_u24", [](u32 a, u32 b) -> u32 { return unsigned24(a) * unsigned24(b); });
  vector_op("v_mul_i32_i24", [](i32 a, i32 b) -> u32 { return signed24(a) * signed24(b); });
  vector_op("v_mul_hi_u32_u24", [](u32 a, u32 b) -> u32 { return unsigned24(a) * unsigned24(b) >> 32; });
  vector_op("v_mul_hi_i32_i24", [](i32 a, i32 b) -> u32 { return signed24(a) * signed24(b) >> 32; });
  vector_op("v_mad_u32_u24", [](u32 a, u32 b, u32 c) -> u32 { return unsigned24(a) * unsigned24(b) + c; });
  vector_op("v_mad_i32_i24", [](i32 a, i32 b, i32 c) -> u32 { return signed24(a) * signed24(b) + c; });
  vector_op("v_mul_lo_u16", [](u16 a, u16 b) -> u16 { return u32{a} * b; });
  vector_op("v_mad_u32_u16", [](u16 a, u16 b, u32 c) { return u32{a} * b + c; });
  vector_op("v_mad_i32_i16", [](i16 a, i16 b, u32 c) { return a * b + c; });
  vector_op("v_mad_legacy_u16", [](u16 a, u16 b, u16 c) -> u16 { return u32{a} * b + c; });
  alias("v_mad_legacy_i16", "v_mad_legacy_u16");
  alias("v_mad_u16", "v_mad_legacy_u16", kKeepsHalf);
  alias("v_mad_i16", "v_mad_u16");
  Opcode wide{.unit = Unit::kVector, .dests = 2, .traits = kReadsExec | kLaneLocal};
  wide.sources[2] = Type::kBits64;
  add_opcode("v_mad_u64_u32", wide).run = run_wide_mad<u32, u64>;
  add_opcode("v_mad_i64_i32", wide).run = run_wide_mad<i32, i64>;
  add_dot<i32, 16>("v_dot2_i32_i16", "v_dot2c_i32_i16");
  add_dot<i32, 8>("v_dot4_i32_i8", "v_dot4c_i32_i8");
  add_dot<i32, 4>("v_dot8_i32_i4", "v_dot8c_i32_i4");
  add_dot<u32, 16>("v_dot2_u32_u16");
  add_dot<u32, 8>("v_dot4_u32_u8");
  add_dot<u32, 4>("v_dot8_u32_u4");
}

template <class T>
void add_shifts(std::string_view width) {
  using Signed = std::make_signed_t<T>;
  using Count = std::conditional_t<sizeof(T) == 2, u16, u32>;
  vector_op(join({"v_lshlrev_b", width}), [](Count n, T a) -> T { return a << n % kWidth<T>; });
  vector_op(join({"v_lshrrev_b", width}), [](Count n, T a) -> T { return a >> n % kWidth<T>; });
  vector_op(join({"v_ashrrev_i", width}), [](Count n, Signed a) -> T { return a >> n % kWidth<T>; });
}

void add_logic() {
  vector_op("v_mov_b32", [](u32 a) { return a; });
  vector_op("v_mov_b64", [](u64 a) { return a; });
  for (const char* name : {"v_accvgpr_read_b32", "v_accvgpr_write_b32", "v_accvgpr_mov_b32"}) alias(name, "v_mov_b32");
  vector_op("v_cndmask_b32", [](u32 a, u32 b, bool is_second) { return is_second ? b : a; });
  vector_op("v_not_b32", [](u32 a) { return ~a; });
  vector_op("v_and_b32", [](u32 a, u32 b) { return a & b; });
  vector_op("v_or_b32", [](u32 a, u32 b) { return a | b; });
  vector_op("v_xor_b32", [](u32 a, u32 b) { return a ^ b; });
  vector_op("v_xnor_b32", [](u32 a, u32 b) { return ~(a ^ b); });
  vector_op("v_or3_b32", [](u32 a, u32 b, u32 c) { return a | b | c; });
  vector_op("v_and_or_b32", [](u32 a, u32 b, u32 c) { return (a & b) | c; });
  vector_op("v_lshl_or_b32", [](u32 a, u32 n, u32 c) { return a << n % 32 | c; });
  vector_op("v_bfi_b32", [](u32 mask, u32 a, u32 b) { return (mask & a) | (~mask & b); });
  vector_op("v_bitop3_b32", [](u32 a, u32 b, u32 c, LaneContext at) { return bit_operation(a, b, c, at.truth_table); });
  vector_op(
      "v_bitop3_b16", [](u16 a, u16 b, u16 c, LaneContext at) -> u16 { return bit_operation(a, b, c, at.truth_table); },
      kKeepsHalf);
}

void add_fields() {
  vector_op("v_bfe_u32", [](u32 a, u32 offset, u32 bits) { return bit_field(a, offset, bits % 32); });
  vector_op("v_bfe_i32", [](i32 a, u32 offset, u32 bits) { return bit_field(a, offset, bits % 32); });
  vector_op("v_bfm_b32", [](u32 bits, u32 offset) { return bit_mask<u32>(bits, offset); });
  vector_op("v_bfrev_b32", [](u32 a) { return reversed(a); });
  vector_op("v_ffbl_b32", [](u32 a) { return lowest_one(a); });
  vector_op("v_ffbh_u32", [](u32 a) { return leading_zeros(a); });
  vector_op("v_ffbh_i32", [](i32 a) { return leading_sign_bits(a); });
  vector_op("v_bcnt_u32_b32", [](u32 a, u32 b) { return std::popcount(a) + b; });
  vector_op("v_mbcnt_lo_u32_b32",
            [](u32 a, u32 b, LaneContext at) { return std::popcount(a & bit_mask<u64>(at.lane, 0)) + b; });
  vector_op("v_mbcnt_hi_u32_b32",
            [](u32 a, u32 b, LaneContext at) { return std::popcount(a & bit_mask<u64>(at.lane, 0) >> 32) + b; });
  vector_op("v_alignbit_b32", [](u32 high, u32 low, u32 n) -> u32 { return (u64{high} << 32 | low) >> n % 32; });
  vector_op("v_alignbyte_b32", [](u32 high, u32 low, u32 n) -> u32 { return (u64{high} << 32 | low) >> n % 4 * 8; });
  vector_op("v_perm_b32", [](u32 high, u32 low, u32 selectors) {
    const auto byte = [=](int at) { return permuted_byte(high, low, selectors >> at & 0xFF) << at; };
    return byte(0) | byte(8) | byte(16) | byte(24);
  });
  vector_op("v_pack_b32_f16", [](u16 a, u16 b) { return a | u32{b} << 16; }).sources = {Type::kF16Pair, Type::kF16Pair};
  vector_op("v_cvt_pk_u16_u32", [](u32 a, u32 b) { return saturate<u16>(a) | u32{saturate<u16>(b)} << 16; });
  vector_op("v_cvt_pk_i16_i32", [](i32 a, i32 b) { return (saturate<i16>(a) & 0xFFFF) | saturate<i16>(b) << 16; });
  vector_op("v_sat_pk_u8_i16",
            [](i32 a) -> u16 { return saturate<uint8_t>(static_cast<i16>(a)) | saturate<uint8_t>(a >> 16) << 8; });
  vector_op(
      "v_ashr_pk_u8_i32",
      [](i32 a, i32 b, u32 n) -> u16 { return saturate<uint8_t>(a >> n % 32) | saturate<uint8_t>(b >> n % 32) << 8; },
      kKeepsHalf);
  vector_op(
      "v_ashr_pk_i8_i32",
      [](i32 a, i32 b, u32 n) -> u16 {
        return (saturate<int8_t>(a >> n % 32) & 0xFF) | saturate<int8_t>(b >> n % 32) << 8;
      },
      kKeepsHalf);
}

}  // namespace

void add_integer_opcodes() {
  add_arithmetic();
  add_products();
  add_logic();
  add_fields();
  add_orderings<u32>("_u32");
  add_orderings<i32>("_i32");
  add_orderings<u16>("_u16");
  add_orderings<i16>("_i16");
  add_shifts<u16>("16");
  add_shifts<u32>("32");
  add_shifts<u64>("64");
}

}  // namespace ulpgate::sim
