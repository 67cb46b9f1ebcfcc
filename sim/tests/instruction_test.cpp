// Instructions that the host has no counterpart for, against their formulas and the number formats.
#include <cmath>

#include "reference/formats/element.hpp"
#include "sim/tests/support.hpp"
#include "verify/cases/random.hpp"

namespace ulpgate::sim {
namespace {

using namespace formats;

constexpr ElementFormat kF16{"f16", 5, 10, 15, Specials::kIeee};
constexpr ElementFormat kInt8{"i8", 0, 7, 0, Specials::kNone};  // only its width is used

// The registers of one lane.
struct Lane : std::array<uint32_t, 64> {
  float real(int dword) const { return std::bit_cast<float>((*this)[dword]); }
  void set_real(int dword, double value) { (*this)[dword] = std::bit_cast<uint32_t>(static_cast<float>(value)); }
  uint32_t item(int dword, int index, int bits) const {
    const int at = dword + index * bits / 32;
    return ((*this)[at] | uint64_t{(*this)[at + 1]} << 32) >> index * bits % 32 & ((uint64_t{1} << bits) - 1);
  }
  void set_item(int dword, int index, int bits, uint64_t code) {
    (*this)[dword + index * bits / 32] |= code << index * bits % 32;
    (*this)[dword + index * bits / 32 + 1] |= code << index * bits % 32 >> 32;
  }
};
using Lanes = std::vector<Lane>;

struct Matrix {
  const char* kernel;
  int rows, depth;
  const ElementFormat *a, *b;
};

// The lane and the item that hold element k of this row of A, or column of B.
std::pair<int, int> place_of(const Matrix& shape, const ElementFormat& format, int row, int k) {
  const int groups = 64 / shape.rows, items = shape.depth / groups;
  if (format.bits() == 8 && items == 32) return {row + shape.rows * (k / 16 % groups), k % 16 + k / 16 / groups * 16};
  return {row + shape.rows * (k / items), k % items};
}

class Instructions : public Simulator {
 protected:
  Lanes apply(const char* kernel, const Lanes& in) {
    Lane* out = allocate<Lane>(in.size());
    ok(run(load(kTestFolder + "sim_instructions.co", kernel), in.size() / 64, 64, out, upload(in)));
    return download(out, in.size());
  }

  // Returns D[0][0] of one row of A and one column of B, whose scales are 1.
  float dot(const Matrix& shape, const std::vector<std::pair<double, double>>& terms, bool is_harsh) {
    configure({0, 0, 0, is_harsh ? 1 : 0, 0});
    Lanes in(64);
    for (Lane& lane : in) lane[32] = lane[33] = 0x7F7F7F7F;
    for (int k = 0; k < std::ssize(terms); ++k) {
      const auto [lane, item] = place_of(shape, *shape.a, 0, k);
      in[lane].set_item(0, item, shape.a->bits(), encode(*shape.a, terms[k].first));
      in[lane].set_item(8, item, shape.b->bits(), encode(*shape.b, terms[k].second));
    }
    return apply(shape.kernel, in)[0].real(0);
  }

  void check_matrix(const Matrix& shape);

