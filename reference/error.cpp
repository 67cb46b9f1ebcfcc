#include "reference/error.hpp"

#include <algorithm>
#include <numeric>

#include "reference/text.hpp"

namespace ulpgate {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string unknown_name(std::string_view what, std::string_view name, const std::vector<std::string>& known) {
  constexpr size_t kMostListed = 16;
  std::string message = "unknown " + std::string(what) + " " + quote(name);
  if (known.empty()) return message + "; there are none";
  const std::string typed = lowercase(name.substr(0, 64));
  const auto nearest = std::ranges::min_element(
      known, {}, [&](const std::string& candidate) { return edit_distance(typed, lowercase(candidate)); });
  message += "; did you mean " + quote(*nearest) + "?";
  if (known.size() > 1 && known.size() <= kMostListed) message += " (known: " + printable(join(known, ", ")) + ")";
  return message;
}

}  // namespace ulpgate
