#include "verify/cases/case.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "reference/error.hpp"
#include "reference/text.hpp"
#include "verify/io/files.hpp"

namespace ulpgate {
namespace {

constexpr size_t kMostLineBytes = 4096;

// Keys that every operator has.
std::vector<std::string> common_keys() { return {"values", "seed", "config", "others", "version"}; }

uint64_t parse_seed(const std::string& text) {
  uint64_t seed = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seed);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw InputError("seed must be a whole number from 0 to 2^64 - 1, not " + quote(text));
  }
  return seed;
}

int64_t parse_others(const std::string& text) {
  const int64_t count = parse_integer(text).value_or(-1);
  if (count < 0 || count > kMostOtherCalls) {
    throw InputError(fmt::format("others must be a whole number from 0 to {}, not {}", kMostOtherCalls, quote(text)));
  }
  return count;
}

// Spaces as web pages and word processors have them become plain, and so does a semicolon. A comma gets a space where a
// key follows it.
std::string with_plain_spaces(std::string_view line) {
  std::string plain = without_fancy_spaces(line);
  std::ranges::replace(plain, ';', ' ');
  for (size_t at = plain.find(','); at != std::string::npos; at = plain.find(',', at + 1)) {
    const size_t next = plain.find_first_of(",=", at + 1);
    if (next != std::string::npos && plain[next] == '=') plain.insert(at + 1, " ");
  }
  return plain;
}

// Splits at spaces, but not at those beside '=' or after ','. A comma that ends a field is dropped.
std::vector<std::string> fields_of(std::string_view line) {
  std::vector<std::string> fields;
  const std::vector<std::string> words = split(with_plain_spaces(line), " \t\r\n\v\f");
  for (size_t i = 0; i < words.size(); ++i) {
    const bool is_key = words[i].find('=') != std::string::npos || (i + 1 < words.size() && words[i + 1][0] == '=');
    const bool follows = !fields.empty() && (fields.back().ends_with('=') || fields.back().ends_with(','));
    if (fields.size() > 1 && (words[i][0] == '=' || (follows && !is_key))) {
      fields.back() += words[i];
    } else {
      fields.push_back(words[i]);
    }
  }
  for (std::string& field : fields) field.erase(field.find_last_not_of(',') + 1);
  std::erase(fields, "");
  return fields;
}

Case parse_fields(std::string_view line) {
  if (line.size() > kMostLineBytes) throw InputError("it is longer than 4096 bytes");
  const std::vector<std::string> words = fields_of(line);
  if (words.empty()) throw InputError("it is empty; write an operator and then key=value pairs");
  workload_named(words[0]);
  Params fields;
  for (size_t i = 1; i < words.size(); ++i) {
    const size_t equals = words[i].find('=');
    if (equals == std::string::npos || equals == 0) throw InputError("expected key=value, found " + quote(words[i]));
    const std::string key = lowercase(words[i].substr(0, equals));
    if (equals + 1 == words[i].size()) throw InputError("the key " + quote(key) + " has no value");
    if (fields.has(key)) throw InputError("the key " + quote(key) + " is given twice");
    const std::string value = words[i].substr(equals + 1);
    if (value.find(',') != std::string::npos && value.find_first_not_of("0123456789,.") == std::string::npos) {
      throw InputError(quote(words[i]) + " is ambiguous: write a decimal point as '.', and do not group digits");
    }
    fields.set(key, value);
  }
  return make_case(words[0], fields);
}

void require_derived_extents(const Case& subject) {
  const Params derived = subject.contract().rederive(subject.params);
  for (const auto& [name, value] : derived.values()) {
    if (subject.params.is(name, value)) continue;
    throw InputError(
        fmt::format("{} follows from the other keys, which make it {}; only a file can differ", name, value));
  }
}

void expand_braces(const std::string& pattern, std::vector<std::string>& lines) {
  const size_t open = pattern.find('{');
  if (open == std::string::npos) {
    lines.push_back(pattern);
    return;
  }
  const size_t close = pattern.find('}', open);
  for (const std::string& value : split(pattern.substr(open + 1, close - open - 1), ",")) {
    expand_braces(std::string(pattern).replace(open, close - open + 1, value), lines);
  }
}

}  // namespace

