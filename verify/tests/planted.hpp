// A fixture that runs the kernels of one planted plug-in on the host.
#pragma once

#include <algorithm>

#include "verify/checker.hpp"
#include "verify/judge/tolerances.hpp"
#include "verify/tests/support.hpp"

namespace ulpgate {

inline const std::string kCatalogue = ULPGATE_BINARY_DIR "/lib/ulpgate/planted_host.so";

class WithPlanted : public testing::Test {
 protected:
  explicit WithPlanted(const std::string& plug_in) : device("host", {plug_in}) {}

  const Kernel& kernel(const std::string& name) const {
    return *std::ranges::find(device.kernels(), name, &Kernel::name);
  }
  const Profile& profile_of(const std::string& name) const {
    return tolerances.profile(kernel(name).profile, kernel(name).workload->contract.name);
  }

  Verdict verdict_of(const std::string& name, const std::string& line, const CheckOptions& options = {}) {
    const Case subject = parse_case_line(line);
    return check(device, kernel(name), Trial(subject, profile_of(name)), subject.config, options);
  }

  // "kind: summary; cause"
  std::string failure_of(const std::string& name, const std::string& line, const CheckOptions& options = {}) {
    const Verdict verdict = verdict_of(name, line, options);
    if (!verdict.failure) return "(none)" + verdict.skip_reason;
    return std::string(name_of(verdict.failure->kind)) + ": " + verdict.failure->summary + "; " +
           verdict.failure->likely_cause;
  }

  Device device;
  Tolerances tolerances = Tolerances::built_in();
};

// The message with which the inputs of a line are refused after `change`, as a file's would be.
template <class Change>
std::string refusal_of(const std::string& line, Change change) {
  const Case subject = parse_case_line(line);
  Tensors inputs = subject.generate(1);
  change(inputs);
  return error_of([&] { subject.contract().complete(subject.params, inputs); });
}

inline std::string refusal_of(const std::string& line, const std::string& table, int64_t index, int64_t entry) {
  return refusal_of(line, [&](Tensors& inputs) { inputs.at(table).set_integer(index, entry); });
}

// What the model gives for a line, rounded once.
inline Tensor nominal_of(const std::string& line, const std::string& output) {
  const Case subject = parse_case_line(line);
  return subject.contract().model({subject.params, subject.generate(1), {}, true}).at(output).nominal();
}

}  // namespace ulpgate
