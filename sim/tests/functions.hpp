// Functions of three inputs for differential.hip. Each is defined for every input, on the host and on gfx950.
#pragma once

#include <cstdint>
#include <type_traits>

#define BOTH __attribute__((host, device))

inline constexpr int kMostResults = 80;

template <class T, int kCount>
using Vector = T __attribute__((ext_vector_type(kCount)));

template <class T>
BOTH uint64_t bits_of(T value) {
  uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  return bits;
}

struct Results {
  uint64_t* values;
  int* lines;  // on the host
  int count = 0;

  template <class T>
  BOTH void operator()(T value, int line = __builtin_LINE()) {
    if (lines != nullptr) lines[count] = line;
    values[count++] = bits_of(value);
  }
  // All NaNs are one.
  template <class T>
  BOTH void real(T value, int line = __builtin_LINE()) {
    (*this)(__builtin_isnan(value) ? T(12345) : value, line);
  }
};

struct Integers {
  template <class U>
  static BOTH void run(U a, U b, U c, Results& out) {
    using S = std::make_signed_t<U>;
    using Wide = std::conditional_t<sizeof(U) == 8, __uint128_t, uint64_t>;
    using SignedWide = std::conditional_t<sizeof(U) == 8, __int128_t, int64_t>;
    constexpr int kBits = 8 * sizeof(U);
    const S x = a, y = b, z = c;
    const int n = c % kBits;
    const auto put = [&](U value, int line = __builtin_LINE()) { out(value, line); };
    put(a + b), put(a - b), put(a + b + c), put(1U * a * b), put(1U * a * b + c), put(-a), put(a - 12345);
    put(Wide{a} * b >> kBits), put(SignedWide{x} * y >> kBits), put((Wide{a} + b + (c & 1)) >> kBits);
    put(a / (b | U{b == 0})), put(a % (b | U{b == 0})), put(a / 7), put(x / 10), put(x % 1000);
    put(x / (y == 0 || y == -1 ? 3 : y)), put(x % (y == 0 || y == -1 ? 3 : y));
    put(a & b), put(a | b), put(a ^ b), put(~a), put(a & ~b), put(a | ~b), put(~(a ^ c)), put(~(a & c)), put(~(b | c));
    put((a & b) | (~a & c)), put((a & b) ^ (a | c)), put((a ^ b) + c), put(a | b | c), put((b & c) | a);
    put(a << n), put(a >> n), put(x >> n), put((a << 3) + b), put((a + c) << 5), put(b << n | a);
    put(a << n | a >> (kBits - n) % kBits), put(a >> 5 | b << (kBits - 5)), put(a >> 3 & 0x3F), put(S(a << 2) >> 7);
    put(a < b ? a : b), put(a > b ? a : b), put(x < y ? x : y), put(x > z ? x : z), put(x < 0 ? -a : a);
    put(x < -9 ? -9 : x > 33 ? 33 : x), put(a > b ? a - b : b - a), put(a == b ? c : a);
    put((a <= b) | (x >= y) << 1 | (a != c) << 2 | (x < z) << 3 | (a > 4000) << 4 | (y <= -2000) << 5);
    using Us = Vector<U, 1>;
    using Ss = Vector<S, 1>;
    put(__builtin_elementwise_add_sat(Us(a), Us(b))[0]), put(__builtin_elementwise_sub_sat(Us(a), Us(b))[0]);
    put(__builtin_elementwise_add_sat(Ss(x), Ss(y))[0]), put(__builtin_elementwise_sub_sat(Ss(x), Ss(y))[0]);
    put(__builtin_popcountg(a) + b), put(__builtin_clzg(a, kBits)), put(__builtin_ctzg(a, -1));
    put(__builtin_elementwise_bitreverse(Us(a))[0]), put(__builtin_bswap64(a) >> (64 - kBits));
    out(static_cast<float>(a)), out(static_cast<float>(x)), out(static_cast<double>(a)), out(static_cast<double>(x));
  }
};

