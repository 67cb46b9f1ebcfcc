#include "verify/trial.hpp"

#include <algorithm>

#include "reference/error.hpp"
#include "reference/text.hpp"
#include "verify/cases/families.hpp"
#include "verify/device/memory_plan.hpp"
#include "verify/io/memory.hpp"

namespace ulpgate {
namespace {

constexpr double kMostSpanBytes = 0x1p40;

bool family_has_zero_mean(const Case& subject) {
  const Family* family = find_family(subject.values);
  return family != nullptr && family->zero_mean;
}

ValueSet modelled(const Case& subject, const Profile& profile, std::shared_ptr<const Tensors> inputs, bool zero_mean,
                  bool all_outputs) {
  Expectations expected = subject.contract().model({subject.params, *inputs, profile, all_outputs, zero_mean});
  return {std::move(inputs), std::move(expected), zero_mean};
}

}  // namespace

std::shared_ptr<const Tensors> own_inputs(const Case& subject) {
  return subject.stored_inputs ? subject.stored_inputs
                               : std::make_shared<const Tensors>(subject.generate(subject.seed));
}

// A file's word is not enough: its inputs must be the family's own.
bool has_zero_mean_inputs(const Case& subject) {
  return family_has_zero_mean(subject) &&
         (!subject.stored_inputs || subject.generate(subject.seed) == *subject.stored_inputs);
}

ValueSet own_values(const Case& subject, const Profile& profile, bool all_outputs) {
  return modelled(subject, profile, own_inputs(subject), has_zero_mean_inputs(subject), all_outputs);
}

ValueSet family_values(const Case& subject, const Profile& profile, std::shared_ptr<const Tensors> generated) {
  return modelled(subject, profile, std::move(generated), family_has_zero_mean(subject), /*all_outputs=*/false);
}

bool has_finite_inputs(const Case& subject, const Tensors& inputs) {
  for (const TensorSpec& spec : subject.tensors()) {
    if (!spec.is_input()) continue;
    Tensor input = inputs.at(spec.name);
    if (spec.padded) fill_padding(*spec.padded, input.bytes(), 0);
    for (const ItemRange& junk : junk_bytes(spec, inputs)) {
      std::ranges::fill(input.bytes().subspan(junk.begin, junk.end - junk.begin), 0);
    }
    if (!input.is_finite()) return false;
  }
  return true;
}

void Trial::require_room(const Case& subject) {
  const std::string what = "case " + quote(subject.name());
  const double span = MemoryPlan::span_bytes(subject.tensors());
  // Up to two guards of each gap between rows are real memory.
  double gap_bytes = 0;
  for (TensorSpec spec : subject.tensors()) {
    spec.row_gap = std::min<int64_t>(spec.row_gap, 8192);
    spec.leading_gap = 0;
    gap_bytes += std::max(MemoryPlan::span_bytes({spec}) - spec.bytes(), 0.0);
  }
  require_memory(what, subject.memory_bytes(2) + 2 * gap_bytes);
  if (span > kMostSpanBytes) {
    throw InputError(what + " is too large: its rows span " + format_bytes(span) + ", and the limit is 1 TiB");
  }
}

Trial::Trial(const Case& of_case, Profile of_profile) : subject(of_case), profile(std::move(of_profile)) {
  require_room(subject);
  values[0] = own_values(subject, profile, /*all_outputs=*/false);
  values[1] = family_values(subject, profile, std::make_shared<const Tensors>(subject.generate(mix(~subject.seed))));
}

Trial Trial::without_expectations(const Case& subject) {
  require_room(subject);
  Trial trial(subject);
  trial.values[0].inputs = own_inputs(subject);
  return trial;
}

double Trial::needed_bytes(const TensorSpecs& specs) const {
  return (least_bytes(specs, *values[0].inputs) + least_bytes(specs, *values[1].inputs)) / 2;
}

double Trial::needed_flops() const {
  const auto needed = subject.contract().needed_flops;
  if (needed == nullptr) return subject.flops();
  return (needed(subject.params, *values[0].inputs) + needed(subject.params, *values[1].inputs)) / 2;
}

double Trial::held_bytes() const {
  const auto model_bytes = subject.contract().model_bytes;
  double bytes = model_bytes != nullptr ? model_bytes(subject.params) : 0;
  for (const TensorSpec& spec : subject.tensors())
    bytes += spec.role == TensorSpec::Role::kOtherOutput ? 0 : spec.bytes();
  return static_cast<double>(values.size()) * bytes;
}

bool Trial::is_finite() const {
  return std::ranges::all_of(values, [&](const ValueSet& set) { return has_finite_inputs(subject, *set.inputs); });
}

}  // namespace ulpgate
