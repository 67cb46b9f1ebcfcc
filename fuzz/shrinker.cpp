#include "fuzz/shrinker.hpp"

#include <rapidcheck.h>

#include <chrono>
#include <set>

#include "fuzz/generator.hpp"
#include "fuzz/size_range.hpp"
#include "reference/error.hpp"

namespace ulpgate {
namespace {

// Failures are seldom monotonic in a size, so the very smallest values come before the bisection.
std::vector<int64_t> smaller_sizes(const SizeRange& range, int64_t size) {
  std::vector<int64_t> sizes = range.listed;
  for (int64_t steps = 0; steps <= 4; ++steps) sizes.push_back(range.snap(range.least + steps * range.multiple));
  rc::seq::forEach(rc::shrink::towards<int64_t>(size / range.multiple, 0),
                   [&](int64_t steps) { sizes.push_back(steps * range.multiple); });
  std::erase_if(sizes, [&](int64_t other) { return other >= size || other < range.least; });
  return sizes;
}

// `subject` with one parameter changed. Those that then no longer exist are dropped.
std::optional<Case> with_param(Case subject, const std::string& name, const std::string& value) {
  subject.params.set(name, value);
  subject.params = subject.contract().rederive(subject.params);
  settle(subject);
  try {
    subject.params = subject.contract().complete(subject.params);
  } catch (const InputError&) {
    return std::nullopt;
  }
  return subject;
}

// Each differs in one way. Sizes come first, as every later attempt is then cheaper.
rc::Seq<Case> simpler_cases(const Kernel& kernel, const Case& subject) {
  std::vector<Case> cases;
  const auto offer = [&](const std::optional<Case>& other) {
    if (other && !kernel.objection(*other)) cases.push_back(*other);
  };
  const auto offer_changed = [&](auto Case::* member, const auto& plain) {
    Case other = subject;
    other.*member = plain;
    if (subject.*member != other.*member) offer(other);
  };
  const std::vector<const ParamSpec*> specs = subject.contract().params_of(subject.params);
  for (const ParamSpec* spec : specs) {
    if (!spec->is_number() || spec->kind == ParamSpec::Kind::kExtent) continue;
    for (const int64_t size :
         smaller_sizes(SizeRange(kernel, subject, spec->name), subject.params.integer(spec->name))) {
      offer(with_param(subject, spec->name, std::to_string(size)));
    }
  }
  for (const ParamSpec* spec : specs) {
    if (spec->is_number() || subject.params.is(spec->name, spec->default_value)) continue;
    offer(with_param(subject, spec->name, spec->default_value));
  }
  offer_changed(&Case::others, int64_t{0});
  offer_changed(&Case::config, kAutoConfig);
  offer_changed(&Case::values, subject.workload->families.front());
  offer_changed(&Case::seed, uint64_t{1});
  return rc::seq::fromContainer(std::move(cases));
}

}  // namespace

Case shrink_case(const Kernel& kernel, const Case& failing, const std::function<bool(const Case&)>& still_fails,
                 const ShrinkBudget& budget) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(budget.seconds);
  std::set<std::string> tried;
  const auto accepts = [&](const Case& subject) {
    const bool has_budget = std::ssize(tried) < budget.attempts && std::chrono::steady_clock::now() < deadline;
    return has_budget && tried.insert(subject.line()).second && still_fails(subject);
  };
  const rc::Shrinkable<Case> tree =
      rc::shrinkable::shrinkRecur(failing, [&kernel](const Case& subject) { return simpler_cases(kernel, subject); });
  return rc::shrinkable::findLocalMin(tree, accepts).first;
}

}  // namespace ulpgate
