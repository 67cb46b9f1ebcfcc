// The values of an operator's parameters in one case.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace ulpgate {

// Values are kept as canonical text: lower case, and integers in plain decimal.
class Params {
 public:
  using Map = std::map<std::string, std::string, std::less<>>;

  Params() = default;
  Params(std::initializer_list<Map::value_type> values) : values_(values) {}

  bool has(std::string_view name) const { return values_.contains(name); }
  const std::string& text(std::string_view name) const;
  int64_t integer(std::string_view name) const;
  double real(std::string_view name) const;
  // False if the parameter does not apply to this case.
  bool is(std::string_view name, std::string_view value) const { return has(name) && text(name) == value; }

  void set(const std::string& name, std::string value) { values_[name] = std::move(value); }
  void set(const std::string& name, int64_t value) { values_[name] = std::to_string(value); }
  void erase(const std::string& name) { values_.erase(name); }

  const Map& values() const { return values_; }
  bool operator==(const Params&) const = default;

 private:
  Map values_;
};

}  // namespace ulpgate
