#include "verify/cases/random.hpp"

#include <array>
#include <bit>

#include "reference/formats/element.hpp"

namespace ulpgate {
namespace {

// The inverse of the tail P(|X| > x) = p, at 64 even steps in each binade of p from 2^-32 to 1.
constexpr int kBinades = 32;
constexpr int kStepBits = 6;
constexpr int kSteps = 1 << kStepBits;
using Quantiles = std::array<float, kBinades * kSteps + 1>;

// exp(-x^2 / 2), by a short series and ten squarings.
double bell(double x) {
  const double t = -x * x / 2048;
  double value = 1 + t * (1 + t / 2 * (1 + t / 3 * (1 + t / 4 * (1 + t / 5 * (1 + t / 6)))));
  for (int i = 0; i < 10; ++i) value *= value;
  return value;
}

// Integrates the density inward from x = 9, and notes where the tail passes each step.
Quantiles make_quantiles() {
  constexpr double kWidth = 0x1p-10;
  constexpr double kDensityAtZero = 0.7978845608028654;  // of |X|: sqrt(2 / pi)
  Quantiles quantiles{};
  int next = 0;
  double tail = 0;
  for (int slice = 9 * 1024; slice > 0; --slice) {
    const double outer = slice * kWidth;
    const double mass = kDensityAtZero * bell(outer - kWidth / 2) * kWidth;
    for (; next < kBinades * kSteps; ++next) {
      const double p = (kSteps + next % kSteps) * formats::power_of_two(next / kSteps - kBinades - kStepBits);
      if (p > tail + mass) break;
      quantiles[next] = static_cast<float>(outer - kWidth * (p - tail) / mass);
    }
    tail += mass;
  }
  return quantiles;
}

const Quantiles& normal_quantiles() {
  static const Quantiles quantiles = make_quantiles();
  return quantiles;
}

inline float normal_from(uint64_t drawn, const Quantiles& quantiles) {
  // p, as an odd multiple of 2^-32. Its bits as a double index the table, and the rest interpolate.
  const auto p = std::bit_cast<uint64_t>(static_cast<double>(drawn >> 32 | 1));
  const uint64_t step = (p >> (52 - kStepBits)) - (uint64_t{1023} << kStepBits);
  const float within = static_cast<float>(p >> (52 - kStepBits - 24) & 0xFFFFFF) * 0x1p-24F;
  const float size = quantiles[step] + within * (quantiles[step + 1] - quantiles[step]);
  return std::bit_cast<float>(std::bit_cast<uint32_t>(size) | static_cast<uint32_t>(drawn) << 31);
}

}  // namespace

std::vector<int64_t> Random::permutation(int64_t count) {
  std::vector<int64_t> order(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t place = between(0, i);
    order[i] = order[place];
    order[place] = i;
  }
  return order;
}

float Random::normal() { return normal_from(bits(), normal_quantiles()); }

void Random::fill_normal(std::span<double> values) {
  const Quantiles& quantiles = normal_quantiles();
  for (double& value : values) value = normal_from(bits(), quantiles);
}

}  // namespace ulpgate
