#include "verify/cases/case_file.hpp"

#include <algorithm>
#include <cmath>

#include "reference/error.hpp"
#include "reference/text.hpp"
#include "verify/io/memory.hpp"
#include "verify/io/safetensors.hpp"

namespace ulpgate {
namespace {

constexpr std::string_view kExpectedPrefix = "expected.";

std::optional<double> parse_tol(const Metadata& metadata) {
  const std::string compare = metadata.contains("compare") ? metadata.at("compare") : "exact";
  if (compare == "exact") return std::nullopt;
  if (compare != "approx") throw InputError(unknown_name("compare", compare, {"exact", "approx"}));
  const std::string text = metadata.contains("tol") ? metadata.at("tol") : "";
  const double tol = parse_real(text).value_or(-1);
  if (tol < 0 || !std::isfinite(tol)) {
    throw InputError("compare=approx needs 'tol', a number from 0 up, not " + quote(text));
  }
  return tol;
}

void conform_outputs(Tensors& outputs, const TensorSpecs& specs) {
  TensorSpecs known = specs;
  std::erase_if(known, std::mem_fn(&TensorSpec::is_input));
  for (auto& [name, tensor] : outputs) {
    const auto spec = std::ranges::find(known, name, &TensorSpec::name);
    if (spec == known.end()) throw InputError(unknown_name("output tensor", name, names_of(known)));
    conform(tensor, *spec);
  }
}

CaseFile interpret(TensorFile file) {
  if (!file.metadata.contains("op")) throw InputError("its metadata has no 'op', so it is not a case file");
  Params fields;
  for (const auto& [key, value] : file.metadata) fields.set(key, value);
  for (const char* key : {"op", "producer", "note", "compare", "tol"}) fields.erase(key);

  Tensors inputs;
  Tensors expected;
  for (auto& [name, tensor] : file.tensors) {
    if (name.starts_with(kExpectedPrefix)) {
      expected[name.substr(kExpectedPrefix.size())] = std::move(tensor);
    } else {
      inputs[name] = std::move(tensor);
    }
  }
  Case stored = make_case(file.metadata.at("op"), fields, &inputs);
  stored.stored_inputs = std::make_shared<const Tensors>(std::move(inputs));
  conform_outputs(expected, stored.tensors());
  return {std::move(stored), std::move(expected), parse_tol(file.metadata)};
}

}  // namespace

CaseFile read_case_file(const std::filesystem::path& path) {
  TensorFile file = read_tensor_file(path);
  CaseFile result = at_place(printable(path.string()), [&] { return interpret(std::move(file)); });
  result.stored.path = path.string();
  return result;
}

void write_case_file(const std::filesystem::path& path, const Case& subject, const std::string& note) {
  require_memory("case " + quote(subject.name()), subject.memory_bytes(1));
  TensorFile file{.metadata = {{"op", subject.contract().name},
                               {"version", std::to_string(kCaseVersion)},
                               {"producer", "ulpgate"},
                               {"compare", "exact"},
                               {"values", subject.values},
                               {"seed", std::to_string(subject.seed)}},
                  .tensors = subject.stored_inputs ? *subject.stored_inputs : subject.generate(subject.seed)};
  for (const auto& [key, value] : subject.params.values()) file.metadata[key] = value;
  if (subject.config != kAutoConfig) file.metadata["config"] = printable(subject.config);
  if (subject.others > 0) file.metadata["others"] = std::to_string(subject.others);
  if (!note.empty()) file.metadata["note"] = printable(note);

  const Expectations outputs =
      subject.contract().model({.params = subject.params, .inputs = file.tensors, .all_outputs = true});
  for (const auto& [name, output] : outputs) {
    file.tensors[std::string(kExpectedPrefix) + name] = output.nominal();
    // Sums that round depend on the order in which this build adds them, in their last bits.
    if (output.sums && std::ranges::any_of(output.sums->error, [](float error) { return error != 0; })) {
      file.metadata["compare"] = "approx";
      file.metadata["tol"] = "1e-6";
    }
  }
  write_tensor_file(path, file);
}

Case load_case(const std::string& argument) {
  std::error_code ignored;
  const bool looks_like_line =
      argument.find('=') != std::string::npos || argument.find_first_of("/.") == std::string::npos;
  const bool is_file = std::filesystem::is_regular_file(argument, ignored) || argument.ends_with(".safetensors");
  return is_file || !looks_like_line ? read_case_file(argument).stored : parse_case_line(argument);
}

void require_outputs(Tensors& outputs, const Case& subject) {
  const TensorSpecs specs = subject.tensors();
  conform_outputs(outputs, specs);
  for (const TensorSpec& wanted : specs) {
    const auto supplies = [&](const TensorSpec& spec) {
      return outputs.contains(spec.name) && (spec.name == wanted.name || spec.stands_for == wanted.name);
    };
    if (wanted.role == TensorSpec::Role::kOutput && std::ranges::none_of(specs, supplies)) {
      throw InputError("the output tensor " + quote(wanted.name) + " is missing (expected.* tensors do not count)");
    }
  }
}

Tensors read_outputs(const std::filesystem::path& path, const Case& subject) {
  Tensors outputs = read_tensor_file(path).tensors;
  const TensorSpecs specs = subject.tensors();
  // A file may carry the case's own tensors along.
  std::erase_if(outputs, [&](const auto& named) {
    const auto spec = std::ranges::find(specs, named.first, &TensorSpec::name);
    return named.first.starts_with(kExpectedPrefix) || (spec != specs.end() && spec->is_input());
  });
  at_place(printable(path.string()), [&] { require_outputs(outputs, subject); });
  return outputs;
}

}  // namespace ulpgate
