// Conversions. Those to and from fp4, fp8 and bf8 are two handlers, over the small format and the other side's.
#include <cmath>

#include "sim/isa/lanes.hpp"
#include "sim/machine/wave.hpp"

namespace ulpgate::sim {
namespace {

// The wide side of a conversion, as an opcode's variant.
enum WideSide : uint8_t { kOneF32, kTwoF32, kTwoF16, kTwoBf16 };

// Two values for each lane: the 64 first ones, then the 64 second ones.
using Values = std::array<float, size_t{2} * kLanes>;

// Only the exponent field of a scale counts. Without a scale operand it is 127.
Lanes scale_exponents(Wave& wave, const Instruction& in, int source) {
  Lanes exponents;
  exponents.fill(127);
  if (source >= in.source_count()) return exponents;
  WideLanes spare;
  const u32* scales = read_lanes(wave, in, in.source(source), Type::kBits32, spare);
  for (int lane = 0; lane < kLanes; ++lane) exponents[lane] = scales[lane] >> 23 & 0xFF;
  return exponents;
}

Values read_wide_side(Wave& wave, const Instruction& in) {
  Values values;
  WideLanes spare;
  const u32 side = in.opcode->variant;
  for (int i = 0; i < 2; ++i) {
    const u32* bits = read_lanes(wave, in, in.source(side == kTwoF32 ? i : 0), in.opcode->sources[0], spare);
    float* to = &values[i * kLanes];
    if (side == kTwoF32) std::memcpy(to, bits, sizeof(Lanes));
    if (side == kTwoF16) std::transform(bits, bits + kLanes, to, [=](u32 x) { return HalfPair{x}[i]; });
    if (side == kTwoBf16) std::transform(bits, bits + kLanes, to, [=](u32 x) { return Bf16Pair{x}[i]; });
  }
  return values;
}

// What the hardware gives is unconfirmed for a scale of 255, a bf16 denormal, and most NaNs into fp4.
// The result is 0 or 1.
template <int kBits>
u32 is_unconfirmed(u32 bits, u32 exponent, u32 is_bf16) {
  const u32 size = bits & 0x7FFFFFFF;
  const u32 loses_nan = u32{kBits == 4} & u32{size > 0x7F800000} & u32{bits >> 22 != 0x1FF};
  return u32{exponent == 0xFF} | (is_bf16 & u32{size - 1 < 0x7FFFFF}) | loses_nan;
}

template <const ElementFormat& kFormat>
void run_narrowing(Wave& wave, const Instruction& in) {
  const u32 side = in.opcode->variant;
  const Values values = read_wide_side(wave, in);
  const Lanes exponents = scale_exponents(wave, in, side == kTwoF32 ? 2 : 1);
  const bool saturates = (wave.mode & kModeSaturates) != 0;
  constexpr u32 kCodeBits = 2 * kFormat.sign_bit() - 1;
  const u32 is_bf16 = side == kTwoBf16 ? 1 : 0;
  WideLanes codes{};
  Lanes doubts{};
  for (int i = 0; i < 2; ++i) {
    const int at = i * kFormat.bits();
    for (int lane = 0; lane < kLanes; ++lane) {
      const float value = values[i * kLanes + lane];
      const u32 bits = bits_of(value);
      // Two factors, since 2^-127 is no normal number. What overflows or underflows here would in the format too.
      const u32 half = exponents[lane] / 2;
      const float scaled = value * float_of((191 - half) << 23) * float_of((190 + half - exponents[lane]) << 23);
      codes[lane] |= narrow<kFormat>(scaled, saturates) << at;
      doubts[lane] |= is_unconfirmed<kFormat.bits()>(bits, exponents[lane], is_bf16) * kCodeBits << at;
    }
  }
  for_each_lane(lanes_with(doubts.data()) & wave.exec(),
                [&](int lane) { wave.doubt(lane, doubts[lane] << in.operands[0].shift); });
  write_result(wave, in, Type::kBits32, codes.data());
}

// The destination's byte (fp4) or half is in op_sel's bits after those of the sources, of which fp4 always counts 2.
template <int kBits>
bool bind_narrowing(Instruction& in) {
  const int first = kBits == 4 ? 2 : in.source_count();
  in.operands[0].bits = 2 * kBits;
  in.operands[0].shift = (in.op_sel >> first) * 2 * kBits;
  in.operands[0].keeps_rest = true;
  return (in.op_sel & ((1 << first) - 1)) == 0;
}

template <const ElementFormat& kFormat>
void run_widening(Wave& wave, const Instruction& in) {
  const u32 side = in.opcode->variant;
  WideLanes spare, results;
  const u32* codes = read_lanes(wave, in, in.source(0), Type::kBits32, spare);
  const Lanes exponents = scale_exponents(wave, in, 1);
  for (int i = 0; i < 2; ++i) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const u32 exponent = exponents[lane];
      const float scale = float_of(exponent == 0 ? 0x00400000 : exponent == 0xFF ? 0x7FC00000 : exponent << 23);
      results[i * kLanes + lane] = bits_of(widen<kFormat>(codes[lane] >> i * kFormat.bits()) * scale);
    }
  }
  if (side == kTwoF16) {
    for (u32& value : results) value = f16_bits(float_of(value));
  } else if (side == kTwoBf16) {
    for (u32& value : results) value = bf16_bits(float_of(value));
  }
  if (side >= kTwoF16) {
    for (int lane = 0; lane < kLanes; ++lane) results[lane] |= results[kLanes + lane] << 16;
  }
  write_result(wave, in, side == kTwoF32 ? Type::kBits64 : Type::kBits32, results.data());
}