std::string Case::line() const {
  std::string sizes;
  std::string rest;
  for (const ParamSpec* spec : contract().params_of(params)) {
    if (spec->kind == ParamSpec::Kind::kExtent) continue;
    const std::string& value = params.text(spec->name);
    const bool is_size = spec->kind == ParamSpec::Kind::kSize;
    if (is_size || value != spec->default_value) (is_size ? sizes : rest) += " " + spec->name + "=" + value;
  }
  if (values != workload->families.front()) rest += " values=" + values;
  if (seed != 1) rest += " seed=" + std::to_string(seed);
  if (config != kAutoConfig) rest += " config=" + config;
  if (others > 0) rest += " others=" + std::to_string(others);
  return contract().name + sizes + rest;
}

Tensors Case::generate(uint64_t values_seed) const {
  Tensors inputs;
  for (const TensorSpec& spec : tensors()) {
    if (spec.is_input()) inputs[spec.name] = spec.zeros();
  }
  if (stored_inputs && contract().rederive(params) != params) {
    // No generator's tables fit the extents of this file, so its own stay.
    for (auto& [name, tensor] : inputs) {
      if (tensor.format() == Format::kI32) tensor = stored_inputs->at(name);
    }
  } else if (workload->fill_tables != nullptr) {
    workload->fill_tables(inputs, params, values_seed);
  }
  workload->fill(inputs, params, values, values_seed);
  return inputs;
}

double Case::memory_bytes(int value_sets) const {
  double input_bytes = 0;
  double output_bytes = 0;
  for (const TensorSpec& spec : tensors()) {
    // With one set of values the reference is being written out, and that holds every output.
    if (value_sets == 1 || spec.role != TensorSpec::Role::kOtherOutput)
      (spec.is_input() ? input_bytes : output_bytes) += spec.bytes();
  }
  const double model_bytes = contract().model_bytes != nullptr ? contract().model_bytes(params) : 0;
  if (value_sets == 1) return model_bytes + 2 * (input_bytes + output_bytes);
  // Inputs are also in the shared image and, where the device's memory is the host's, on the device.
  return value_sets * (model_bytes + 3 * output_bytes) + (value_sets + 2) * input_bytes;
}

Case parse_case_line(std::string_view line) {
  return at_place("case " + quote(trim(line)), [&] { return parse_fields(line); });
}

Case make_case(std::string_view op, Params fields, Tensors* inputs) {
  const auto take = [&](const std::string& key, std::string_view fallback) {
    std::string value = fields.has(key) ? fields.text(key) : std::string(fallback);
    fields.erase(key);
    return value;
  };
  // The version comes first: a newer case may well have an operator or keys that are unknown here.
  if (const std::string version = take("version", "1"); parse_integer(version) != kCaseVersion) {
    throw InputError("it has version " + quote(version) + ", and this ulpgate reads only version 1");
  }
  Case result{.workload = &workload_named(op)};
  std::vector<std::string> known = result.contract().param_names();
  for (const std::string& key : common_keys()) known.push_back(key);
  for (const auto& [key, value] : fields.values()) {
    if (std::ranges::count(known, key) == 0) throw InputError(unknown_name("key", key, known));
  }

  const std::vector<std::string>& families = result.workload->families;
  result.values = lowercase(take("values", families.front()));
  if (std::ranges::count(families, result.values) == 0) {
    throw InputError(unknown_name("value family", result.values, families));
  }
  result.seed = parse_seed(take("seed", "1"));
  result.config = lowercase(take("config", kAutoConfig));
  result.others = parse_others(take("others", "0"));
  result.params = inputs != nullptr ? result.contract().complete(fields, *inputs) : result.contract().complete(fields);
  if (inputs == nullptr) require_derived_extents(result);
  return result;
}

std::vector<std::string> suite_names() {
  std::set<std::string> names;
  for (const Workload* workload : workloads()) {
    for (const auto& [name, patterns] : workload->suites) names.insert(name);
  }
  return {names.begin(), names.end()};
}

std::vector<Case> suite_cases(const Workload& workload, const std::string& suite) {
  const auto found = workload.suites.find(suite);
  if (found == workload.suites.end()) return {};
  std::vector<std::string> lines;
  for (const std::string& pattern : found->second) expand_braces(workload.contract.name + " " + pattern, lines);
  std::vector<Case> cases;
  cases.reserve(lines.size());
  for (const std::string& line : lines) cases.push_back(parse_case_line(line));
  return cases;
}

}  // namespace ulpgate
