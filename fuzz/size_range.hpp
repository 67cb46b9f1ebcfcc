// The values that one size may take, under the contract's rules and a kernel's domain.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "reference/text.hpp"
#include "verify/device/kernel.hpp"

namespace ulpgate {

struct SizeRange {
  int64_t least = 0;
  int64_t most = kLargestGap;
  int64_t multiple = 1;
  std::vector<int64_t> listed;  // if not empty, only these

  // `subject` needs its choices and its config, not its sizes.
  SizeRange(const Kernel& kernel, const Case& subject, const std::string& name) {
    Condition all = kernel.domain;
    if (const int config = kernel.config_index(subject.config); config != ULPGATE_AUTO_CONFIG) {
      all.add(kernel.configs[config].domain);
    }
    for (const Rule& rule : subject.contract().rules) {
      if (rule.when.holds(subject.params)) all.add(rule.require);
    }
    for (const Clause& clause : all.clauses()) {
      if (clause.name == name) narrow(clause);
    }
  }

  // The legal value at or just above `value`, where there is one.
  int64_t snap(int64_t value) const {
    if (!listed.empty()) return listed[static_cast<size_t>(std::max<int64_t>(value, 0)) % listed.size()];
    return std::min(formats::round_up(std::max(value, least), multiple), most / multiple * multiple);
  }

 private:
  void narrow(const Clause& clause) {
    const auto capped = [](int64_t value) { return std::min(value, kLargestSize + 1); };
    if (clause.test == Clause::Test::kMultipleOf) multiple = capped(std::lcm(multiple, capped(clause.number)));
    if (clause.test == Clause::Test::kAtLeast) least = std::max(least, clause.number);
    if (clause.test == Clause::Test::kAtMost) most = std::min(most, clause.number);
    if (clause.test != Clause::Test::kOneOf) return;
    listed.clear();
    for (const std::string& value : clause.values) listed.push_back(parse_integer(value).value_or(0));
  }
};

}  // namespace ulpgate
