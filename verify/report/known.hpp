// --known FILE: failures and findings that a project has accepted, each with its reason.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "reference/condition.hpp"
#include "verify/report/record.hpp"

namespace ulpgate {

// A failure must match every field that is given.
struct KnownFailure {
  std::string place;   // FILE:LINE
  std::string kernel;  // a pattern, as in a shell
  std::optional<FailureKind> kind{};
  Condition where{};  // on the case's parameters, and on op, values, seed and config
  std::string text{};
  std::string reason{};

  bool matches(const Record& record) const;
};

// Throws InputError, which names the line.
std::vector<KnownFailure> read_known_failures(const std::filesystem::path& path);

}  // namespace ulpgate
