// tolerances.toml: named precision profiles, and each operator's default.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "reference/profile.hpp"

namespace ulpgate {

class Tolerances {
 public:
  // The project's own file, as it was at build time.
  static Tolerances built_in();
  // The file laid over the built-in profiles. Throws InputError, which names the line and column.
  static Tolerances load(const std::filesystem::path& path);
  static Tolerances parse(std::string_view text, const std::string& source);

  // An empty name gives the operator's default.
  const Profile& profile(std::string_view name, std::string_view op) const;
  const std::map<std::string, Profile, std::less<>>& profiles() const { return profiles_; }

 private:
  void overlay(std::string_view text, const std::string& source);

  std::map<std::string, Profile, std::less<>> profiles_;
  std::map<std::string, std::string, std::less<>> defaults_;
};

}  // namespace ulpgate
