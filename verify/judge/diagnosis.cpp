#include "verify/judge/diagnosis.hpp"

#include <algorithm>
#include <cmath>

#include "reference/error.hpp"
#include "verify/judge/judge.hpp"

namespace ulpgate {
namespace {

// Each convention costs a run of the model, so the largest cases go without.
constexpr double kMostBytes = 64 << 20;

bool matches(const Contract& contract, const ModelRequest& request, const Convention& convention, const Tensors& got) {
  Params params = request.params;
  Tensors inputs = request.inputs;
  convention.rewrite(params, inputs);
  try {
    params = contract.complete(params);
  } catch (const InputError&) {
    return false;  // not legal for this case
  }
  const Expectations expected =
      contract.model({params, inputs, request.profile, request.all_outputs, request.zero_mean_inputs});
  if (!std::ranges::all_of(got, [&](const auto& output) { return expected.contains(output.first); })) return false;
  const Judgement judgement = judge_outputs(expected, got);
  return !judgement.failure && !judgement.sharpness.is_void();
}

// True if each element could be a sum within the bound, cut toward zero.
bool is_truncated(const Expectation& expected, const Tensor& got) {
  if (!expected.sums || expected.format != Format::kBf16) return false;
  const auto cut = [](double value) {
    const double gap = ulp(formats::kBf16, value);
    return std::trunc(value / gap) * gap;
  };
  for (int64_t i = 0; i < got.size(); ++i) {
    const double y = expected.sums->value[i];
    const double d = expected.sums->error[i];
    if (std::isfinite(d) && !Interval{cut(y - d), cut(y + d)}.contains(got.value(i))) return false;
  }
  return true;
}

}  // namespace

std::string likely_cause(const Workload& workload, const ModelRequest& request, const Expectations& expected,
                         const Tensors& got) {
  const Contract& contract = workload.contract;
  if (workload.conventions != nullptr && least_bytes(contract.tensors(request.params)) <= kMostBytes) {
    for (const Convention& convention : workload.conventions(request.params)) {
      if (matches(contract, request, convention, got)) return "matches if " + convention.matches_if;
    }
  }
  for (const auto& [name, tensor] : got) {
    if (is_truncated(expected.at(name), tensor) && judge_output(name, expected.at(name), tensor).failure) {
      return "matches if " + name + " is cut toward zero, not rounded";
    }
  }
  return {};
}

}  // namespace ulpgate
