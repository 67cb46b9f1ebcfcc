#include "verify/device/kernel.hpp"

#include <algorithm>

#include "reference/error.hpp"
#include "reference/text.hpp"

namespace ulpgate {
namespace {

// A misspelt name or value would quietly widen or empty the domain.
void check_clause(const Clause& clause, const Contract& contract) {
  bool is_known = false;
  bool is_number = false;
  bool is_real = false;
  std::vector<std::string> choices;
  for (const ParamSpec& spec : contract.params) {
    if (spec.name != clause.name) continue;
    is_known = true;
    is_number = spec.is_number();
    is_real = spec.kind == ParamSpec::Kind::kReal;
    choices.insert(choices.end(), spec.choices.begin(), spec.choices.end());
  }
  if (!is_known) throw InputError(unknown_name("parameter", clause.name, contract.param_names()));
  if (is_real && clause.test != Clause::Test::kAny) {
    throw InputError(quote(clause.text) + " compares a real; write '" + clause.name +
                     " any', or leave it at its default");
  }
  if (!is_number && clause.values.empty() && clause.test != Clause::Test::kAny) {
    throw InputError(quote(clause.text) + " treats a choice as a number");
  }
  for (const std::string& value : clause.values) {
    if (is_number && !parse_integer(value)) throw InputError(quote(clause.text) + " compares a size with a word");
    if (!is_number && std::ranges::count(choices, value) == 0)
      throw InputError(unknown_name(clause.name, value, choices));
  }
}

Condition parse_domain(const std::string& text, const Contract& contract) {
  return at_place("domain", [&] {
    Condition domain{std::string_view(text)};
    for (const Clause& clause : domain.clauses()) check_clause(clause, contract);
    return domain;
  });
}

// A config's name is a word of a case line.
void check_config_name(const std::string& name, const std::vector<Kernel::Config>& earlier) {
  const bool is_word =
      !name.empty() && name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-.") == std::string::npos;
  if (!is_word || name == kAutoConfig || name == kEveryConfig ||
      std::ranges::count(earlier, name, &Kernel::Config::name) > 0) {
    throw InputError("the config name " + quote(name) +
                     " must be unique, not 'auto' or 'all', and made of letters, digits, '_', '-' and '.'");
  }
}

}  // namespace

Kernel::Kernel(const protocol::KernelInfo& declared, size_t worker_index)
    : index(worker_index),
      name(printable(declared.name)),
      library(declared.library),
      target(printable(declared.target)),
      profile(declared.profile),
      workload(&workload_named(declared.op)),
      domain(parse_domain(declared.domain, workload->contract)),
      assumptions(declared.assumptions),
      flags(declared.flags),
      script(declared.script) {
  // Python functions are written for contiguous tensors. And a far gap is too large to be filled with zeros.
  for (const ParamSpec& spec : workload->contract.params) {
    const bool is_dense = is_script() || (spec.usual_limit > 0 && assumes(ULPGATE_ASSUMES_ZERO_PADDING));
    if (is_dense && spec.kind == ParamSpec::Kind::kGap && !domain.names(spec.name))
      domain.add(Condition(std::string_view(spec.name + " == 0")));
  }
  for (const protocol::ConfigInfo& config : declared.configs) {
    check_config_name(lowercase(config.name), configs);
    configs.push_back({lowercase(config.name), parse_domain(config.domain, workload->contract)});
  }
}

std::vector<std::string> Kernel::choices(const ParamSpec& spec) const {
  // So a choice that a later release adds to an operator is never thrust on a kernel written before it.
  if (spec.is_opt_in() && !domain.names(spec.name)) return {spec.default_value};
  std::vector<std::string> taken = spec.choices;
  std::erase_if(taken, [&](const std::string& value) { return domain.broken_clause({{spec.name, value}}) != nullptr; });
  return taken;
}

int Kernel::config_index(std::string_view config) const {
  const auto found = std::ranges::find(configs, config, &Config::name);
  return found == configs.end() ? ULPGATE_AUTO_CONFIG : static_cast<int>(found - configs.begin());
}

std::optional<std::string> Kernel::objection(const Case& subject) const {
  if (subject.workload != workload) return "it is a " + workload->contract.name + " kernel";
  if (const Clause* broken = domain.broken_clause(subject.params)) return "its domain has " + printable(broken->text);
  for (const ParamSpec* spec : workload->contract.params_of(subject.params)) {
    if (spec->is_opt_in() && !domain.names(spec->name) && !subject.params.is(spec->name, spec->default_value)) {
      return "its domain does not name " + spec->name + ", so it takes only " + spec->name + "=" + spec->default_value;
    }
  }
  if (subject.config == kAutoConfig) return std::nullopt;
  const int config = config_index(subject.config);
  if (config == ULPGATE_AUTO_CONFIG) return "it has no config " + quote(subject.config);
  if (const Clause* broken = configs[config].domain.broken_clause(subject.params)) {
    return "the domain of that config has " + printable(broken->text);
  }
  return std::nullopt;
}

std::string Kernel::describe_limits() const {
  Params first;  // the choices of its first case, to tell which others exist at all
  Condition limits = domain;
  for (const ParamSpec& spec : workload->contract.params) {
    if (spec.is_number() || !spec.when.holds(first)) continue;
    const std::vector<std::string> taken = choices(spec);
    if (!taken.empty()) first.set(spec.name, taken.front());
    if (spec.is_opt_in() && !domain.names(spec.name))
      limits.add(Condition(std::string_view(spec.name + " == " + spec.default_value)));
  }
  std::string text = printable(limits.text());
  if (assumes(ULPGATE_ASSUMES_ZERO_PADDING)) text += "; assumes that padding is zero";
  if (assumes(ULPGATE_ASSUMES_FINITE_INPUTS)) text += "; assumes finite inputs";
  if (!script.remarks.empty()) text += "; " + printable(script.remarks);
  return text;
}

}  // namespace ulpgate
