// The three opcodes around the Newton steps of an IEEE division. The first scales the operands away from overflow
// and denormals, the second undoes that in the last step, and the third supplies the special cases.
#include <cmath>

#include "sim/isa/lanes.hpp"
#include "sim/machine/wave.hpp"

namespace ulpgate::sim {
namespace {

template <class T>
struct Division {
  static constexpr bool kIsDouble = std::is_same_v<T, double>;
  using Wider = std::conditional_t<kIsDouble, long double, double>;
  static constexpr int kScale = kIsDouble ? 128 : 64;
  static constexpr int kWidestRatio = kIsDouble ? 768 : 96;
  static constexpr int kSmallNumerator = kIsDouble ? 53 : 23;

  static int exponent_field(T x) {
    if constexpr (kIsDouble) return formats::exponent_of(x) + 1023;
    return static_cast<int>(bits_of(static_cast<float>(x)) >> 23 & 0xFF);
  }
  static bool is_denormal(Wider x) { return std::abs(x) < std::numeric_limits<T>::min(); }

  // `x` is the numerator or the denominator. The flag says that the quotient comes out scaled.
  static std::pair<T, bool> scale(T x, T denominator, T numerator) {
    if (numerator == 0 || denominator == 0) return {std::numeric_limits<T>::quiet_NaN(), false};
    const T up = std::ldexp(x, kScale), down = std::ldexp(x, -kScale);
    if (exponent_field(numerator) - exponent_field(denominator) >= kWidestRatio) {
      return {x == denominator ? up : x, true};
    }
    if (is_denormal(denominator)) return {up, false};
    const bool is_tiny = is_denormal(Wider{numerator} / denominator);
    if (is_denormal(1 / Wider{denominator})) return {!is_tiny || x == denominator ? down : x, is_tiny};
    if (is_tiny) return {x == numerator ? up : x, true};
    return {exponent_field(numerator) <= kSmallNumerator ? up : x, false};
  }

  static void run_scale(Wave& wave, const Instruction& in) {
    std::array<WideLanes, 3> spare;
    std::array<const u32*, 3> from{};
    for (int i = 0; i < 3; ++i) from[i] = read_lanes(wave, in, in.source(i), kTypeOf<T>, spare[i]);
    WideLanes results{};
    u64 flags = 0;
    for_each_lane(wave.exec(), [&](int lane) {
      const auto [value, flag] =
          scale(load_lane<T>(from[0], lane), load_lane<T>(from[1], lane), load_lane<T>(from[2], lane));
      store_lane(results.data(), lane, value);
      flags |= u64{flag} << lane;
    });
    write_result(wave, in, kTypeOf<T>, results.data());
    wave.registers.write(in.operands[1], flags);
  }

  static T last_step(T a, T b, T quotient, bool is_scaled) {
    const T rounded = std::fma(a, b, quotient);
    if (!is_scaled) return rounded;
    // It rounds only once, so a denormal result must know on which side of `rounded` the exact value lies.
    const T rest = std::fma(a, b, quotient - rounded);
    const Wider nudge = rest == 0 ? 0 : std::copysign(rounded * std::numeric_limits<T>::epsilon() / 128, rest);
    return static_cast<T>(std::ldexp(rounded + nudge, std::abs(quotient) >= 1 ? kScale : -kScale));
  }

  static T fix_up(T quotient, T denominator, T numerator) {
    const T exact = numerator / denominator;
    const bool is_special = !std::isfinite(exact) || exact == 0;
    return is_special ? exact : std::copysign(quotient, exact);
  }
};

bool append_vcc(Instruction& in) {
  in.operands[in.operand_count++] = {.reg = kVcc, .count = 2, .kind = Operand::Kind::kRegister};
  return true;
}

template <class T>
void add_division(std::string_view type) {
  add_opcode(join({"v_div_scale", type}), {.run = Division<T>::run_scale,
                                           .unit = Unit::kVector,
                                           .dests = 2,
                                           .traits = kReadsExec | kLaneLocal,
                                           .accepts = kSigns,
                                           .sources = {kTypeOf<T>, kTypeOf<T>, kTypeOf<T>}});
  vector_op(join({"v_div_fmas", type}), [](T a, T b, T c, bool vcc) {
    return Division<T>::last_step(a, b, c, vcc);
  }).bind = append_vcc;
  vector_op(join({"v_div_fixup", type}), [](T q, T d, T n) { return Division<T>::fix_up(q, d, n); });
}

}  // namespace

void add_division_opcodes() {
  add_division<float>("_f32");
  add_division<double>("_f64");
  vector_op("v_div_fixup_legacy_f16", [](Half q, Half d, Half n) -> Half { return Division<float>::fix_up(q, d, n); });
  alias("v_div_fixup_f16", "v_div_fixup_legacy_f16", kKeepsHalf);
}

}  // namespace ulpgate::sim
