// Small string helpers. Text from users and plug-ins goes through printable() before it is shown.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ulpgate {

std::string lowercase(std::string_view text);
std::string_view trim(std::string_view text);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

// The trimmed, non-empty parts between any of the separators.
std::vector<std::string> split(std::string_view text, std::string_view separators);

// Decimal digits with an optional minus sign, and nothing else.
std::optional<int64_t> parse_integer(std::string_view text);

// A decimal number, with or without an exponent, and nothing else.
std::optional<double> parse_real(std::string_view text);

// One line of valid UTF-8: control characters and stray bytes become \xNN.
std::string printable(std::string_view text);

// printable(), in single quotes, cut short if it is long.
std::string quote(std::string_view text);

// The `name` of each item.
template <class Range>
std::vector<std::string> names_of(const Range& items) {
  std::vector<std::string> names;
  names.reserve(items.size());
  for (const auto& item : items) names.emplace_back(item.name);
  return names;
}

}  // namespace ulpgate
