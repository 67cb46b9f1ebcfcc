// The parameters that every MX-quantizing operator shares: `rule` and `rounding`.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "reference/contract.hpp"
#include "reference/formats/scale.hpp"

namespace ulpgate {

// The value at the place that `name` has in `names`.
template <class Value>
Value value_named(const std::string& name, const std::vector<std::string>& names, const std::vector<Value>& values) {
  return values.at(std::ranges::find(names, name) - names.begin());
}

inline ParamSpec rule_param(Condition when = {}) {
  return ParamSpec::choice("rule", {"even", "floor", "rceil", "ceil", "nearest"}, std::move(when));
}

inline ParamSpec rounding_param(Condition when = {}) {
  return ParamSpec::choice("rounding", {"rne", "away", "zero"}, std::move(when));
}

inline formats::ScaleRule scale_rule_of(const Params& params, std::string_view name = "rule") {
  using enum formats::ScaleRule;
  return value_named(params.text(name), rule_param().choices, std::vector{kEven, kFloor, kRceil, kCeil, kNearest});
}

inline formats::Ties ties_of(const Params& params) {
  using enum formats::Ties;
  return value_named(params.text("rounding"), rounding_param().choices, std::vector{kEven, kAway, kTowardZero});
}

}  // namespace ulpgate
