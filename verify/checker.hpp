// Runs one kernel on one case, in the worker, and judges what comes back.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <variant>

#include "verify/device/device.hpp"
#include "verify/device/memory_plan.hpp"
#include "verify/trial.hpp"
#include "verify/verdict.hpp"

namespace ulpgate {

struct CheckOptions {
  double timeout_seconds = 0;  // for one call; 0 allows 10 s and more for large cases
  Allocation allocation = Allocation::kGuarded;
  bool diagnose = true;
  protocol::Simulation simulation{};  // but for its schedule, which follows the case
};

// A kernel on a case that is planned and placed in the worker. Only one is current on a device at a time.
class Staging {
 public:
  // A verdict instead, if the kernel refuses the case or fails in plan.
  static std::variant<Staging, Verdict> begin(Device& device, const Kernel& kernel, const Trial& trial,
                                              const std::string& config, const CheckOptions& options,
                                              size_t copies = 1);

  void stage(size_t copy, const ValueSet& values, Poison poison) const;
  // Sends a request that stands for this many calls. A reply that is not ok becomes a failure.
  std::variant<protocol::Reply, Failure> ask(protocol::Request request, double calls = 1) const;
  // Guards, inputs and outputs. Outputs with the bits of `accepted` are not judged again.
  Judgement judge(size_t copy, const ValueSet& values, Poison poison, std::optional<Tensors>& accepted) const;
  // The two halves of judge(). The second needs neither the device nor its image.
  Inspection inspect(size_t copy, const ValueSet& values, Poison poison) const;
  Judgement judge(Inspection inspection, const ValueSet& values, Poison poison, std::optional<Tensors>& accepted) const;

  bool repacks_weights() const { return repacks_weights_; }

 private:
  Staging(Device& device, const Kernel& kernel, const Trial& trial, const CheckOptions& options, MemoryPlan plan,
          bool repacks_weights);

  Device* device_;
  const Kernel* kernel_;
  const Trial* trial_;
  CheckOptions options_;
  MemoryPlan plan_;
  std::span<uint8_t> image_;
  bool repacks_weights_;
  mutable uint64_t requests_ = 0;
};

// Proof that a kernel passed a case in this process. Timing takes one, and only certify() can make one.
class Pass {
 public:
  const Kernel& kernel() const { return *kernel_; }
  const Trial& trial() const { return *trial_; }
  const std::string& config() const { return config_; }

 private:
  Pass(const Kernel& kernel, std::shared_ptr<const Trial> trial, std::string config)
      : kernel_(&kernel), trial_(std::move(trial)), config_(std::move(config)) {}
  friend std::variant<Pass, Verdict> certify(Device&, const Kernel&, std::shared_ptr<const Trial>, const std::string&,
                                             const CheckOptions&);

  const Kernel* kernel_;
  std::shared_ptr<const Trial> trial_;
  std::string config_;
};

// Three calls at the same addresses: the case's values under each poison, then new values. A kernel that can be
// captured gets a fourth, through a graph that was captured while the new values were in place.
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
