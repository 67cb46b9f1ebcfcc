// Conditions on parameters. Contracts state their rules in this language, and kernels their domains.
//
//   k % 64 == 0 && m >= 1 && rule in even,floor && out != f32 && rounding any
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "reference/params.hpp"

namespace ulpgate {

struct Clause {
  enum class Test : uint8_t { kOneOf, kNot, kAny, kMultipleOf, kAtLeast, kAtMost };

  std::string text;  // as written
  std::string name;
  Test test = Test::kAny;
  std::vector<std::string> values{};  // for kOneOf and kNot
  int64_t number = 0;                 // for the last three

  bool holds(std::string_view value) const;
};

class Condition {
 public:
  Condition() = default;                                              // always holds
  Condition(const char* text) : Condition(std::string_view(text)) {}  // NOLINT(*-explicit-*): contracts are tables
  explicit Condition(std::string_view text);                          // throws InputError

  // The first clause that `params` breaks, or null. A clause on a parameter that is absent is not broken.
  const Clause* broken_clause(const Params& params) const;
  // True if every parameter that it names is present, and no clause is broken.
  bool holds(const Params& params) const;
  bool names(std::string_view parameter) const;

  void add(const Condition& more);
  const std::vector<Clause>& clauses() const { return clauses_; }
  std::string text() const;

 private:
  std::vector<Clause> clauses_;
};

}  // namespace ulpgate
