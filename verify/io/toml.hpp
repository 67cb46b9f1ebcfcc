// What the readers of TOML files share. Each error is an InputError that names the line and the column.
#pragma once

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <sstream>

#include "reference/error.hpp"
#include "reference/text.hpp"
#include "verify/io/files.hpp"

namespace ulpgate {

[[noreturn]] inline void fail(const toml::source_region& where, const std::string& message) {
  throw InputError(fmt::format("{}:{}:{}: {}", printable(where.path ? *where.path : ""), where.begin.line,
                               where.begin.column, message));
}

inline void require_known(const toml::key& key, std::string_view what, const std::vector<std::string>& known) {
  if (std::ranges::count(known, key.str()) == 0) fail(key.source(), unknown_name(what, key.str(), known));
}

inline const toml::table& as_table(const toml::node& node, std::string_view name) {
  if (!node.is_table()) fail(node.source(), quote(name) + " must be a table");
  return *node.as_table();
}

inline const std::string& as_string(const toml::node& node, std::string_view name) {
  if (!node.is_string()) fail(node.source(), quote(name) + " must be a string in quotes");
  return node.as_string()->get();
}

// The entries of a table, by their keys in lower case.
class Entries {
 public:
  struct Entry {
    const toml::key* key;
    const toml::node* value;
  };

  explicit Entries(const toml::table& table) {
    for (const auto& [key, value] : table) {
      const auto [place, is_new] = entries_.try_emplace(lowercase(key.str()), Entry{&key, &value});
      if (is_new) continue;
      fail(key.source(), quote(key.str()) + " and " + quote(place->second.key->str()) + " differ only in letter case");
    }
  }

  const toml::node* find(std::string_view name) const {
    const auto found = entries_.find(name);
    return found != entries_.end() ? found->second.value : nullptr;
  }
  void require_known(std::string_view what, const std::vector<std::string>& known) const {
    for (const auto& [name, entry] : entries_) {
      if (std::ranges::count(known, name) == 0) fail(entry.key->source(), unknown_name(what, entry.key->str(), known));
    }
  }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  size_t size() const { return entries_.size(); }

 private:
  std::map<std::string, Entry, std::less<>> entries_;
};

// What the writer of a line that is not TOML probably meant.
inline std::string advice_for(std::string_view line) {
  const std::string_view value = trim(line.substr(std::min(line.find('='), line.size() - 1) + 1));
  if (line.starts_with("```")) return "; leave out the code fence";
  if (line.find('=') == std::string_view::npos || value.empty()) return "";
  if (value.starts_with("\u201C") || value.starts_with("\u2018")) return "; use straight quotes";
  if (std::isalpha(static_cast<uint8_t>(value[0])) != 0) return "; a name needs quotes";
  if (std::isdigit(static_cast<uint8_t>(value[0])) != 0 &&
      value.substr(0, value.find('#')).find(',') != std::string_view::npos) {
    return "; a comma is ambiguous: write a decimal point as '.', and do not group digits";
  }
  return "";
}

inline toml::table parse_toml(std::string_view saved, const std::string& source) {
  constexpr int64_t kMostDots = 8192;  // each may open a table, and the library recurses into them
  const std::string start = printable(source) + ":1:1: ";
  if (saved.starts_with("\xFF\xFE") || saved.starts_with("\xFE\xFF")) {
    throw InputError(start + "the file is UTF-16; save it as UTF-8");
  }
  if (std::ranges::count(saved, '.') > kMostDots) throw InputError(start + "the file has more than 8192 dots");
  std::string text = without_fancy_spaces(saved);
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  try {
    return toml::parse(text, source);
  } catch (const toml::parse_error& error) {
    std::istringstream lines(text);
    std::string line;
    for (uint32_t number = 0; number < error.source().begin.line; ++number) std::getline(lines, line);
    fail(error.source(), printable(error.description()) + (line.empty() ? "" : advice_for(line)));
  }
}

// `keys` are those that the top level may have beside `version`. Read it through Entries.
inline toml::table parse_versioned_toml(std::string_view text, const std::string& source, int64_t wanted,
                                        std::vector<std::string> keys) {
  toml::table root = parse_toml(text, source);
  const Entries entries(root);
  // The version comes first: a newer file may well have keys that are unknown here.
  const toml::node* version = entries.find("version");
  if (version != nullptr && version->value_exact<int64_t>() != wanted) {
    fail(version->source(),
         fmt::format("'version' must be {}, without quotes; that is the only one that this ulpgate reads", wanted));
  }
  keys.emplace(keys.begin(), "version");
  entries.require_known("key", keys);
  if (version == nullptr) throw InputError(printable(source) + ":1:1: 'version = 1' is missing");
  return root;
}

}  // namespace ulpgate
