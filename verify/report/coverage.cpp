#include "verify/report/coverage.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "reference/text.hpp"
#include "verify/device/kernel.hpp"

namespace ulpgate {
namespace {

constexpr int64_t kTile = 64;
constexpr int64_t kLargeSize = 1024;

void count_size(Coverage::Counts& counts, int64_t size) {
  const auto count = [&](size_t index) { ++counts[std::string(kSizeClasses.at(index))]; };
  const int64_t from_below_edge = (size + 1) % kTile;
  count(size < 2 ? size : 2 + std::min<int64_t>(from_below_edge, 3));
  if (size >= kLargeSize) count(kSizeClasses.size() - 1);
}

std::string gap_class(int64_t gap) {
  if (gap == 0) return "0";
  if (gap >= int64_t{1} << 30) return "huge";
  return gap % 16 == 0 ? "aligned" : "unaligned";
}

std::string_view error_class(const Sharpness& sharpness) {
  constexpr std::array kEnds{0.001, 0.01, 0.1, 0.5, 1.0};
  if (sharpness.bounded == 0) return kErrorClasses.front();
  return kErrorClasses.at(1 + (std::ranges::lower_bound(kEnds, sharpness.used_bound) - kEnds.begin()));
}

// `offered` is asked once, for the first check.
template <class Offered>
void count_choice(Coverage::Counts& counts, const std::string& value, Offered offered) {
  if (counts.empty()) {
    for (const std::string& name : offered()) counts[name] = 0;
  }
  ++counts[value];
}

void add_counts(Coverage::Counts& counts, const Coverage::Counts& more) {
  for (const auto& [name, count] : more) counts[name] += count;
}

}  // namespace

void Coverage::count(const Kernel& kernel, const Case& subject, const Verdict& verdict) {
  if (verdict.outcome() == Outcome::kSkipped) return;
  if (!subject.values.empty())
    count_choice(choices["values"], subject.values, [&] { return kernel.workload->families; });
  if (!kernel.configs.empty())
    count_choice(choices["config"], subject.config, [&] { return names_of(kernel.configs); });
  for (const ParamSpec* spec : subject.contract().params_of(subject.params)) {
    const std::string& name = spec->name;
    if (spec->kind == ParamSpec::Kind::kSize) {
      count_size(sizes[name], subject.params.integer(name));
    } else if (spec->kind == ParamSpec::Kind::kGap) {
      ++choices[name][gap_class(subject.params.integer(name))];
    } else if (!spec->is_number()) {
      count_choice(choices[name], subject.params.text(name), [&] { return kernel.choices(*spec); });
    }
  }
  if (!verdict.failure) {
    ++errors[std::string(error_class(verdict.sharpness))];
  } else if (group_of(verdict.failure->kind) == FailureKind::kExact) {
    ++errors[std::string(kErrorClasses.back())];
  }
}

void Coverage::reach(const std::map<std::string, std::string>& functions) {
  for (const auto& [function, marks] : functions) {
    std::string& all = reached[function];
    all.resize(std::max(all.size(), marks.size()), '0');
    for (size_t i = 0; i < marks.size(); ++i) all[i] = marks[i] == '1' ? '1' : all[i];
  }
}

void Coverage::add(const Coverage& other) {
  for (const auto& [name, counts] : other.sizes) add_counts(sizes[name], counts);
  for (const auto& [name, counts] : other.choices) add_counts(choices[name], counts);
  add_counts(errors, other.errors);
  reach(other.reached);
}

std::string Coverage::describe() const {
  size_t classes = 0;
  for (const auto& [name, counts] : sizes) classes += counts.size();
  std::string text = fmt::format("{} shape classes", classes);
  for (const auto& [name, plural] : {std::pair{"values", "value families"}, {"config", "configs"}}) {
    if (!choices.contains(name)) continue;
    const Counts& counts = choices.at(name);
    const auto tried = std::ranges::count_if(counts, [](const auto& entry) { return entry.second > 0; });
    text += fmt::format(", {} of {} {}", tried, counts.size(), plural);
  }
  int64_t run = 0;
  int64_t all = 0;
  for (const auto& [function, marks] : reached) {
    run += std::ranges::count(marks, '1');
    all += std::ssize(marks);
  }
  if (all > 0) text += fmt::format(", {} of {} instructions in the GPU functions that it launched", run, all);
  return text;
}

std::vector<std::string> Coverage::never_tried() const {
  std::vector<std::string> names;
  for (const auto& [name, counts] : choices) {
    for (const auto& [value, count] : counts) {
      if (count == 0) names.push_back(fmt::format("{}={}", name, value));
    }
  }
  return names;
}

}  // namespace ulpgate
