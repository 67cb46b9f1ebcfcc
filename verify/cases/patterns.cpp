#include "verify/cases/patterns.hpp"

#include <cmath>
#include <limits>

#include "reference/formats/wide.hpp"

namespace ulpgate {
namespace {

using formats::ElementFormat;
using formats::kBlockSize;
using formats::power_of_two;
using Block = std::array<double, kBlockSize>;

double value_of(const ElementFormat& format, int64_t code) {
  constexpr std::array kE2m1Values{0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0};
  return &format == &formats::kE2m1 ? kE2m1Values[code] : decode(format, static_cast<uint32_t>(code));
}

double code_between(Random& random, const ElementFormat& format, int64_t least, int64_t most) {
  return value_of(format, random.between(least, most));
}

// `value` itself half the time, else a neighbour.
double on_or_beside(Random& random, const ElementFormat& stored, double value) {
  const int step = random.pick({-1, 0, 0, 1});
  return decode(stored, encode(stored, value) + step);
}

double any_significand(Random& random, const ElementFormat& stored, int binades) {
  const int64_t one = int64_t{1} << stored.mantissa_bits;
  const auto significand = static_cast<double>(random.between(one, 2 * one - 1));
  return significand * power_of_two(static_cast<int>(random.between(1 - binades, 0)) - stored.mantissa_bits);
}

// Magnitudes from `draw`, with random signs. If there is a `lead`, it takes one place at random.
template <class Draw>
Block signed_block(Random& random, Draw draw, double lead = -1) {
  Block block{};
  for (double& value : block) value = draw();
  if (lead >= 0) block[random.between(0, kBlockSize - 1)] = lead;
  const uint64_t signs = random.bits();
  for (int i = 0; i < kBlockSize; ++i)
    block[i] = std::bit_cast<double>(std::bit_cast<uint64_t>(block[i]) ^ signs >> i << 63);
  return block;
}

// The lead pins the scale at 1: the largest value does so under most rules, and its power of two under all.
Block ties(Random& random, const ElementFormat& stored, const ElementFormat& target) {
  const uint32_t top = random.one_in(2) ? target.largest_code() : encode(target, power_of_two(target.max_exponent()));
  const auto tie = [&] {
    const auto below = static_cast<uint32_t>(random.between(0, top - 1));
    return on_or_beside(random, stored, (value_of(target, below) + value_of(target, below + 1)) / 2);
  };
  return signed_block(random, tie, decode(target, top));
}

Block thresholds(Random& random, const ElementFormat& stored, const ElementFormat& target) {
  const double rounds_up = 2 - power_of_two(-target.mantissa_bits - 1);
  const double clips = largest(target) * power_of_two(-target.max_exponent());
  const double threshold = random.pick({1.0, 1.5, rounds_up, clips});
  const double lead = on_or_beside(random, stored, threshold);
  return signed_block(random, [&] { return std::min(any_significand(random, stored, 4), lead); }, lead);
}

Block normal(Random& random) {
  Block block{};
  random.fill_normal(block);
  return block;
}

Block block_of(Pattern pattern, Random random, const ElementFormat& stored, const ElementFormat& target) {
  const int64_t top = target.largest_code();
  const auto zero = [] { return 0.0; };
  Block block{};
  switch (pattern) {
    case Pattern::kNormal:
      return normal(random);
    case Pattern::kEighths:
      return signed_block(random, [&] { return static_cast<double>(random.between(0, 16)) / 8; });
    case Pattern::kCodes:
      return signed_block(random, [&] { return code_between(random, target, 0, top); });
    case Pattern::kPositive:
      for (double& value : block) value = code_between(random, target, top / 2, top);
      break;
    case Pattern::kOneHot:
      return signed_block(random, zero, code_between(random, target, 1, top));
    case Pattern::kZeros:
      return signed_block(random, zero);
    case Pattern::kTies:
      return ties(random, stored, target);
    case Pattern::kThresholds:
      return thresholds(random, stored, target);
    case Pattern::kBits:
      return signed_block(random, [&] { return any_significand(random, stored, random.one_in(2) ? 4 : 24); });
    case Pattern::kNonFinite: {
      using Limits = std::numeric_limits<double>;
      block = normal(random);
      const int64_t place = random.between(0, kBlockSize - 1);
      block[place] = random.pick({Limits::quiet_NaN(), -Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()});
      break;
    }
  }
  return block;
}

}  // namespace

// Most blocks are drawn for these two formats. Where their constants are known, nothing divides.
ULPGATE_WIDE_LOOPS Block draw_block(Pattern pattern, Random random, const ElementFormat& stored,
                                    const ElementFormat& target) {
  if (&stored == &formats::kBf16 && &target == &formats::kE2m1)
    return block_of(pattern, random, formats::kBf16, formats::kE2m1);
  return block_of(pattern, random, stored, target);
}

}  // namespace ulpgate
