#include "verify/judge/tolerances.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <variant>

#include "built_in_tolerances.hpp"
#include "reference/error.hpp"
#include "reference/text.hpp"
#include "verify/cases/workload.hpp"
#include "verify/io/files.hpp"
#include "verify/io/toml.hpp"

namespace ulpgate {
namespace {

constexpr int64_t kTolerancesVersion = 1;
constexpr size_t kMostTolerancesBytes = 1 << 20;
constexpr size_t kMostNesting = 64;

struct NumberKey {
  std::string_view name;
  std::variant<int64_t Profile::*, double Profile::*> member;
  double least;
  double most;
};

constexpr auto kNumberKeys = std::to_array<NumberKey>({
    {"step_products", &Profile::step_products, 1, 4096},
    {"product_error_u", &Profile::product_error_u, 0, 0x1p24},
    {"accumulator_error_u", &Profile::accumulator_error_u, 0, 0x1p24},
    {"k_tile", &Profile::k_tile, 1, 65536},
    {"splits", &Profile::splits, 1, 65536},
    {"exact_bits", &Profile::exact_bits, 0, 53},
    {"scale_span", &Profile::scale_span, 0, kAnyScaleSpan},
    {"wide_product_error_u", &Profile::wide_product_error_u, 0, 0x1p24},
    {"min_scale_byte", &Profile::min_scale_byte, 0, 254},
    {"max_scale_byte", &Profile::max_scale_byte, 0, 254},
    {"exp_error_u", &Profile::exp_error_u, 0, 0x1p24},
    {"probability_bits", &Profile::probability_bits, 1, 53},
    {"probability_floor_log2", &Profile::probability_floor_log2, -1000, 0},
    {"query_floor_log2", &Profile::query_floor_log2, -1000, 0},
    {"partial_bits", &Profile::partial_bits, 1, 53},
    {"partial_floor_log2", &Profile::partial_floor_log2, -1000, 0},
    {"activation_error_u", &Profile::activation_error_u, 0, 0x1p24},
});

// Names, like keys, are read in any letter case.
std::string as_name(const toml::node& node, std::string_view key) { return lowercase(trim(as_string(node, key))); }

void set_number(Profile& profile, const NumberKey& key, const toml::node& node) {
  const bool whole = std::holds_alternative<int64_t Profile::*>(key.member);
  const double value = node.is_number() ? node.value_or(key.least - 1) : key.least - 1;
  const bool in_range = value >= key.least && value <= key.most;
  if (!in_range || (whole && value != static_cast<double>(static_cast<int64_t>(value)))) {
    fail(node.source(), fmt::format("'{}' must be a {}number from {:.0f} to {:.0f}{}", key.name, whole ? "whole " : "",
                                    key.least, key.most, node.is_string() ? ", without quotes" : ""));
  }
  std::visit([&]<class Number>(Number Profile::* member) { profile.*member = static_cast<Number>(value); }, key.member);
}

bool is_bf16_atomic(const toml::node& reduction) {
  const std::string name = as_name(reduction, "reduction");
  const std::vector<std::string> known{"f32", "bf16_atomic"};
  if (std::ranges::count(known, name) == 0) fail(reduction.source(), unknown_name("reduction", name, known));
  return name == known.back();
}

template <class Map>
std::vector<std::string> keys_of(const Map& map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto& entry : map) keys.emplace_back(std::string_view(entry.first));
  return keys;
}

// Resolves the profiles of one file, each after the one that it extends.
class ProfileReader {
 public:
  using Profiles = std::map<std::string, Profile, std::less<>>;

  ProfileReader(const Entries& tables, Profiles inherited) : tables_(tables), inherited_(std::move(inherited)) {}

