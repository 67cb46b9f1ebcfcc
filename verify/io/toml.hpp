// What the readers of TOML files share. Each error is an InputError that names the line and the column.
#pragma once

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>

#include "reference/error.hpp"
#include "reference/text.hpp"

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

inline toml::table parse_toml(std::string_view text, const std::string& source) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw InputError(printable(source) + ":1:1: the file is UTF-16; save it as UTF-8");
  }
  try {
    return toml::parse(text, source);
  } catch (const toml::parse_error& error) {
    fail(error.source(), printable(error.description()));
  }
}

// `keys` are those that the top level may have beside `version`.
inline toml::table parse_versioned_toml(std::string_view text, const std::string& source, int64_t wanted,
                                        std::vector<std::string> keys) {
  toml::table root = parse_toml(text, source);
  // The version comes first: a newer file may well have keys that are unknown here.
  const toml::node* version = root.get("version");
  if (version != nullptr && version->value_exact<int64_t>() != wanted) {
    fail(version->source(),
         fmt::format("'version' must be {}, without quotes; that is the only one that this ulpgate reads", wanted));
  }
  keys.emplace(keys.begin(), "version");
  for (const auto& [key, node] : root) require_known(key, "key", keys);
  if (version == nullptr) throw InputError(printable(source) + ":1:1: 'version = 1' is missing");
  return root;
}

}  // namespace ulpgate
