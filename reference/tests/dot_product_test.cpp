#include "reference/dot_product.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace ulpgate {
namespace {

using Row = std::vector<double>;

Operand one_row(const Row& row, int scale_byte = -1) {
  return {1, [row, scale_byte](int64_t /*row*/, int64_t index) {
            OperandBlock block{.values = {}, .scale_byte = scale_byte};
            for (size_t i = 0; i < 32 && index * 32 + i < row.size(); ++i) block.values[i] = row[index * 32 + i];
            return block;
          }};
}

Sums dot(const Row& a, const Row& b, const Profile& profile = {}) {
  return dot_products(one_row(a), one_row(b), (std::ssize(a) + 31) / 32, profile, false);
}

TEST(DotProduct, IsExactUpToTheLastBitOfF32AndNoFurther) {
  EXPECT_EQ(dot({0x1p23, 1}, {1, -1}).error[0], 0);
  EXPECT_GT(dot({0x1p24, 1}, {1, -1}).error[0], 0);
  EXPECT_GT(dot({0x1p23, 1}, {1, 1}, {.name = "", .description = "", .exact_bits = 14}).error[0], 0);
}

TEST(DotProduct, ZeroBlocksAndOpposedScalesKeepTheCertificate) {
  Row a(96);
  Row b(96);
  a[0] = b[32] = 0x1p100;
  b[0] = a[32] = 0x1p-100;
  a[64] = 0x1p-120;  // against zeros
  const Sums sums = dot(a, b);
  EXPECT_EQ(sums.value[0], 2);
  EXPECT_EQ(sums.error[0], 0);
}

TEST(DotProduct, TheEndsOfTheRangeAreBoundedOrUnchecked) {
  EXPECT_GE(dot({0x1p-70}, {0x1p-70}).error[0], 0x1p-126);
  EXPECT_TRUE(std::isinf(dot({0x1p64, 0x1p64}, {0x1p63, -0x1p63}).error[0]));
  const Profile narrow{.name = "", .description = "", .max_scale_byte = 252};
  EXPECT_TRUE(std::isinf(dot_products(one_row({1}, 253), one_row({1}), 1, narrow, false).error[0]));
  EXPECT_EQ(dot_products(one_row({0}, 253), one_row({1}), 1, narrow, false).error[0], 0);
}

TEST(DotProduct, NanAndInfGoByRule) {
  EXPECT_TRUE(std::isnan(dot({INFINITY, 1}, {0, 1}).value[0]));
  EXPECT_TRUE(std::isnan(dot({INFINITY, INFINITY}, {1, -1}).value[0]));
  const Sums sums = dot({-INFINITY, 0x1p-30, 1}, {1, 1, 1});
  EXPECT_EQ(sums.value[0], -INFINITY);
  EXPECT_EQ(sums.error[0], 0);
}

// One row of blocks, each of which has one code throughout and its own scale byte.
Operand scaled_blocks(const std::vector<std::pair<double, int>>& blocks) {
  return {1, [blocks](int64_t /*row*/, int64_t index) {
            OperandBlock block{.values = {}, .scale_byte = blocks[index].second};
            block.values.fill(std::ldexp(blocks[index].first, block.scale_byte - 127));
            return block;
          }};
}

TEST(DotProduct, AScaledUnitIsExactOnlyWithinItsSpanOfScales) {
  const Profile unit{
      .name = "", .description = "", .step_products = 128, .scale_span = 7, .wide_product_error_u = 0x1p18};
  const auto error = [&](const std::vector<std::pair<double, int>>& a, const std::vector<std::pair<double, int>>& b) {
    return dot_products(scaled_blocks(a), scaled_blocks(b), std::ssize(a), unit, false).error[0];
  };
  EXPECT_EQ(error({{4, 131}, {0.5, 127}}, {{4, 130}, {0.5, 127}}), 0);
  // 16 * 2^8 is the largest product, so the 32 products of 1/4 fall below its 13 bits.
  EXPECT_GE(error({{4, 131}, {0.5, 127}}, {{4, 131}, {0.5, 127}}), 8);
  EXPECT_EQ(error({{4, 137}, {0.5, 127}}, {{4, 117}, {0.5, 127}}), 0);
  EXPECT_EQ(error({{4, 127}, {0, 0}, {0, 200}}, {{4, 127}, {1, 127}, {1, 127}}), 0);
  // Aligned to 1 * 1 and not to 1/4, the unit loses all 96 small products.
  EXPECT_GE(error({{0.5, 127}, {1.5, 113}, {1.5, 113}, {1.5, 113}}, {{0.5, 127}, {1, 127}, {1, 127}, {1, 127}}),
            96 * 1.5 * 0x1p-14);
}

// Steps of 16 as on Hopper: terms are cut at 2^-25 of the largest, and the sum toward zero to 24 bits.
double hopper_sum(const Row& products) {
  const auto cut = [](double x, int exponent) { return std::ldexp(std::trunc(std::ldexp(x, -exponent)), exponent); };
  double sum = 0;
  for (size_t first = 0; first < products.size(); first += 16) {
    int top = formats::exponent_of(sum);
    for (size_t i = first; i < first + 16; ++i) top = std::max(top, formats::exponent_of(products[i]));
    sum = cut(sum, top - 25);
    for (size_t i = first; i < first + 16; ++i) sum += cut(products[i], top - 25);
    sum = cut(sum, formats::exponent_of(sum) - 23);
  }
  return sum;
}

TEST(DotProduct, TheBoundHoldsInEveryOrderAndIsNotIdle) {
  const Profile hopper{"", "", 16, 8.5, 10.5};
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): tests are seeded
  double most_used = 0;
  for (int trial = 0; trial < 300; ++trial) {
    Row a(32 * (1 + random() % 8));
    for (double& value : a) {
      const auto significand = static_cast<double>(random() % 1024) - (trial % 2 == 0 ? 512 : 0);
      value = std::ldexp(significand, -static_cast<int>(random() % 30));
    }
    const Row ones(a.size(), 1);
    const Sums by_adds = dot(a, ones);
    const Sums by_steps = dot(a, ones, hopper);
    for (int order = 0; order < 4; ++order) {
      std::ranges::shuffle(a, random);
      if (order == 0) std::ranges::sort(a);
      float sum = 0;
      for (const double value : a) sum += static_cast<float>(value);
      ASSERT_LE(std::abs(sum - by_adds.value[0]), by_adds.error[0]);
      const double used = std::abs(hopper_sum(a) - by_steps.value[0]) / by_steps.error[0];
      ASSERT_LE(used, 1);
      most_used = std::max(most_used, used);
    }
  }
  EXPECT_GT(most_used, 0.1);
}