  Random random{1};
};

constexpr Matrix kBf16Matrix{"mfma_f32_16x16x32_bf16", 16, 32, &kBf16, &kBf16};
constexpr Matrix kFp8Matrix{"scaled_32x32x64_0_0", 32, 64, &kE4m3fn, &kE4m3fn};
constexpr Matrix kMixedMatrix{"scaled_16x16x128_0_4", 16, 128, &kE4m3fn, &kE2m1};

// Values are small multiples of 1/2, so that every sum is exact under both models.
void Instructions::check_matrix(const Matrix& shape) {
  const bool is_scaled = shape.kernel[0] == 's', is_integer = shape.a == &kInt8;
  Lanes in(64);
  for (Lane& lane : in) {
    for (const int dword : {32, 33})
      lane[dword] = 0x7E7E7E7E + (random.bits() & 0x01010101) + (random.bits() & 0x01010101);
    for (int dword = 16; dword < 32; ++dword) {
      is_integer ? void(lane[dword] = random.between(-99, 99)) : lane.set_real(dword, random.between(-99, 99));
    }
  }
  std::array<std::vector<double>, 2> values;
  for (const int side : {0, 1}) {
    const ElementFormat& format = side == 0 ? *shape.a : *shape.b;
    for (int i = 0; i < shape.rows * shape.depth; ++i) {
      const int row = i / shape.depth, k = i % shape.depth;
      const double value = is_integer ? random.between(-128, 127) : random.between(-4, 4) / 2.0;
      const auto [lane, item] = place_of(shape, format, row, k);
      in[lane].set_item(8 * side, item, format.bits(),
                        is_integer ? static_cast<int>(value) & 0xFF : encode(format, value));
      const int scale =
          is_scaled ? static_cast<int>(in[row + shape.rows * (k / 32)].item(32 + side, 1 + side, 8)) : 127;
      values[side].push_back(std::ldexp(value, scale - 127));
    }
  }
  const Lanes out = apply(shape.kernel, in);
  for (int lane = 0; lane < 64; ++lane) {
    for (int r = 0; r < shape.rows * shape.rows / 64; ++r) {
      const int row = 8 * (r / 4) + 4 * (lane / shape.rows) + r % 4, column = lane % shape.rows;
      double sum = is_integer ? static_cast<int32_t>(in[lane][16 + r]) : in[lane].real(16 + r);
      for (int k = 0; k < shape.depth; ++k)
        sum += values[0][row * shape.depth + k] * values[1][column * shape.depth + k];
      ASSERT_EQ(is_integer ? static_cast<int32_t>(out[lane][r]) : out[lane].real(r), sum) << shape.kernel;
    }
  }
}

TEST_F(Instructions, MatricesFollowTheirLayouts) {
  // A[3][85], from the ISA's own tables.
  EXPECT_EQ(place_of(kMixedMatrix, kE2m1, 3, 85), std::pair(35, 21));
  EXPECT_EQ(place_of(kMixedMatrix, kE4m3fn, 3, 85), std::pair(19, 21));
  for (const int is_harsh : {0, 1}) {
    configure({0, 0, 0, is_harsh, 0});
    for (const Matrix& shape :
         {kBf16Matrix, kFp8Matrix, kMixedMatrix, Matrix{"mfma_f32_32x32x16_bf16", 32, 16, &kBf16, &kBf16},
          Matrix{"mfma_f32_32x32x8f16", 32, 8, &kF16, &kF16},
          Matrix{"mfma_f32_16x16x32_fp8_bf8", 16, 32, &kE4m3fn, &kE5m2},
          Matrix{"mfma_f32_16x16x4f32", 16, 4, &kF32, &kF32}, Matrix{"mfma_i32_16x16x64_i8", 16, 64, &kInt8, &kInt8},
          Matrix{"scaled_16x16x128_4_4", 16, 128, &kE2m1, &kE2m1},
          Matrix{"scaled_16x16x128_2_3", 16, 128, &kE2m3, &kE3m2},
          Matrix{"scaled_32x32x64_4_1", 32, 64, &kE2m1, &kE5m2}}) {
      check_matrix(shape);
    }
  }
  EXPECT_THAT(findings(), IsEmpty());
}

TEST_F(Instructions, HarshSumsCutWhatExactSumsKeep) {
  // 13 bits below 2^8, the unit is 2^-5. A zero product does not raise it.
  const std::vector<std::pair<double, double>> fp8{{16, 16}, {0, 448}, {-0.875, 0.125}, {0.125, 0.125}};
  EXPECT_EQ(dot(kFp8Matrix, fp8, false), 256 - 0.109375 + 0.015625);
  EXPECT_EQ(dot(kFp8Matrix, fp8, true), 256 - 0.09375);
  const std::vector<std::pair<double, double>> bf16{{1, 1}, {-1, 1}, {0x1p-12, 0x1.8p-12}};
  EXPECT_EQ(dot(kBf16Matrix, bf16, false), 0x1.8p-24);
  EXPECT_EQ(dot(kBf16Matrix, bf16, true), 0x1p-24);
  for (const bool is_harsh : {false, true}) {
    EXPECT_EQ(dot(kBf16Matrix, {{-INFINITY, 2}, {1, 1}}, is_harsh), -INFINITY);
    EXPECT_TRUE(std::isnan(dot(kBf16Matrix, {{INFINITY, 0}}, is_harsh)));
    EXPECT_TRUE(std::isnan(dot(kFp8Matrix, {{NAN, 0}}, is_harsh)));
  }
}

TEST_F(Instructions, NarrowingRoundsOnceAndKeepsTheRest) {
  Lanes in(64 * 32);
  for (Lane& lane : in) {
    const int exponent = static_cast<int>(random.one_in(2) ? random.between(-3, 3) : random.between(-100, 100));
    for (const int i : {0, 1}) {
      const double significand = random.between(-64, 64) / 32.0 + random.pick({0.0, 0.0, 0x1p-20, -0x1p-9});
      lane.set_real(i, std::ldexp(significand, exponent + static_cast<int>(random.between(-6, 10))));
    }
    lane[2] = (exponent + 127) << 23 | (random.bits() & 0x807FFFFF);
    lane[3] = random.bits();
  }
  const Lanes out = apply("narrows", in);
  for (size_t i = 0; i < in.size(); ++i) {
    const double x = in[i].real(0), y = in[i].real(1), scale = power_of_two(exponent_of(in[i].real(2)));
    const auto packed = [&](const ElementFormat& format, double low, double high, int shift) {
      const uint32_t kept = in[i][3] & ~(((uint64_t{1} << 2 * format.bits()) - 1) << shift);
      return kept | (encode(format, low) | encode(format, high) << format.bits()) << shift;
    };
    const double short_x = decode(kBf16, encode(kBf16, x)), short_y = decode(kBf16, encode(kBf16, y));
    ASSERT_THAT(
        std::vector(out[i].begin(), out[i].begin() + 7),
        ElementsAre(packed(kBf16, x, y, 0), packed(kE2m1, x / scale, y / scale, 16),
                    packed(kE2m1, short_x / scale, short_y / scale, 8), packed(kE4m3fn, x / scale, y / scale, 16),
                    packed(kE4m3fn, short_x / scale, short_y / scale, 16), packed(kE5m2, x / scale, y / scale, 0),
                    packed(kE4m3fn, x, y, 16)));
  }
  EXPECT_THAT(findings(), IsEmpty());

  in[7][2] = 0xFF << 23;
  apply("narrows", in);
  EXPECT_THAT(findings(), ElementsAre(testing::AllOf(HasSubstr("undefined-data"), HasSubstr("lane 7"))));
}

TEST_F(Instructions, WideningGivesEveryCodesValue) {
  Lanes in(256 * 6);
  for (uint32_t i = 0; i < in.size(); ++i) {
    in[i][0] = (i % 256 * 0x01010101) ^ 0x5A31C700;
    in[i][1] = std::array{127, 0, 255, 254, 120, 140}[i / 256] << 23 | 0x400000;
  }
  const Lanes out = apply("widens", in);
  for (size_t i = 0; i < in.size(); ++i) {
    const double scale = in[i][1] >> 23 == 255 ? NAN : power_of_two(static_cast<int>(in[i][1] >> 23) - 127);
    const auto value = [&](const ElementFormat& format, int index) {
      return decode(format, in[i].item(0, index, format.bits()));
    };
    const std::array expected{value(kE2m1, 2) * scale,   value(kE2m1, 3) * scale, value(kE4m3fn, 2) * scale,
                              value(kE4m3fn, 3) * scale, value(kE5m2, 2) * scale, value(kE4m3fn, 1) * scale,
                              value(kE5m2, 2),           value(kE5m2, 3),         value(kE4m3fn, 3),
                              value(kE2m1, 4) * scale,   value(kE2m1, 5) * scale, value(kE4m3fn, 2) * scale,
                              value(kE4m3fn, 3) * scale};
    for (int j = 0; j < std::ssize(expected); ++j) {
      const ElementFormat& format = j < 9 ? kF32 : kBf16;
      const uint32_t got = j < 9 ? out[i][j] : out[i].item(9, j - 9, 16);
      ASSERT_TRUE(std::isnan(expected[j]) ? is_nan(format, got) : got == encode(format, expected[j])) << i << " " << j;
    }
  }
}

TEST_F(Instructions, LanesMove) {
  const Lanes out = apply("moves_lanes", Lanes(64));
  for (int l = 0; l < 64; ++l) {
    const int t = l % 16, base = l - t;
    EXPECT_THAT(std::vector<int>(out[l].begin(), out[l].begin() + 21),
                testing::ElementsAreArray({l ^ 1,
                                           t < 14 ? l + 2 : 999,
                                           t >= 3 ? l - 3 : 999,
                                           base + (t + 11) % 16,
                                           l < 63 ? l + 1 : 999,
                                           l > 0 ? l - 1 : 999,
                                           base + 15 - t,
                                           l ^ 7,
                                           base + 7,
                                           (l & 16) != 0 ? base - 1 : 999,
                                           l >= 32 && (l & 4) == 0 ? 31 : 999,
                                           t > 0 ? 99 + l : 0,
                                           (l & 16) == 0 ? l : 100 + l - 16,
                                           (l & 16) == 0 ? l + 16 : 100 + l,
                                           l < 32 ? l : 100 + l - 32,
                                           l < 32 ? l + 32 : 100 + l,
                                           (l * 5 + 3) % 64,
                                           (l + 55) % 64,
                                           l ^ 6,
                                           141,
                                           (l + 2) / 3}));
  }
  EXPECT_THAT(findings(), IsEmpty());
}

TEST_F(Instructions, TransposedReadsGiveEachLaneAColumn) {
  Lanes in(64);
  for (Lane& lane : in) lane[0] = random.bits(), lane[1] = random.bits();
  const Lanes out = apply("transposes", in);
  for (int l = 0; l < 64; ++l) {
    const int t = l % 16, base = l - t;
    for (int e = 0; e < 16; ++e) EXPECT_EQ(out[l].item(0, e, 4), in[base + e].item(0, t, 4));
    for (int e = 0; e < 8; ++e) EXPECT_EQ(out[l].item(2, e, 8), in[base + 2 * e + t / 8].item(0, t % 8, 8));
    for (int e = 0; e < 4; ++e) EXPECT_EQ(out[l].item(4, e, 16), in[base + 4 * e + t / 4].item(0, t % 4, 16));
  }
}

TEST_F(Instructions, AtomicsLoseNoUpdate) {
  configure({5, 0, 4, 0, 0});
  for (const int is_in_lds : {0, 1}) {
    const uint32_t grid = is_in_lds != 0 ? 1 : 8, lanes = 64 * grid;
    uint32_t* words = zeros(16);
    ok(run(load(kTestFolder + "sim_instructions.co", "updates"), grid, 64, words, is_in_lds));
    // Each bf16 sum rounds, so adding 1 stops at 256.
    const uint32_t ones = encode(kBf16, std::min(lanes, 256U)), twos = encode(kBf16, 2 * std::min(lanes, 256U));
    EXPECT_THAT(download(words, 10), ElementsAre(2016 * grid, 60, -58U, 0xFFFFF, 0, 126 * grid, lanes % 10,
                                                 encode(kF32, lanes / 4.0), ones | twos << 16, 3 * lanes));
  }
  EXPECT_THAT(findings(), IsEmpty());
}

}  // namespace
}  // namespace ulpgate::sim
