#include "verify/workloads/mla/families.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "verify/cases/gaussian.hpp"

namespace ulpgate::mla {
namespace {

using formats::kBlockSize;

constexpr int64_t kRotary = kKeyWidth - kValueWidth;  // columns that are no value
constexpr int64_t kLast = kKeyWidth - 1;
constexpr ItemRange kScoreBlock{kValueWidth, kValueWidth + kBlockSize};

void normal(RowSite site, Row& row) { site.of_row.fill_normal(row); }

void positive(RowSite site, Row& row) {
  normal(site, row);
  for (double& value : row) value = std::abs(value);
}

void zeros(RowSite /*site*/, Row& /*row*/) {}

void outlier_query(RowSite site, Row& row) {
  normal(site, row);
  for (int channel = 0; channel < 2; ++channel) {
    const int64_t column = site.of_case.between(0, kLast);
    row[column] *= static_cast<double>(site.of_case.between(20, 100));
  }
}

// Each head listens to one run of 512 tokens, and each of its outputs is one of them. With few heads, the seed
// decides which runs are heard.
void census_query(RowSite site, Row& row) {
  const int64_t runs = std::clamp<int64_t>(formats::ceil_div(site.tokens, kValueWidth), 1, kRotary);
  row[kValueWidth + (site.index + site.of_sequence.between(0, runs - 1)) % runs] = 16 / site.sm_scale;
}

void census_key(RowSite site, Row& row) {
  row[site.index % kValueWidth] = site.of_sequence.pick({1.0, 1.5, 2.0, -1.0});
  row[kValueWidth + site.index / kValueWidth % kRotary] = 1;
}

void flat_key(RowSite site, Row& row) {
  for (double& value : row) value = static_cast<double>(site.of_row.between(1, 7));
}

// In the next three families, scores are sums of a few small integers, which even fp8 units add exactly.
void small_integers(Random& random, Row& row, ItemRange columns, int64_t least, int64_t most) {
  for (int64_t i = columns.begin; i < columns.end; ++i) row[i] = static_cast<double>(random.between(least, most));
}

void dominant_query(RowSite site, Row& row) {
  small_integers(site.of_row, row, kScoreBlock, -2, 2);
  row[kLast] = site.of_row.pick({24.0, 48.0, 72.0, 120.0, 576.0});
}

// The values have mean 1, so that many small weights that are all lost show.
void dominant_key(RowSite site, Row& row) {
  small_integers(site.of_row, row, {0, kValueWidth}, -1, 3);
  small_integers(site.of_row, row, kScoreBlock, -2, 2);
  const int64_t anywhere = site.of_sequence.between(0, site.tokens - 1);
  row[kLast] = site.index == site.of_sequence.pick<int64_t>({0, site.tokens - 1, anywhere, anywhere}) ? 4 : 0;
}

void offset_query(RowSite site, Row& row) {
  small_integers(site.of_row, row, kScoreBlock, -2, 2);
  row[kLast] = (site.index % 2 == 0 ? -1 : 1) * site.of_row.pick({128.0, 448.0, 1536.0});
}

// Scores near -16384 at the usual scale, and so below what a kernel may use for minus infinity.
void sunken_query(RowSite site, Row& row) {
  small_integers(site.of_row, row, kScoreBlock, -2, 2);
  row[kLast] = -65536;
}

void offset_key(RowSite site, Row& row) {
  small_integers(site.of_row, row, {0, kValueWidth}, 1, 7);
  small_integers(site.of_row, row, kScoreBlock, -2, 2);
  row[kLast] = 6;
}

void ramp_query(RowSite site, Row& row) {
  constexpr std::array kSlopes{2.0, -2.0, 16.0, -16.0, 48.0};
  row[kLast] = kSlopes[(site.index + site.of_sequence.between(0, 4)) % kSlopes.size()];
  row[kLast - 1] = 8 * row[kLast];
}

// The score climbs in 64 steps. Each output is the weight of one sixteenth of the sequence.
void ramp_key(RowSite site, Row& row) {
  const int64_t step = site.index * 64 / site.tokens;
  const int64_t eighth = step / 8;
  for (int64_t i = step / 4; i < kValueWidth; i += 16) row[i] = static_cast<double>(site.of_row.between(1, 3));
  row[kLast - 1] = static_cast<double>(eighth);
  row[kLast] = static_cast<double>(step % 8);
}

template <int kSign>
void scaled(RowSite site, Row& row) {
  for (int64_t block = 0; block < kKeyWidth / kBlockSize; ++block) {
    const int64_t reach = site.is_fp8 ? 2 : 12;
    const int64_t of_column = kSign * site.of_case.at(block).between(-reach, reach) - (site.is_fp8 ? reach : 0);
    const double factor = formats::power_of_two(static_cast<int>(of_column - site.of_row.between(0, 2)));
    const std::span values = std::span(row).subspan(block * kBlockSize, kBlockSize);
    site.of_row.fill_normal(values);
    for (double& value : values) value *= factor;
  }
}

int64_t scaled_exponent(Random of_case) { return of_case.pick({0, -40, 40, -75, 75}); }

void spoil(Random random, Row& row) {
  const double value = random.pick({std::numeric_limits<double>::quiet_NaN(), HUGE_VAL, -HUGE_VAL});
  row[random.between(0, kLast)] = value;
}

void nonfinite_query(RowSite site, Row& row) {
  normal(site, row);
  if (site.index > 0 && site.of_row.at(0).one_in(8)) spoil(site.of_row.at(1), row);
}

// Even sequences stay finite, and must not be disturbed by their neighbours.
void nonfinite_key(RowSite site, Row& row) {
  normal(site, row);
  const int64_t anywhere = site.of_sequence.between(0, site.tokens - 1);
  const int64_t spoiled = site.of_sequence.pick<int64_t>({0, site.tokens - 1, anywhere});
  if (site.sequence % 2 == 1 && site.index == spoiled) spoil(site.of_row.at(1), row);
}

}  // namespace

const std::vector<RowFamily>& row_families() {
  static const std::vector<RowFamily> all{
      {"normal", normal, nullptr, kE4m3Gain},
      {"outliers", outlier_query, nullptr},
      {"census", census_query, census_key},
      {"flat", zeros, flat_key},
      {"dominant", dominant_query, dominant_key},
      {"offset", offset_query, offset_key},
      {"ramp", ramp_query, ramp_key},
      {"positive", positive, positive, kE4m3Gain},
      {"scaled", scaled<-1>, scaled<1>, kE4m3Gain, scaled_exponent},
      {"nonfinite", nonfinite_query, nonfinite_key, kE4m3Gain},
      {"sunken", sunken_query, offset_key},
  };
  return all;
}

}  // namespace ulpgate::mla
