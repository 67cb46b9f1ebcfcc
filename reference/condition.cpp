#include "reference/condition.hpp"

#include <algorithm>

#include "reference/error.hpp"
#include "reference/text.hpp"

namespace ulpgate {
namespace {

// Words, and runs of operator characters. Spaces and commas only separate.
std::vector<std::string> tokens_of(std::string_view text) {
  constexpr std::string_view kOperators = "%=!<>";
  std::string spaced;
  bool in_operator = false;
  for (const char letter : lowercase(text)) {
    const bool is_operator = kOperators.find(letter) != std::string_view::npos;
    if (is_operator != in_operator) spaced += ' ';
    in_operator = is_operator;
    spaced += letter;
  }
  return split(spaced, " \t\r\n,");
}

Clause parse_clause(const std::string& text) {
  using Test = Clause::Test;
  const std::vector<std::string> words = tokens_of(text);
  const auto clause = [&](Test test, std::vector<std::string> values, int64_t number = 0) {
    return Clause{text, words[0], test, std::move(values), number};
  };
  if (words.size() == 2 && words[1] == "any") return clause(Test::kAny, {});
  if (words.size() >= 3) {
    const std::string& verb = words[1];
    const int64_t number = parse_integer(words[2]).value_or(-1);
    const bool is_size = number >= 0 && number < int64_t{1} << 62;
    if (verb == "in") return clause(Test::kOneOf, {words.begin() + 2, words.end()});
    if (words.size() == 3 && verb == "==") return clause(Test::kOneOf, {words[2]});
    if (words.size() == 3 && verb == "!=") return clause(Test::kNot, {words[2]});
    if (words.size() == 3 && is_size) {
      if (verb == ">=" || verb == ">") return clause(Test::kAtLeast, {}, verb == ">" ? number + 1 : number);
      if (verb == "<=" || verb == "<") return clause(Test::kAtMost, {}, verb == "<" ? number - 1 : number);
    }
    if (words.size() == 5 && verb == "%" && is_size && number > 0 && words[3] == "==" && words[4] == "0") {
      return clause(Test::kMultipleOf, {}, number);
    }
  }
  throw InputError("cannot read the condition " + quote(text) +
                   "; write NAME == V, NAME != V, NAME in V,W, NAME any, NAME % N == 0, NAME >= N or NAME <= N, "
                   "joined by &&");
}

}  // namespace

bool Clause::holds(std::string_view value) const {
  const auto integer = parse_integer(value);
  switch (test) {
    case Test::kOneOf:
      return std::ranges::find(values, value) != values.end();
    case Test::kNot:
      return value != values.front();
    case Test::kMultipleOf:
      return integer && *integer % number == 0;
    case Test::kAtLeast:
      return integer && *integer >= number;
    case Test::kAtMost:
      return integer && *integer <= number;
    case Test::kAny:
      break;
  }
  return true;
}

Condition::Condition(std::string_view text) {
  for (const std::string& part : split(text, "&;")) clauses_.push_back(parse_clause(part));
}

const Clause* Condition::broken_clause(const Params& params) const {
  for (const Clause& clause : clauses_) {
    if (params.has(clause.name) && !clause.holds(params.text(clause.name))) return &clause;
  }
  return nullptr;
}

bool Condition::holds(const Params& params) const {
  return std::ranges::all_of(clauses_, [&](const Clause& clause) {
    return params.has(clause.name) && clause.holds(params.text(clause.name));
  });
}

bool Condition::names(std::string_view parameter) const {
  return std::ranges::find(clauses_, parameter, &Clause::name) != clauses_.end();
}

void Condition::add(const Condition& more) {
  clauses_.insert(clauses_.end(), more.clauses_.begin(), more.clauses_.end());
}

std::string Condition::text() const {
  std::vector<std::string> parts;
  parts.reserve(clauses_.size());
  for (const Clause& clause : clauses_) parts.push_back(clause.text);
  return join(parts, " && ");
}

}  // namespace ulpgate
