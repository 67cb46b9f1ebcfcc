#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cmath>

#include "reference/formats/layout.hpp"
#include "reference/formats/mx.hpp"
#include "reference/formats/runs.hpp"

namespace ulpgate::formats {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();

class EveryCode : public testing::TestWithParam<const ElementFormat*> {
 protected:
  const ElementFormat& format = *GetParam();
};
INSTANTIATE_TEST_SUITE_P(Formats, EveryCode,
                         testing::Values(&kE2m1, &kE2m3, &kE3m2, &kE4m3fn, &kE4m3fnuz, &kE5m2, &kE5m2fnuz, &kBf16),
                         [](const auto& test) { return std::string(test.param->name); });

TEST_P(EveryCode, DecodesByTheFormulaAndEncodesBack) {
  for (uint32_t code = 0; code < 1U << format.bits(); ++code) {
    const double value = decode(format, code);
    ASSERT_EQ(std::isnan(value), is_nan(format, code));
    if (std::isnan(value)) continue;
    ASSERT_EQ(encode(format, value), code);
    if (std::isinf(value)) continue;
    const int field = static_cast<int>(code >> format.mantissa_bits) % (1 << format.exponent_bits);
    const double fraction = std::ldexp(code % (1U << format.mantissa_bits), -format.mantissa_bits);
    const double size =
        field > 0 ? std::ldexp(1 + fraction, field - format.bias) : std::ldexp(fraction, 1 - format.bias);
    ASSERT_EQ(value, code >= format.sign_bit() ? -size : size);
  }
}

TEST_P(EveryCode, EachMidpointFollowsItsTieRuleAndItsNeighboursDoNot) {
  for (uint32_t low = 0; low < format.largest_code(); ++low) {
    const double tie = (decode(format, low) + decode(format, low + 1)) / 2;
    ASSERT_EQ(encode(format, tie, Ties::kEven), low + low % 2);
    ASSERT_EQ(encode(format, tie, Ties::kAway), low + 1);
    ASSERT_EQ(encode(format, -tie, Ties::kAway), (low + 1) | format.sign_bit());
    ASSERT_EQ(encode(format, tie, Ties::kTowardZero), low);
    for (const Ties ties : {Ties::kEven, Ties::kAway, Ties::kTowardZero}) {
      ASSERT_EQ(encode(format, std::nextafter(tie, 0), ties), low);
      ASSERT_EQ(encode(format, std::nextafter(tie, kInf), ties), low + 1);
    }
  }
}

TEST_P(EveryCode, RoundingAValueAgreesWithEncodingIt) {
  for (uint32_t low = 0; low <= format.largest_code(); ++low) {
    const double value = decode(format, low);
    const double tie = value + ulp(format, value) / 2;
    for (const double size : {value, std::nextafter(tie, 0), tie, std::nextafter(tie, kInf)}) {
      for (const double x : {size, -size}) {
        ASSERT_EQ(std::bit_cast<uint64_t>(round_to(format, x)),
                  std::bit_cast<uint64_t>(decode(format, encode(format, x))));
      }
    }
  }
}

TEST_P(EveryCode, RoundingIsMonotonic) {
  EXPECT_TRUE(rc::check([&](double a, double b) {
    const double factor = power_of_two(*rc::gen::inRange(-80, 10));
    const auto rounded = [&](double x) { return decode(format, encode(format, x * factor, Ties::kEven, true)); };
    RC_ASSERT(rounded(std::min(a, b)) <= rounded(std::max(a, b)));
  }));
}

TEST(Element, OverflowsWhereTheImaginedNextCodeWins) {
  EXPECT_EQ(round_to(kE4m3fn, 464), 448);
  EXPECT_TRUE(std::isnan(round_to(kE4m3fn, 464.01)));
  EXPECT_EQ(round_to(kE4m3fnuz, 247.9), 240);
  EXPECT_TRUE(std::isnan(round_to(kE4m3fnuz, 248)));
  EXPECT_EQ(round_to(kE5m2, -61440), -kInf);
  EXPECT_EQ(round_to(kE2m1, kInf), 6);
  EXPECT_EQ(encode(kE4m3fn, -kInf, Ties::kEven, true), 0xFE);
  EXPECT_EQ(encode(kE2m1, -0.1), 8);
  EXPECT_EQ(encode(kE4m3fnuz, -1e-9), 0);
}

TEST(Element, F32AgreesWithTheProcessor) {
  EXPECT_TRUE(rc::check([](int64_t significand) {
    const double x = std::ldexp(static_cast<double>(significand), *rc::gen::inRange(-220, 60));
    RC_ASSERT(encode(kF32, x) == std::bit_cast<uint32_t>(static_cast<float>(x)));
  }));
}

TEST(Scale, BothEndsOfE8m0) {
  EXPECT_EQ(decode_scale(0), 0x1p-127);
  EXPECT_EQ(decode_scale(254), 0x1p127);
  EXPECT_TRUE(std::isnan(decode_scale(255)));
}

TEST(Scale, EachRulePutsEveryBf16MaximumInItsRange) {
  for (uint16_t bits = 0x0180; bits < 0x7F80; ++bits) {
    const float amax = bf16_to_float(bits);
    const auto scaled = [&](ScaleRule rule) { return amax / decode_scale(choose_scale(kE2m1, rule, amax)); };
    ASSERT_TRUE(scaled(ScaleRule::kFloor) >= 4 && scaled(ScaleRule::kFloor) < 8);
    ASSERT_TRUE(scaled(ScaleRule::kEven) >= 3.5 && scaled(ScaleRule::kEven) < 7);
    ASSERT_TRUE(scaled(ScaleRule::kRceil) > 3 && scaled(ScaleRule::kRceil) <= 6);
    ASSERT_TRUE(scaled(ScaleRule::kCeil) > 2 && scaled(ScaleRule::kCeil) <= 4);
    ASSERT_TRUE(scaled(ScaleRule::kNearest) >= 3 && scaled(ScaleRule::kNearest) < 6);
  }
  EXPECT_EQ(choose_scale(kE2m1, ScaleRule::kNearest, 0x1.02p-125F), 1);
  EXPECT_EQ(choose_scale(kE2m1, ScaleRule::kCeil, 0), 0);
}

// Values, midpoints and their neighbours, with both signs: around each code, or around some of f32's.
std::vector<double> hard_values(const ElementFormat& format) {
  std::vector<double> sizes{kInf, NAN, 1e300, 1e-300, 0x1p-1074, 2 * largest(format)};
  const uint32_t step = format.bits() == 32 ? 65537 : 1;
  for (uint32_t count = 0; count <= format.largest_code() / step; ++count) {
    for (const uint32_t code : {count * step, format.largest_code() - count}) {
      const double value = decode(format, code);
      const double tie = value + ulp(format, value) / 2;
      sizes.insert(sizes.end(), {value, std::nextafter(tie, 0), tie, std::nextafter(tie, kInf)});
    }
  }
  for (size_t i = sizes.size(); i-- > 0;) sizes.push_back(-sizes[i]);
  return sizes;
}

TEST(Runs, AgreeWithTheRoundingsOfOneValue) {
  for (const ElementFormat* format :
       {&kE2m1, &kE2m3, &kE3m2, &kE4m3fn, &kE4m3fnuz, &kE5m2, &kE5m2fnuz, &kBf16, &kF32}) {
    const std::vector<double> values = hard_values(*format);
    std::vector<uint32_t> codes(values.size());
    for (const bool saturate : {false, true}) {
      encode_each(*format, values, codes.data(), saturate);
      for (size_t i = 0; i < values.size(); ++i)
        ASSERT_EQ(codes[i], encode(*format, values[i], Ties::kEven, saturate)) << format->name << " " << values[i];
    }
    if (format->specials != Specials::kIeee) continue;
    std::vector<double> rounded = values;
    round_each(*format, rounded);
    for (size_t i = 0; i < values.size(); ++i) {
      ASSERT_EQ(std::bit_cast<uint64_t>(rounded[i]), std::bit_cast<uint64_t>(round_to(*format, values[i])))
          << format->name << " " << values[i];
    }
  }
}

TEST(Mx, Fp4CodesAreThoseOfEachValueAlone) {
  for (const Ties ties : {Ties::kEven, Ties::kAway, Ties::kTowardZero}) {
    for (const int exponent : {-127, -126, 0, 125}) {
      for (int sixteenths = -127; sixteenths <= 127; ++sixteenths) {
        const float value = std::ldexp(static_cast<float>(sixteenths) / 16, exponent);
        const BlockValues values{std::ldexp(4.0F, exponent), value, std::nextafter(value, HUGE_VALF),
                                 std::nextafter(value, -HUGE_VALF), -0x1p-149F};
        const MxBlock block = quantize_block(values, kE2m1, ScaleRule::kFloor, ties);
        ASSERT_EQ(block.scale, exponent + kScaleBias);
        for (int i = 0; i < kBlockSize; ++i)
          ASSERT_EQ(block.codes[i], encode(kE2m1, values[i] / power_of_two(exponent), ties)) << values[i];
      }
    }
  }
}

TEST(Mx, PacksTheFirstElementLow) {
  std::array<uint8_t, 2> bytes{};
  pack_fp4(quantize_block({0.5, 6, -0.25, 2.5}, kE2m1, ScaleRule::kEven), bytes);
  EXPECT_EQ(bytes, (std::array<uint8_t, 2>{0x71, 0x48}));
}

TEST(Mx, NanAtAnyPlaceGivesTheNanScale) {
  for (int place = 0; place < kBlockSize; ++place) {
    BlockValues values;
    values.fill(1);
    values[place] = NAN;
    EXPECT_EQ(quantize_block(values, kE2m1, ScaleRule::kFloor).scale, kNanScale);
  }
}

TEST(Mx, QuantizingAgainChangesNothing) {
  EXPECT_TRUE(rc::check([](const std::array<int16_t, kBlockSize>& drawn) {
    const ElementFormat& format = **rc::gen::element(&kE2m1, &kE2m3, &kE3m2, &kE4m3fn, &kE5m2);
    BlockValues values;
    std::ranges::copy(drawn, values.begin());
    const auto once = dequantize_block(quantize_block(values, format, ScaleRule::kFloor), format);
    std::ranges::copy(once, values.begin());
    RC_ASSERT(dequantize_block(quantize_block(values, format, ScaleRule::kFloor), format) == once);
  }));
}

TEST(Layout, UnshuffleUndoesShuffleWhateverThePaddingHolds) {
  EXPECT_TRUE(rc::check([] {
    using enum LayoutKind;
    const auto draw = [](int64_t end) { return *rc::gen::resize(100, rc::gen::inRange<int64_t>(0, end)); };
    Layout layout{*rc::gen::element(kScaleE8m0, kWeight16x16, kScaleMoe, kWeightMoe, kScale128x4), 0, 0};
    const bool is_moe = layout.kind == kScaleMoe || layout.kind == kWeightMoe;
    const bool is_weights = layout.kind == kWeight16x16 || layout.kind == kWeightMoe;
    layout.rows = is_moe || is_weights ? 32 * draw(4) : draw(300);
    layout.columns = is_weights ? 64 * draw(3) : draw(20) + 250 * (draw(8) / 7);
    layout.experts = is_moe ? 1 + draw(3) : 1;
    layout.gate_up = is_moe && draw(2) == 1;

    std::vector<uint8_t> plain(layout.plain_rows() * layout.columns);
    for (size_t i = 0; i < plain.size(); ++i) plain[i] = static_cast<uint8_t>(i % 251);
    std::vector<uint8_t> shuffled(layout.shuffled_bytes(), 254);
    shuffle(layout, plain, shuffled);
    RC_ASSERT(std::ranges::count(shuffled, 254) == 0);  // every byte was written
    for (int64_t i = 0; i < std::ssize(plain); ++i)
      RC_ASSERT(shuffled[layout.offset(i / layout.columns, i % layout.columns)] == plain[i]);
    fill_padding(layout, shuffled, 255);
    RC_ASSERT(std::ranges::count(shuffled, 255) == std::ssize(shuffled) - std::ssize(plain));
    std::vector<uint8_t> back(plain.size());
    unshuffle(layout, shuffled, back);
    RC_ASSERT(back == plain);
  }));
}

}  // namespace
}  // namespace ulpgate::formats
