// What the verifier is worth: each entry of the catalogue of planted kernels, hunted.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fuzz/hunt.hpp"
#include "verify/faults/catalogue.hpp"
#include "verify/faults/contest.hpp"

namespace ulpgate {

// What became of one planted kernel.
struct Finding {
  std::string name;
  std::string summary;
  std::string device;
  bool must_pass = false;
  std::string skip_reason{};
  Counts counts{};
  std::optional<Record> failure{};
  std::optional<faults::ContestVerdict> contest{};  // where one of its tasks holds the faulty code
  std::string witness{};                            // of a fault of checkers: what passed that such a checker fails

  bool is_as_wanted() const { return skip_reason.empty() && must_pass != failure.has_value(); }
};

struct ProofOptions {
  HuntOptions hunt{};
  std::optional<int64_t> fuzz_cases{};  // for each kernel; on sim a twentieth, as in the gate
};

// One finding for each entry, in their order.
std::vector<Finding> hunt_planted(const std::vector<const faults::Planted*>& entries, const Tolerances& tolerances,
                                  const ProofOptions& options, Console& console);

}  // namespace ulpgate
