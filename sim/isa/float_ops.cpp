// Vector arithmetic on f16, f32 and f64.
//
// The transcendental opcodes are good to about 1 ulp on the hardware. Here they are rounded from f64.
#include <cmath>
#include <numbers>

#include "sim/isa/lanes.hpp"

namespace ulpgate::sim {
namespace {

// What arithmetic on T is done in. For f16, rounding twice is harmless except in a fused multiply-add.
template <class T>
using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;

// -0 is less than +0, and a NaN loses, unless it signals in IEEE mode. It works on the bits, so that it vectorizes.
template <bool kIsMax, class T>
T extreme(T a, T b, LaneContext at) {
  using Bits = std::conditional_t<sizeof(T) == 8, i64, i32>;
  constexpr Bits kSize = std::numeric_limits<Bits>::max(), kQuiet = Bits{1} << (std::numeric_limits<T>::digits - 2);
  constexpr auto kInfinity = std::bit_cast<Bits>(std::numeric_limits<T>::infinity());
  const Bits least_ignored = (at.mode & kModeIeee) != 0 ? kInfinity + kQuiet : kInfinity + 1;
  const auto rank = [=](Bits x) {
    const Bits ordered = x ^ (x >> (8 * sizeof x - 1) & kSize), size = x & kSize;
    const Bits of_nan = size < least_ignored ? kSize : -kSize;
    return size > kInfinity ? of_nan : kIsMax ? ordered : ~ordered;
  };
  const auto x = std::bit_cast<Bits>(a), y = std::bit_cast<Bits>(b);
  const Bits chosen = rank(x) >= rank(y) ? x : y;
  return std::bit_cast<T>((chosen & kSize) > kInfinity ? chosen | kQuiet : chosen);
}

template <bool kIsMax, class T>
T extreme(T a, T b, T c, LaneContext at) {
  return extreme<kIsMax>(extreme<kIsMax>(a, b, at), c, at);
}

template <bool kIsMax>
float extreme_or_nan(float a, float b, float c) {
  return ((a != a) | (b != b) | (c != c)) ? std::numeric_limits<float>::quiet_NaN() : extreme<kIsMax>(a, b, c, {});
}

float median(float a, float b, float c, LaneContext at) {
  const float middle = extreme<true>(extreme<false>(a, b, at), extreme<false>(extreme<true>(a, b, at), c, at), at);
  return ((a != a) | (b != b) | (c != c)) ? extreme<false>(a, b, c, at) : middle;
}

template <class T>
T fused(T a, T b, T c) {
  if constexpr (std::is_same_v<T, Half>) {
    return to_odd(double{a} * b + c);
  } else {
    return std::fma(a, b, c);
  }
}

template <class T>
T fraction(T x) {
  constexpr Real<T> kBelowOne = 1 - (std::is_same_v<T, Half> ? 0x1p-11 : std::numeric_limits<Real<T>>::epsilon() / 2);
  return std::min(x - std::floor(Real<T>{x}), kBelowOne);
}

template <class T>
void add_basics(std::string_view type) {
  using R = Real<T>;
  using Exponent = std::conditional_t<std::is_same_v<T, Half>, i16, i32>;
  const auto named = [=](std::string_view stem) { return join({stem, type}); };
  vector_op(named("v_add"), [](T a, T b) -> T { return a + b; });
  vector_op(named("v_mul"), [](T a, T b) -> T { return a * b; });
  vector_op(named("v_fma"), [](T a, T b, T c) { return fused(a, b, c); });
  vector_op(named("v_min"), [](T a, T b, LaneContext at) -> T { return extreme<false, R>(a, b, at); });
  vector_op(named("v_max"), [](T a, T b, LaneContext at) -> T { return extreme<true, R>(a, b, at); });
  vector_op(named("v_trunc"), [](T a) -> T { return std::trunc(R{a}); });
  vector_op(named("v_ceil"), [](T a) -> T { return std::ceil(R{a}); });
  vector_op(named("v_floor"), [](T a) -> T { return std::floor(R{a}); });
  vector_op(named("v_rndne"), [](T a) -> T { return std::nearbyint(R{a}); });
  vector_op(named("v_fract"), [](T a) { return fraction(a); });
  vector_op(named("v_ldexp"), [](T a, Exponent n) -> T {
    if constexpr (std::is_same_v<T, double>) return std::ldexp(a, n);
    return static_cast<R>(a * formats::power_of_two(std::clamp<int>(n, -400, 400)));
  });
  vector_op(named("v_frexp_mant"), [](T a) -> T {
    int exponent = 0;
    return std::frexp(R{a}, &exponent);
  });
  vector_op(named(sizeof(Exponent) == 2 ? "v_frexp_exp_i16" : "v_frexp_exp_i32"),
            [](T a) -> Exponent { return std::isfinite(R{a}) && a != 0 ? std::ilogb(R{a}) + 1 : 0; });
  alias(named("v_fmac"), named("v_fma"), kAccumulates);
}

// In f32 they flush denormals, whatever the mode. No f16 is an f32 denormal.
template <class T, class Function>
void add_transcendental(const std::string& name, Function /*function*/) {
  vector_op(name, [](T a) -> T {
    if constexpr (std::is_same_v<T, double>) {
      return Function{}(a);
    } else {
      return flush(static_cast<float>(Function{}(double{flush(a)})));
    }
  });
}

template <class T>
void add_roots(std::string_view type) {
  add_transcendental<T>(join({"v_rcp", type}), [](double x) { return 1 / x; });
  add_transcendental<T>(join({"v_sqrt", type}), [](double x) { return std::sqrt(x); });
  add_transcendental<T>(join({"v_rsq", type}), [](double x) { return 1 / std::sqrt(x); });
}

double radians(double turns) { return 2 * std::numbers::pi * std::remainder(turns, 1); }

template <class T>
void add_narrow_only(std::string_view type) {
  const auto named = [=](std::string_view stem) { return join({stem, type}); };
  const uint32_t three = std::is_same_v<T, Half> ? kKeepsHalf : 0U;
  vector_op(named("v_sub"), [](T a, T b) -> T { return a - b; });
  vector_op(named("v_subrev"), [](T a, T b) -> T { return b - a; });
  vector_op(
      named("v_min3"), [](T a, T b, T c, LaneContext at) -> T { return extreme<false, float>(a, b, c, at); }, three);
  vector_op(
      named("v_max3"), [](T a, T b, T c, LaneContext at) -> T { return extreme<true, float>(a, b, c, at); }, three);
  vector_op(named("v_med3"), [](T a, T b, T c, LaneContext at) -> T { return median(a, b, c, at); }, three);
  vector_op(named("v_minimum3"), [](T a, T b, T c) -> T { return extreme_or_nan<false>(a, b, c); });
  vector_op(named("v_maximum3"), [](T a, T b, T c) -> T { return extreme_or_nan<true>(a, b, c); });
  add_transcendental<T>(named("v_exp"), [](double x) { return std::exp2(x); });
  add_transcendental<T>(named("v_log"), [](double x) { return std::log2(x); });
  add_transcendental<T>(named("v_sin"), [](double x) { return std::sin(radians(x)); });
  add_transcendental<T>(named("v_cos"), [](double x) { return std::cos(radians(x)); });
}

template <class Pair>
void add_dot(std::string_view type) {
  vector_op(join({"v_dot2_f32", type}), [](Pair a, Pair b, float c) {
    return static_cast<float>(double{a[0]} * b[0] + double{a[1]} * b[1] + c);
  }).accepts = kDpp | kClamp;
  alias(join({"v_dot2c_f32", type}), join({"v_dot2_f32", type}), kAccumulates);
}

}  // namespace

void add_float_opcodes() {
  add_basics<Half>("_f16");
  add_basics<float>("_f32");
  add_basics<double>("_f64");
  add_roots<Half>("_f16");
  add_roots<float>("_f32");
  add_roots<double>("_f64");
  add_narrow_only<Half>("_f16");
  add_narrow_only<float>("_f32");
  add_dot<HalfPair>("_f16");
  add_dot<Bf16Pair>("_bf16");
  alias("v_fma_legacy_f16", "v_fma_f16");
  alias("v_fma_f16", "v_fma_legacy_f16", kKeepsHalf);
  alias("v_fmamk_f32", "v_fma_f32");
  alias("v_fmaak_f32", "v_fma_f32");
  alias("v_rcp_iflag_f32", "v_rcp_f32");
  vector_op("v_mul_legacy_f32", [](float a, float b) { return a == 0 || b == 0 ? 0 : a * b; });
}

}  // namespace ulpgate::sim
