#include "reference/contract.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "reference/error.hpp"
#include "reference/text.hpp"

namespace ulpgate {
namespace {

std::string canonical_number(const ParamSpec& spec, const std::string& text) {
  const int64_t limit = spec.kind == ParamSpec::Kind::kGap ? kLargestGap : kLargestSize;
  const int64_t value = parse_integer(text).value_or(-1);
  if (value < 0 || value > limit) {
    throw InputError(spec.name + " must be a whole number from 0 to " + std::to_string(limit) + ", not " + quote(text));
  }
  return std::to_string(value);
}

// The shortest text that reads back as the same double.
std::string canonical_real(const ParamSpec& spec, const std::string& text) {
  const double value = parse_real(text).value_or(0);
  if (std::isnan(value) || value < 0x1p-60 || value > 0x1p60) {
    throw InputError(spec.name + " must be a positive number, from 2^-60 to 2^60, not " + quote(text));
  }
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr};
}

std::string canonical_value(const ParamSpec& spec, const std::string& text) {
  if (spec.is_number()) return canonical_number(spec, text);
  if (spec.kind == ParamSpec::Kind::kReal) return canonical_real(spec, text);
  const std::string lower = lowercase(text);
  const auto items = spec.kind == ParamSpec::Kind::kList ? split(lower, ",") : std::vector{lower};
  if (items.empty()) throw InputError(spec.name + " lists nothing");
  for (const std::string& item : items) {
    if (std::ranges::count(spec.choices, item) == 0) throw InputError(unknown_name(spec.name, item, spec.choices));
    if (std::ranges::count(items, item) > 1) throw InputError(spec.name + " lists " + quote(item) + " twice");
  }
  return join(items, ",");
}

// Contract::complete without the rules, which defaults may break while sizes are still unknown.
Params with_defaults(const Contract& contract, const Params& given) {
  for (const auto& [name, value] : given.values()) {
    if (std::ranges::count(contract.params, name, &ParamSpec::name) == 0) {
      throw InputError(unknown_name("key", name, contract.param_names()));
    }
  }
  Params params;
  for (const ParamSpec& spec : contract.params) {
    if (!spec.when.holds(params)) continue;
    params.set(spec.name,
               given.has(spec.name) ? canonical_value(spec, given.text(spec.name)) : spec.default_under(params));
  }
  for (const auto& [name, value] : given.values()) {
    if (params.has(name)) continue;
    std::vector<std::string> places;
    for (const ParamSpec& spec : contract.params) {
      if (spec.name == name) places.push_back(spec.when.text());
    }
    throw InputError("the key " + quote(name) + " applies only where " + join(places, ", or "));
  }
  return params;
}

}  // namespace

ParamSpec ParamSpec::size(std::string name, int64_t default_value, int64_t usual_limit, Condition when) {
  return {std::move(name), Kind::kSize, std::to_string(default_value), {}, std::move(when), usual_limit};
}

ParamSpec ParamSpec::gap(std::string name, Condition when, int64_t usual_length) {
  return {std::move(name), Kind::kGap, "0", {}, std::move(when), usual_length};
}

ParamSpec ParamSpec::choice(std::string name, std::vector<std::string> default_first, Condition when) {
  std::string default_value = default_first.front();
  return {std::move(name), Kind::kChoice, std::move(default_value), std::move(default_first), std::move(when)};
}

ParamSpec ParamSpec::real(std::string name, std::vector<std::string> default_first, Condition when) {
  ParamSpec spec = choice(std::move(name), std::move(default_first), std::move(when));
  spec.kind = Kind::kReal;
  return spec;
}

ParamSpec ParamSpec::trait(std::string name, std::vector<std::string> default_first, Condition when) {
  ParamSpec spec = choice(std::move(name), std::move(default_first), std::move(when));
  spec.kind = Kind::kTrait;
  return spec;
}

ParamSpec ParamSpec::extent(std::string name, int64_t (*derive)(const Params&), Condition when) {
  return {std::move(name), Kind::kExtent, "(derived)", {}, std::move(when), 0, derive};
}

ParamSpec ParamSpec::often_default() const {
  ParamSpec spec = *this;
  spec.is_often_default = true;
  return spec;
}

std::string ParamSpec::default_under(const Params& earlier) const {
  return derive != nullptr ? std::to_string(derive(earlier)) : default_value;
}

std::vector<std::string> Contract::param_names() const {
  std::vector<std::string> names;
  for (const ParamSpec& spec : params) {
    if (std::ranges::count(names, spec.name) == 0) names.push_back(spec.name);
  }
  return names;
}

std::vector<const ParamSpec*> Contract::params_of(const Params& complete) const {
  std::vector<const ParamSpec*> specs;
  for (const ParamSpec& spec : params) {
    if (spec.when.holds(complete)) specs.push_back(&spec);
  }
  return specs;
}