  const Profile& read(const std::string& name) {
    if (const auto found = done_.find(name); found != done_.end()) return found->second;
    const toml::table& table = as_table(*tables_.find(name), name);
    const Entries entries(table);
    std::vector<std::string> known = names_of(kNumberKeys);
    known.insert(known.end(), {"description", "extends", "second_unit", "reduction"});
    entries.require_known("key", known);

    chain_.push_back(name);
    const toml::node* extends = entries.find("extends");
    Profile profile = extends != nullptr ? named(*extends, "extends") : Profile{};
    if (const toml::node* second = entries.find("second_unit")) {
      profile.second_unit = std::make_shared<const Profile>(named(*second, "second_unit"));
    }
    chain_.pop_back();
    profile.name = name;

    for (const NumberKey& key : kNumberKeys) {
      if (const toml::node* node = entries.find(key.name)) set_number(profile, key, *node);
    }
    if (const toml::node* node = entries.find("description"))
      profile.description = printable(as_string(*node, "description"));
    if (const toml::node* node = entries.find("reduction")) profile.bf16_atomic_reduction = is_bf16_atomic(*node);
    if (profile.min_scale_byte > profile.max_scale_byte) fail(table.source(), "min_scale_byte is above max_scale_byte");
    return done_[name] = std::move(profile);
  }

 private:
  // The profile that the value of `key` names.
  const Profile& named(const toml::node& value, std::string_view key) {
    const std::string name = as_name(value, key);
    const bool is_in_file = tables_.find(name) != nullptr;
    // A profile that extends its own name changes the built-in one.
    if (inherited_.contains(name) && (!is_in_file || name == chain_.back())) return inherited_.at(name);
    if (!is_in_file) {
      std::vector<std::string> known = keys_of(tables_);
      for (const auto& entry : inherited_) {
        if (tables_.find(entry.first) == nullptr) known.push_back(entry.first);
      }
      fail(value.source(), unknown_name("profile", name, known));
    }
    if (std::ranges::count(chain_, name) > 0) {
      fail(value.source(), "profiles extend each other in a circle: " + quote(join(chain_, " -> ") + " -> " + name));
    }
    const Profile* profile = chain_.size() > kMostNesting ? nullptr : &read(name);
    size_t& depth = depths_[chain_.back()];
    depth = std::max(depth, depths_[name] + 1);
    if (profile == nullptr || depth > kMostNesting)
      fail(value.source(), "profiles extend each other more than 64 deep");
    return *profile;
  }

  const Entries& tables_;
  Profiles inherited_;
  Profiles done_;
  std::map<std::string, size_t> depths_;  // of the longest chain that starts at each
  std::vector<std::string> chain_;
};

}  // namespace

Tolerances Tolerances::built_in() {
  static const Tolerances kBuiltIn = [] {
    Tolerances tolerances;
    tolerances.overlay(kBuiltInTolerances, "built-in tolerances");
    return tolerances;
  }();
  return kBuiltIn;
}

Tolerances Tolerances::load(const std::filesystem::path& path) {
  return parse(read_text(path, kMostTolerancesBytes), path.string());
}

Tolerances Tolerances::parse(std::string_view text, const std::string& source) {
  Tolerances tolerances = built_in();
  tolerances.overlay(text, source);
  return tolerances;
}

void Tolerances::overlay(std::string_view text, const std::string& source) {
  const toml::table document = parse_versioned_toml(text, source, kTolerancesVersion, {"defaults", "profiles"});
  const Entries root(document);

  if (const toml::node* node = root.find("profiles")) {
    const Entries tables(as_table(*node, "profiles"));
    ProfileReader reader(tables, profiles_);
    for (const std::string& name : keys_of(tables)) profiles_[name] = reader.read(name);
  }
  if (const toml::node* node = root.find("defaults")) {
    const Entries defaults(as_table(*node, "defaults"));
    defaults.require_known("operator", operator_names());
    for (const auto& [op, entry] : defaults) {
      const toml::node& value = *entry.value;
      const std::string name = as_name(value, op);
      if (!profiles_.contains(name)) fail(value.source(), unknown_name("profile", name, keys_of(profiles_)));
      defaults_[op] = name;
    }
  }
}

const Profile& Tolerances::profile(std::string_view name, std::string_view op) const {
  const auto found = profiles_.find(name.empty() ? defaults_.at(std::string(op)) : lowercase(name));
  if (found == profiles_.end()) throw InputError(unknown_name("profile", name, keys_of(profiles_)));
  return found->second;
}

}  // namespace ulpgate