TEST(DotProduct, MeasuringFp4ByItsCodesChangesNothing) {
  Profile profile;
  profile.product_error_u = 4;
  profile.exact_bits = 9;  // so that some sums round, and others just do not
  // Rows have few kinds of code, and scales over the whole range.
  const Operand by_codes{200, [](int64_t row, int64_t index) {
                           std::array<uint8_t, formats::kPackedBlockBytes> codes{};
                           for (size_t i = 0; i < codes.size(); ++i)
                             codes[i] = static_cast<uint8_t>((37 * i + index) * row & (row / 2 * 0x11));
                           constexpr std::array<uint8_t, 9> kScales{127, 0, 126, 1, 2, 254, 128, 255, 127};
                           return fp4_block(codes, kScales[(row + index * (row % 2)) % kScales.size()]);
                         }};
  const Operand by_values{by_codes.rows, [&](int64_t row, int64_t index) {
                            OperandBlock block = by_codes.block(row, index);
                            block.measure.reset();
                            return block;
                          }};
  const Sums one = dot_products(by_codes, by_codes, 2, profile, true);
  const Sums other = dot_products(by_values, by_values, 2, profile, true);
  EXPECT_EQ(one.error, other.error);
  EXPECT_EQ(one.noise, other.noise);
  EXPECT_GT(std::ranges::count(one.error, 0.0F), 1000);
  EXPECT_GT(std::ranges::count_if(one.error, [](float error) { return error > 0 && std::isfinite(error); }), 1000);
}

}  // namespace
}  // namespace ulpgate
