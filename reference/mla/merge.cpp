#include "reference/mla/merge.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "reference/mla/weight_error.hpp"
#include "reference/mla/work_list.hpp"

namespace ulpgate::mla {
namespace {

// `parts` are rows of partial_lse, seen as a vector.
void merge_row(const ModelRequest& request, std::vector<int64_t> parts, int64_t row, Results& results) {
  const Tensor& outs = request.inputs.at("partial_out");
  const Tensor& lses = request.inputs.at("partial_lse");
  const auto count = static_cast<double>(parts.size());
  bool is_finite = true;
  double top = -HUGE_VAL;
  for (const int64_t part : parts) {
    top = std::max<double>(top, lses.value(part));
    is_finite &= std::abs(lses.value(part)) < 0x1p126F || lses.value(part) == -HUGE_VALF;
    for (int64_t i = 0; i < kValueWidth; ++i)
      is_finite &= std::abs(outs.value(part * kValueWidth + i)) * count < 0x1p127;
  }
  std::erase_if(parts, [&](int64_t part) { return lses.value(part) == -HUGE_VALF; });

  double total = 0;
  double drift = 0;
  std::array<double, kValueWidth> sums{};
  std::array<double, kValueWidth> bounds{};
  for (const int64_t part : parts) {
    const double lse = lses.value(part);
    const double weight = std::exp(lse - top);
    // A running merge rescales once for each later split. Either LSE may be turned to base 2 before they meet.
    const double delta =
        (count * (request.profile.exp_error_u + 3) + 4 * (std::abs(lse) + std::abs(top)) + 8) * kUnitRoundoff;
    const double error = std::exp(lse - top + delta) - weight + std::min(weight, kLeastNormal);
    total += weight;
    drift += error;
    for (int64_t i = 0; i < kValueWidth; ++i) {
      const double value = outs.value(part * kValueWidth + i);
      sums[i] += weight * value;
      bounds[i] += error * std::abs(value) + 2 * kLeastNormal;
    }
  }
  if (!parts.empty()) {
    for (int64_t i = 0; i < kValueWidth; ++i) {
      const double value = results.out.value[row * kValueWidth + i] = sums[i] / total;
      results.out.error[row * kValueWidth + i] =
          rounded_up_error((bounds[i] + std::abs(value) * drift) / (total - drift) + kLeastNormal);
    }
    const double lse = results.lse.value[row] = top + std::log(total);
    results.lse.error[row] = rounded_up_error(lse_rounding(lse, top, count) - std::log1p(-drift / total));
  }
  const bool has_bound = is_finite && drift <= total / 2;  // false for NaN
  if (!has_bound) results.leave_unchecked(row);
}

}  // namespace

Results merge_splits(const ModelRequest& request) {
  const int64_t heads = request.params.integer("heads");
  const std::vector<Merge> merges =
      read_merges(request.inputs, request.params.integer("q_rows"), request.params.integer("partial_rows"));
  Results results(std::ssize(merges) * heads, /*with_noise=*/false);
  parallel_for(std::ssize(merges) * heads, 16, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      std::vector<int64_t> parts = merges[row / heads].rows;
      for (int64_t& part : parts) part = part * heads + row % heads;
      merge_row(request, std::move(parts), row, results);
    }
  });
  return results;
}

}  // namespace ulpgate::mla
