// What one kernel's checks have exercised. A skip covers nothing.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "verify/verdict.hpp"

namespace ulpgate {

struct Case;
struct Kernel;

// These names are stored in logs. A size is in one of the first six classes, and may also be in the last.
inline constexpr auto kSizeClasses =
    std::to_array<std::string_view>({"0", "1", "64n-1", "64n", "64n+1", "other", "1024+"});
// By Sharpness::used_bound. A number is the upper end of its class.
inline constexpr auto kErrorClasses =
    std::to_array<std::string_view>({"exact", "0.001", "0.01", "0.1", "0.5", "1", "over"});

struct Coverage {
  using Counts = std::map<std::string, int64_t>;  // of checks, by class

  std::map<std::string, Counts> sizes;
  // "values", "config", choices and gaps. What the kernel takes and was never given counts 0.
  std::map<std::string, Counts> choices;
  Counts errors;
  std::map<std::string, std::string> reached;  // on the simulator, as in protocol::Work

  void count(const Kernel& kernel, const Case& subject, const Verdict& verdict);
  void reach(const std::map<std::string, std::string>& functions);
  void add(const Coverage& other);

  // "values 12 of 12, configs 3 of 4, ..."
  std::string describe() const;
  // Such as "config=wide".
  std::vector<std::string> never_tried() const;
};

}  // namespace ulpgate
