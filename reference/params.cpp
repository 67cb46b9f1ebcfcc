#include "reference/params.hpp"

#include <stdexcept>

#include "reference/text.hpp"

namespace ulpgate {

const std::string& Params::text(std::string_view name) const {
  const auto found = values_.find(name);
  if (found == values_.end()) throw std::logic_error("this case has no parameter " + quote(name));
  return found->second;
}

int64_t Params::integer(std::string_view name) const {
  const auto value = parse_integer(text(name));
  if (!value) throw std::logic_error("the parameter " + quote(name) + " is not an integer");
  return *value;
}

double Params::real(std::string_view name) const {
  const auto value = parse_real(text(name));
  if (!value) throw std::logic_error("the parameter " + quote(name) + " is not a number");
  return *value;
}

}  // namespace ulpgate
