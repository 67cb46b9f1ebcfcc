// Runs one kernel on one case, in the worker, and judges what comes back.
#pragma once

#include <functional>
#include <memory>
#include <variant>

#include "verify/staging.hpp"

namespace ulpgate {

// Proof that a kernel passed a case in this process. Timing takes one, and only certify() can make one.
class Pass {
 public:
  const Kernel& kernel() const { return *kernel_; }
  const Trial& trial() const { return *trial_; }
  const std::string& config() const { return config_; }
  const Sharpness& sharpness() const { return sharpness_; }

 private:
  Pass(const Kernel& kernel, std::shared_ptr<const Trial> trial, std::string config, Sharpness sharpness)
      : kernel_(&kernel), trial_(std::move(trial)), config_(std::move(config)), sharpness_(sharpness) {}
  friend std::variant<Pass, Verdict> certify(Device&, const Kernel&, std::shared_ptr<const Trial>, const std::string&,
                                             const CheckOptions&);

  const Kernel* kernel_;
  std::shared_ptr<const Trial> trial_;
  std::string config_;
  Sharpness sharpness_;
};

// Several calls, with two sets of values, at two sets of addresses. docs/verdict.md lists them.
Verdict check(Device& device, const Kernel& kernel, const Trial& trial, const std::string& config,
              const CheckOptions& options);

// The calls of check(). What it returns judges their outputs: once, on any thread, while the device does other work.
// `trial` must last until then.
std::function<Verdict()> begin_check(Device& device, const Kernel& kernel, const Trial& trial,
                                     const std::string& config, const CheckOptions& options);

// check(), with the verdict only if it is not a pass.
std::variant<Pass, Verdict> certify(Device& device, const Kernel& kernel, std::shared_ptr<const Trial> trial,
                                    const std::string& config, const CheckOptions& options);

}  // namespace ulpgate