// The scaled forms pick the source's byte or half with op_sel, and the others with SDWA.
template <int kBits>
bool bind_widening(Instruction& in) {
  if (in.op_sel == 0) return true;
  Operand& source = in.operands[1];
  source.bits = in.opcode->variant == kOneF32 ? kBits : 2 * kBits;
  source.shift = in.op_sel * source.bits;
  return source.shift < 32;
}

template <const ElementFormat& kFormat>
void add_small_format(std::string_view small) {
  const Opcode common{.unit = Unit::kVector, .traits = kReadsExec | kLaneLocal, .accepts = kOpSel | kSigns};
  const auto narrowing = [&](const std::string& name, WideSide side, Type source) {
    Opcode& row = add_opcode(name, common);
    row.run = run_narrowing<kFormat>;
    row.bind = bind_narrowing<kFormat.bits()>;
    row.variant = side;
    row.sources[0] = source;
  };
  const auto widening = [&](const std::string& name, WideSide side) {
    Opcode& row = add_opcode(name, common);
    row.run = run_widening<kFormat>;
    row.bind = bind_widening<kFormat.bits()>;
    row.variant = side;
    row.accepts |= kSdwa | kDpp;
  };
  narrowing(join({"v_cvt_pk_", small, "_f32"}), kTwoF32, Type::kF32);
  narrowing(join({"v_cvt_scalef32_pk_", small, "_f32"}), kTwoF32, Type::kF32);
  narrowing(join({"v_cvt_scalef32_pk_", small, "_f16"}), kTwoF16, Type::kF16Pair);
  narrowing(join({"v_cvt_scalef32_pk_", small, "_bf16"}), kTwoBf16, Type::kBf16Pair);
  widening(join({"v_cvt_f32_", small}), kOneF32);
  widening(join({"v_cvt_pk_f32_", small}), kTwoF32);
  widening(join({"v_cvt_scalef32_f32_", small}), kOneF32);
  widening(join({"v_cvt_scalef32_pk_f32_", small}), kTwoF32);
  widening(join({"v_cvt_scalef32_pk_f16_", small}), kTwoF16);
  widening(join({"v_cvt_scalef32_pk_bf16_", small}), kTwoBf16);
}

u32 f16_toward_zero(float x) {
  const u32 nearest = f16_bits(x);
  return std::abs(f16_value(nearest)) > std::abs(x) ? nearest - 1 : nearest;
}

void add_between_floats() {
  vector_op("v_cvt_f32_f64", [](double a) { return static_cast<float>(a); });
  vector_op("v_cvt_f64_f32", [](float a) -> double { return a; });
  vector_op("v_cvt_f16_f32", [](float a) -> Half { return a; });
  vector_op("v_cvt_f32_f16", [](Half a) -> float { return a; });
  vector_op("v_cvt_f32_bf16", [](Bf16Pair a) { return a[0]; });
  vector_op("v_cvt_pk_bf16_f32", [](float a, float b) { return bf16_bits(a) | bf16_bits(b) << 16; });
  vector_op("v_cvt_pk_f16_f32", [](float a, float b) { return f16_bits(a) | f16_bits(b) << 16; });
  vector_op("v_cvt_pkrtz_f16_f32", [](float a, float b) { return f16_toward_zero(a) | f16_toward_zero(b) << 16; });
}

template <class Float, class Integer>
void add_with_integer(std::string_view real, std::string_view integer) {
  using Real = std::conditional_t<std::is_same_v<Float, double>, double, float>;
  vector_op(join({"v_cvt", real, integer}), [](Integer a) -> Float { return static_cast<Real>(a); });
  vector_op(join({"v_cvt", integer, real}), [](Float a) { return to_integer<Integer, Real>(a); });
}

}  // namespace

void add_conversion_opcodes() {
  add_between_floats();
  add_with_integer<Half, i16>("_f16", "_i16");
  add_with_integer<Half, u16>("_f16", "_u16");
  add_with_integer<float, i32>("_f32", "_i32");
  add_with_integer<float, u32>("_f32", "_u32");
  add_with_integer<double, i32>("_f64", "_i32");
  add_with_integer<double, u32>("_f64", "_u32");
  vector_op("v_cvt_flr_i32_f32", [](float a) { return to_integer<i32>(std::floor(a)); });
  vector_op("v_cvt_rpi_i32_f32", [](float a) { return to_integer<i32>(std::floor(a + 0.5)); });
  vector_op("v_cvt_f32_ubyte0", [](i32 a) -> float { return a & 0xFF; });
  vector_op("v_cvt_f32_ubyte1", [](i32 a) -> float { return a >> 8 & 0xFF; });
  vector_op("v_cvt_f32_ubyte2", [](i32 a) -> float { return a >> 16 & 0xFF; });
  vector_op("v_cvt_f32_ubyte3", [](i32 a) -> float { return a >> 24 & 0xFF; });
  add_small_format<formats::kE2m1>("fp4");
  add_small_format<formats::kE4m3fn>("fp8");
  add_small_format<formats::kE5m2>("bf8");
}

}  // namespace ulpgate::sim
