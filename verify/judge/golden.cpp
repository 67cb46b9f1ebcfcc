#include "verify/judge/golden.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "reference/text.hpp"
#include "verify/io/memory.hpp"
#include "verify/judge/judge.hpp"

namespace ulpgate {
namespace {

// The file's tensor as an expectation. Sums compare by value, so that -0 equals +0.
Expectation from_file(const Tensor& stored, const Expectation& modelled, std::optional<double> tol) {
  const bool is_real = stored.format() == Format::kF32 || stored.format() == Format::kBf16;
  if (!is_real || (!tol && !modelled.sums)) return Expectation::of_bits(stored, modelled.unspecified);

  Sums sums{std::vector<double>(stored.size()), std::vector<float>(stored.size()), {}};
  double largest = 0;
  for (int64_t i = 0; i < stored.size(); ++i) {
    sums.value[i] = stored.value(i);
    if (std::isfinite(sums.value[i])) largest = std::max(largest, std::abs(sums.value[i]));
  }
  for (int64_t i = 0; tol && i < stored.size(); ++i) {
    const double rounding = stored.format() == Format::kBf16 ? 0x1p-7 * std::abs(sums.value[i]) : 0;
    if (std::isfinite(sums.value[i])) sums.error[i] = static_cast<float>(*tol * largest + rounding);
  }
  for (int64_t i = 0; i < stored.size(); ++i) {
    if (modelled.is_unspecified(i)) sums.error[i] = std::numeric_limits<float>::infinity();
  }
  // As f32, so that the ends of an interval are not widened by rounding them to bf16.
  return {.format = Format::kF32, .shape = stored.shape(), .sums = std::make_shared<const Sums>(std::move(sums))};
}

}  // namespace

Judgement check_model(const CaseFile& file) {
  const Case& subject = file.stored;
  require_memory(printable(subject.path), subject.memory_bytes(1));
  const Expectations modelled =
      subject.contract().model({.params = subject.params, .inputs = *subject.stored_inputs, .all_outputs = true});
  Expectations expected;
  Tensors got;
  for (const auto& [name, stored] : file.expected) {
    expected["expected." + name] = from_file(stored, modelled.at(name), file.tol);
    got["expected." + name] = modelled.at(name).nominal();
  }
  return judge_outputs(expected, got);
}

}  // namespace ulpgate
