#include "verify/cases/random.hpp"

#include <array>
#include <bit>
#include <cstring>

#include "reference/formats/element.hpp"
#include "reference/formats/wide.hpp"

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

// Kept out of flattened callers, which would each get a copy of make_quantiles.
[[gnu::noinline]] const Quantiles& normal_quantiles() {
  static const Quantiles quantiles = make_quantiles();
  return quantiles;
}

// p, as an odd multiple of 2^-32. Its first bits as a double index the table, and the rest interpolate.
inline uint64_t tail_of(uint64_t drawn) {
  constexpr double kOffset = 0x1p52;  // whose last bit is worth 1: AVX2 cannot convert 64-bit integers
  return std::bit_cast<uint64_t>(std::bit_cast<double>(std::bit_cast<uint64_t>(kOffset) | drawn >> 32 | 1) - kOffset);
}

// The two quantiles that p lies between.
using Segment = std::array<float, 2>;

inline Segment segment_of(uint64_t drawn, const Quantiles& quantiles) {
  Segment segment;
  std::memcpy(&segment, &quantiles[(tail_of(drawn) >> (52 - kStepBits)) - (uint64_t{1023} << kStepBits)],
              sizeof segment);
  return segment;
}

inline float normal_from(uint64_t drawn, const Segment& segment) {
  const uint64_t p = tail_of(drawn);
  const float within = static_cast<float>(static_cast<int32_t>(p >> (52 - kStepBits - 24) & 0xFFFFFF)) * 0x1p-24F;
  const float size = segment[0] + within * (segment[1] - segment[0]);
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

float Random::normal() {
  const uint64_t drawn = bits();
  return normal_from(drawn, segment_of(drawn, normal_quantiles()));
}

ULPGATE_WIDE_LOOPS void Random::fill_normal(std::span<double> values) {
  const Quantiles& quantiles = normal_quantiles();
  // Three loops, so that the two around the table's look-ups vectorize.
  constexpr size_t kRun = 32;
  for (; values.size() >= kRun; values = values.subspan(kRun)) {
    std::array<uint64_t, kRun> drawn;
    std::array<Segment, kRun> segments;
    for (uint64_t& one : drawn) one = bits();
    for (size_t i = 0; i < kRun; ++i) segments[i] = segment_of(drawn[i], quantiles);
    for (size_t i = 0; i < kRun; ++i) values[i] = normal_from(drawn[i], segments[i]);
  }
  for (double& value : values) value = normal();
}

}  // namespace ulpgate
