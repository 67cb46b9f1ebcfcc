// What the tuning tables say of a launch. A planner asks here first, and chooses by its own rules if they say nothing.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "kernels/common/arguments.hpp"

namespace ulpgate::kernels {

namespace mla {
struct DecodeArguments;
}
namespace moe {
struct MoeArguments;
}

// Lays a table of `ulpgate tune` over the built-in one, in place of any earlier such table. Workspace sizes follow the
// config, so call it before planning, and not while another thread launches. Throws TuningError.
void use_tuning_table(std::string_view text);

// A config's name, or "". `target` is "sm90" or "gfx950".
std::string tuned_config_name(std::string_view target, const QuantArguments& arguments);
std::string tuned_config_name(std::string_view target, const GemmArguments& arguments);
std::string tuned_config_name(std::string_view target, const mla::DecodeArguments& arguments);
std::string tuned_config_name(std::string_view target, const moe::MoeArguments& arguments);

// The one of `configs` with that name. A table outlives the configs that it was made with, so there may be none.
template <class Configs, class Arguments>
std::optional<typename Configs::value_type> tuned_config(std::string_view target, const Arguments& arguments,
                                                         const Configs& configs) {
  const std::string name = tuned_config_name(target, arguments);
  if (name.empty()) return std::nullopt;
  for (const auto& config : configs) {
    if constexpr (requires { config.takes(arguments); }) {
      if (!config.takes(arguments)) continue;
    }
    if (config.name() == name) return config;
  }
  return std::nullopt;
}

}  // namespace ulpgate::kernels