struct Fields {
  static BOTH void run(uint32_t a, uint32_t b, uint32_t c, Results& out) {
    const auto byte = [](uint32_t x, int i) { return x >> 8 * i & 0xFF; };
    const auto signed_byte = [](uint32_t x, int i) -> int32_t { return static_cast<int8_t>(x >> 8 * i); };
    const auto signed24 = [](uint32_t x) -> int64_t { return static_cast<int32_t>(x << 8) >> 8; };
    const auto most = [](auto x, auto y) { return x > y ? x : y; };
    const auto least = [](auto x, auto y) { return x < y ? x : y; };
    const auto x = static_cast<int32_t>(a), y = static_cast<int32_t>(b), z = static_cast<int32_t>(c);
    out(byte(a, 1) + byte(b, 2)), out(signed_byte(a, 2) * signed_byte(b, 1)), out((a >> 16) - byte(c, 0));
    out(byte(a, 3) | byte(b, 0) << 8 | byte(a, 1) << 24), out((a & 0xFFFF) | b << 16), out(a >> 16 | (b & 0xFFFF0000));
    out((a & 0xFFFF00FF) | byte(b + c, 0) << 8), out(static_cast<float>(byte(a, 2))),
        out(static_cast<float>(byte(b, 3)));
    out((a & 0xFFFFFF) * (b & 0xFFFFFF) + c), out(uint64_t{a & 0xFFFFFF} * (c & 0xFFFFFF)),
        out(signed24(a) * signed24(b));
    out(uint64_t{a} * b + (uint64_t{c} << 20)), out(int64_t{x} * y + z), out(int32_t{static_cast<int16_t>(a)});
    out(a >> b % 32 & ((1U << c % 32) - 1)), out(((1U << a % 32) - 1) << b % 32), out(a | 1U << b % 32);
    out(static_cast<uint32_t>((uint64_t{a} << 32 | b) >> c % 32)), out((a >> b % 32 & 1) != 0 ? c : 77);
    out(most(most(x, y), z)), out(least(least(a, b), c)), out(most(least(x, y), least(most(x, y), z)));
    out(most(most(a, b), c)), out(byte(a, 1) < byte(b, 2));
    uint32_t dot = c, signed_dot = c;
    for (int i = 0; i < 4; ++i) dot += byte(a, i) * byte(b, i), signed_dot += signed_byte(a, i) * signed_byte(b, i);
    out(dot), out(signed_dot);
  }
};

struct Floats {
  template <class F>
  static BOTH void run(F a, F b, F c, Results& out) {
    const auto put = [&](F value, int line = __builtin_LINE()) { out.real(value, line); };
    // Which zero a minimum gives is open, and so is what it makes of a signalling NaN.
    const F p = a != a ? F(__builtin_nanf("")) : a, q = b != b ? F(__builtin_nanf("")) : b;
    put(a + b), put(a - b), put(a * b), put(a / b), put(F(1) / c), put(a * F(0.5)), put(F(3.25) - a), put(-a * b);
    put(__builtin_elementwise_abs(a) + -__builtin_elementwise_abs(b)), put(__builtin_elementwise_copysign(a, b));
    if constexpr (sizeof(F) > 2) {
      put(__builtin_elementwise_fma(a, b, c)), put(__builtin_elementwise_fma(a, F(1.7), -c));
      put(__builtin_elementwise_fma(b, c, F(0.3)));
    }
    put(__builtin_elementwise_sqrt(a)), put(__builtin_elementwise_floor(a)), put(__builtin_elementwise_ceil(a));
    put(__builtin_elementwise_trunc(a)), put(__builtin_elementwise_rint(a)), put(__builtin_elementwise_round(a));
    put(__builtin_elementwise_min(p, q) + F(0)), put(__builtin_elementwise_max(p, q) + F(0));
    put(__builtin_elementwise_min(__builtin_elementwise_max(p, F(0)), F(1)) + F(0));
    put(__builtin_elementwise_min(__builtin_elementwise_max(q, F(-2)), F(7)) + F(0));
    put(__builtin_elementwise_maximum(a, c)),
        put(__builtin_elementwise_minimum(__builtin_elementwise_minimum(a, b), c));
    out((a < b) | (a <= c) << 1 | (a == b) << 2 | (b > c) << 3 | !(a >= b) << 4 | __builtin_islessgreater(a, c) << 5);
    out(__builtin_isunordered(b, c) | __builtin_isnormal(a) << 1 | __builtin_isinf(a) << 2 |
        __builtin_issubnormal(a) << 3);
    out.real(static_cast<float>(a)), out.real(static_cast<double>(b)), out.real(static_cast<_Float16>(c));
    const F small = a > F(-30000) && a < F(30000) ? a : F(0), size = __builtin_elementwise_abs(b);
    out(static_cast<int16_t>(small)), out(static_cast<int32_t>(small)), out(static_cast<int64_t>(small));
    out(size < 4e9 ? static_cast<uint32_t>(size) : 0), out(size < 1e19 ? static_cast<uint64_t>(size) : 0);
    put(static_cast<F>(static_cast<int16_t>(bits_of(c))));
    int exponent = 0;
    const int shift = static_cast<int>(bits_of(c) % 600) - 300;
    if constexpr (sizeof(F) == 4) put(__builtin_ldexpf(a, shift)), put(__builtin_frexpf(small, &exponent));
    if constexpr (sizeof(F) == 8) put(__builtin_ldexp(a, 8 * shift)), put(__builtin_frexp(small, &exponent));
    out(exponent);
  }
};

