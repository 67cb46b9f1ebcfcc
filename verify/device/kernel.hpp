// A kernel as the judge knows it: what it declared, checked and parsed.
#pragma once

#include <ulpgate/kernel.h>

#include <optional>
#include <string>
#include <vector>

#include "verify/cases/case.hpp"
#include "verify/worker/protocol.hpp"

namespace ulpgate {

struct Kernel {
  struct Config {
    std::string name;
    Condition domain;
  };

  // Throws InputError for a declaration that makes no sense. `worker_index` is its place in the worker's list.
  Kernel(const protocol::KernelInfo& declared, size_t worker_index);

  // Why it does not take this case, whose config must be `auto` or a name. Nothing if it does.
  std::optional<std::string> objection(const Case& subject) const;
  // The values of a choice that it takes.
  std::vector<std::string> choices(const ParamSpec& spec) const;
  // ULPGATE_AUTO_CONFIG if it has none of that name.
  int config_index(std::string_view config) const;

  bool is_script() const { return protocol::is_script(library); }
  bool has(ulpgate_flag flag) const { return (flags & flag) != 0; }
  bool assumes(ulpgate_assumption assumption) const { return (assumptions & assumption) != 0; }
  // Its domain, the defaults that this implies, and its assumptions: all that a pass is conditional on.
  std::string describe_limits() const;

  size_t index;
  std::string name;  // printable
  std::string library;
  std::string target;
  std::string profile;
  const Workload* workload;
  Condition domain;
  std::vector<Config> configs;
  uint32_t assumptions;
  uint32_t flags;
  protocol::ScriptInfo script;
};

}  // namespace ulpgate
