// What a kernel that has passed did in one call on the simulator, which has no clock. docs/gfx950.md has the terms.
#pragma once

#include <map>
#include <string>
#include <variant>

#include "verify/checker.hpp"

namespace ulpgate {

struct CountedWork {
  std::map<std::string, double> counters;  // by their names in a report
  std::string traffic{};                   // one line: each buffer's bytes, against the least
  Sharpness sharpness{};                   // of the check on the counted call's outputs
};

// Gives a verdict instead if the counted call failed, or could not be set up.
std::variant<CountedWork, Verdict> count_work(Device& device, const Pass& pass, const CheckOptions& options);

// A stand-in for the time, by which `tune` ranks. docs/tuning.md states the model.
double modelled_cycles(const CountedWork& work);

// The columns of a table, to follow the names.
std::string counted_work_heading();
std::string counted_work_row(const CountedWork& work);

}  // namespace ulpgate