struct Pairs {
  template <class T>
  static BOTH Vector<T, 2> pair(uint64_t bits) {
    Vector<T, 2> value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
  }

  template <class T>
  static BOTH void reals(Vector<T, 2> a, Vector<T, 2> b, Vector<T, 2> c, Results& out) {
    for (const Vector<T, 2> value : {a + b, a * c.yx, b.xx - c, -a.yy * T(2), c + T(0.1)}) {
      out.real(T{value.x}), out.real(T{value.y});
    }
  }

  template <class T>
  static BOTH void integers(Vector<T, 2> a, Vector<T, 2> b, Vector<T, 2> c, Results& out) {
    out(a >> (c & 15)), out(__builtin_elementwise_max(a, b.yx)), out(__builtin_elementwise_min(a.xx, c));
    out(__builtin_elementwise_add_sat(a, b)), out(__builtin_elementwise_sub_sat(a, c));
    if constexpr (std::is_unsigned_v<T>)
      out(a + b), out(a - c.yx), out(a * b), out(a * c + b), out(a << (b & 15)), out(a + 3);
  }

  static BOTH void run(uint64_t a, uint64_t b, uint64_t c, Results& out) {
    reals<float>(pair<float>(a), pair<float>(b), pair<float>(c), out);
    reals<_Float16>(pair<_Float16>(a), pair<_Float16>(b >> 32), pair<_Float16>(c >> 16), out);
    integers<uint16_t>(pair<uint16_t>(a), pair<uint16_t>(b), pair<uint16_t>(c), out);
    integers<int16_t>(pair<int16_t>(a), pair<int16_t>(b), pair<int16_t>(c), out);
    const auto fused = __builtin_elementwise_fma(pair<float>(a), pair<float>(b).yx, pair<float>(c));
    const auto halves = pair<_Float16>(b);
    const auto narrow = __builtin_convertvector(pair<float>(c), Vector<_Float16, 2>);
    out.real(float{fused.x}), out.real(float{fused.y}), out.real(_Float16{narrow.x}), out.real(_Float16{narrow.y});
    out.real(__builtin_fmaf(halves.x, halves.y, pair<float>(a).y));
  }
};

// Branches, loops, calls, tables, and arrays in registers and in scratch.
struct Control {
  static BOTH __attribute__((noinline)) uint32_t divisor(uint32_t a, uint32_t b) {
    while (b != 0) a %= b, a ^= b, b ^= a, a ^= b;
    return a;
  }
  static BOTH __attribute__((noinline)) uint32_t mixed(uint32_t a, uint32_t b) { return a * 31 + (b >> 3); }
  // NOLINTNEXTLINE(misc-no-recursion)
  static BOTH __attribute__((noinline)) uint32_t tree(uint32_t a, uint32_t depth) {
    return depth == 0 ? a : tree(a + 1, depth - 1) * 3 ^ tree(a >> 1, depth / 2);
  }
  static BOTH __attribute__((noinline)) void bump(uint16_t* items, uint32_t index) { items[index] += items[index / 2]; }

  static BOTH void run(uint32_t a, uint32_t b, uint32_t c, Results& out) {
    static constexpr int8_t kPrimes[] = {2, -3, 5, -7, 11, -13, 17, -19, 23, -29, 31};
    out(divisor(a, b)), out((c % 3 == 0 ? divisor : mixed)(b, c)), out(tree(a, b % 5)), out(int{kPrimes[a % 11]});
    uint32_t state = a;
    for (uint32_t i = 0; i < c % 9; ++i) {
      switch ((state ^ b >> i) % 5) {
        case 0:
          state = state * 5 + 1;
          continue;
        case 1:
          state ^= c;
          break;
        case 3:
          i += state % 2;
          [[fallthrough]];
        default:
          state -= i;
      }
      if (state % 13 == 0) break;
    }
    out(state);
    Vector<uint32_t, 16> in_registers = b;
    in_registers[a % 16] = c;
    in_registers[c % 16] += a;
    out(in_registers[b % 16] + in_registers[3]);
    uint16_t in_scratch[50];
    for (uint32_t i = 0; i < 50; ++i) in_scratch[i] = a >> i % 20;
    bump(in_scratch, b % 50);
    out(in_scratch[b % 50] + in_scratch[c % 50]);
  }
};