Params Contract::complete(const Params& given) const {
  Params result = with_defaults(*this, given);
  for (const Rule& rule : rules) {
    const Clause* broken = rule.when.holds(result) ? rule.require.broken_clause(result) : nullptr;
    if (broken != nullptr) {
      throw InputError(broken->name + "=" + result.text(broken->name) + " breaks " + broken->text + ": " + rule.reason);
    }
  }
  if (check_params != nullptr) check_params(result);
  return result;
}

Params Contract::rederive(const Params& changed) const {
  Params result;
  for (const ParamSpec& spec : params) {
    if (!spec.when.holds(result)) continue;
    const bool is_kept = changed.has(spec.name) && spec.kind != ParamSpec::Kind::kExtent;
    result.set(spec.name, is_kept ? changed.text(spec.name) : spec.default_under(result));
  }
  return result;
}

Params Contract::complete(const Params& given, Tensors& inputs) const {
  const Params stated = with_defaults(*this, given);
  const Params shown = infer(stated, inputs);
  // Stated values win, so that a tensor that disagrees with them is named below.
  Params merged = given;
  for (const auto& [key, value] : shown.values()) {
    if (stated.has(key) && !given.has(key)) merged.set(key, value);
  }
  Params result = complete(merged);

  std::vector<std::string> known;
  for (const TensorSpec& spec : tensors(result)) {
    if (!spec.is_input()) continue;
    required_input(inputs, spec.name);
    conform(inputs.at(spec.name), spec);
    known.push_back(spec.name);
  }
  for (const auto& [key, tensor] : inputs) {
    if (std::ranges::count(known, key) == 0) throw InputError(unknown_name("input tensor", key, known));
  }
  if (check_inputs != nullptr) check_inputs(result, inputs);
  return result;
}

void conform(Tensor& tensor, const TensorSpec& spec) {
  const bool same_dtype = info(tensor.format()).dtype == info(spec.format).dtype;
  const bool same_items = item_count(tensor.shape()) == item_count(spec.shape) && tensor.columns() == spec.shape.back();
  if (!same_dtype || !same_items) {
    throw InputError("the tensor " + quote(spec.name) + " is " + std::string(info(tensor.format()).dtype) + " " +
                     to_string(tensor.shape()) + ", but this case needs " + std::string(info(spec.format).dtype) + " " +
                     to_string(spec.shape));
  }
  tensor.reinterpret(spec.format, spec.shape);
}

const Tensor& required_input(const Tensors& inputs, const std::string& name) {
  const auto found = inputs.find(name);
  if (found != inputs.end()) return found->second;
  std::vector<std::string> present;
  for (const auto& [key, tensor] : inputs) present.push_back(quote(key));
  throw InputError("the input tensor " + quote(name) + " is missing; found " +
                   (present.empty() ? "none" : join(present, ", ")));
}

double least_bytes(const TensorSpecs& specs) {
  double bytes = 0;
  for (const TensorSpec& spec : specs) {
    if (spec.is_input() && spec.padded) {
      bytes += item_count({spec.padded->plain_rows(), spec.padded->columns});
    } else if (spec.role != TensorSpec::Role::kOtherOutput) {
      bytes += spec.bytes();
    }
  }
  return bytes;
}

double least_bytes(const TensorSpecs& specs, const Tensors& inputs) {
  double bytes = 0;
  for (const TensorSpec& spec : specs) {
    double share = 1;
    if (spec.unread.ranges != nullptr) {
      const double items =
          spec.padded ? item_count({spec.padded->plain_rows(), spec.padded->padded_columns()}) : item_count(spec.shape);
      for (const ItemRange& range : spec.unread.ranges(inputs, inputs.at(spec.name))) {
        share -= static_cast<double>(range.end - range.begin) / items;
      }
    }
    bytes += std::round(share * least_bytes({spec}));
  }
  return bytes;
}

std::vector<ItemRange> junk_bytes(const TensorSpec& spec, const Tensors& inputs) {
  if (!spec.unread.hold_junk) return {};
  std::vector<ItemRange> ranges = spec.unread.ranges(inputs, inputs.at(spec.name));
  const int64_t item_bytes = info(spec.format).item_bytes;
  for (ItemRange& range : ranges) range = {range.begin * item_bytes, range.end * item_bytes};
  return ranges;
}

std::vector<ItemRange> unflagged_ranges(const std::vector<uint8_t>& flags, int64_t items) {
  std::vector<ItemRange> ranges;
  for (int64_t i = 0; i < std::ssize(flags) && items > 0; ++i) {
    if (flags[i] != 0) continue;
    if (ranges.empty() || ranges.back().end != i * items) ranges.push_back({i * items, i * items});
    ranges.back().end += items;
  }
  return ranges;
}

}  // namespace ulpgate
